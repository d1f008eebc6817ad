"""From a key press to the new picture, in JupyterLab in Chromium."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from kernlab.cli.lab import TOUR
from tests import jupyterlab

CELLS = [
    "import kernlab as kl\nkl.explore_occupancy()",
    f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import matplotlib.pyplot as plt
from ipywidgets import interact
from benchmarks.time_occupancy import three_curves

@interact(registers=(4, 252, 4))
def peer(registers=64):
    three_curves(plt.figure(figsize=(10, 2.7)), registers)
    plt.show()
""",
]
# The times until a new picture has arrived, and until the first frame after it is decoded.
ONE_STEP = """async (output) => {
    const source = () => output.querySelector("img")?.src, before = source(), start = performance.now();
    const handle = [...output.querySelectorAll(".kernlab-number, .widget-slider")]
        .find(slider => slider.textContent.includes("registers")).querySelector(".noUi-handle");
    const changed = new Promise(done => new MutationObserver(() => source() && source() !== before && done())
        .observe(output, {subtree: true, childList: true, attributes: true}));
    handle.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight", bubbles: true}));
    await changed;
    const arrived = performance.now() - start;
    await output.querySelector("img").decode();
    await new Promise(requestAnimationFrame);
    return [arrived, performance.now() - start];
}"""


def run():
    if not jupyterlab.CHROMIUM:
        return
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        jupyterlab.write_notebook(Path(folder, TOUR), CELLS)
        with jupyterlab.serve(folder, Path(home)) as address, jupyterlab.browse(address, height=1400) as page:
            jupyterlab.run_all(page)
            page.wait_for_selector(".widget-interact img")
            outputs = page.locator(".kernlab-live, .widget-interact").all()
            times = [[], []]
            for _ in range(21):
                for output, own in zip(outputs, times, strict=True):
                    page.wait_for_timeout(600)  # Long enough for the still to follow.
                    own.append(output.evaluate(ONE_STEP))
    ours, peer = np.median(times, axis=1)
    for at, until in enumerate(["the picture's arrival", "the next frame"]):
        yield Row(
            "what-if", f"key press to {until}", "three charts", ours[at], "interact with pyplot", peer[at]
        )
