"""Draw the pictures in docs/images. It needs the `cuda` extra, and Chromium for the README's picture.

python tools/draw_docs.py
"""

import ast
import base64
import io
import os
import shutil
from pathlib import Path

import nbformat
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import kernlab as kl
from kernlab.display.canvas import picture

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"
COLOURS = 256  # A palette makes the file a third of the size.
STORY = """
<body style="margin:0;font-family:sans-serif">
<style>h3 {{ margin:0 0 6px; color:#444 }} img {{ width:100% }} details {{ display:none }}</style>
<main style="width:1100px;padding:12px;display:grid;grid-template-columns:1fr 1fr;gap:14px 28px">
<div><h3>1. See its fault</h3><div style="height:192px;overflow:hidden">{fault}</div></div>
<div><h3>2. See what limits it</h3><img src="{lanes}"></div>
<div><h3>3. Verify it over shapes</h3><div style="height:215px;overflow:hidden">{verdict}</div></div>
<div><h3>4. Compare the alternatives, by estimated time</h3><img src="{curves}"></div>
</main>
"""


def save(name, png):
    """On white, since a page may be dark and the charts are transparent."""
    image = Image.open(io.BytesIO(png)).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    flat.quantize(COLOURS, dither=Image.Dither.NONE).save(IMAGES / f"{name}.png", optimize=True)


def chart(result, *args, size=(8, 2.8), **options):
    return picture(lambda ax: result.plot(*args, ax=ax, **options), size)


def draw_pages():
    transpose = kl.example("ptx/transpose/transpose.ptx")
    x, y = np.zeros((2, 4096, 4096), np.float32)
    launch = {"grid": (128, 128), "block": (32, 8), "args": (4096, x, y), "gpu": "A100", "sample": True}
    save("emulation", chart(kl.emulate(transpose, "synced", **launch), size=(9, 2.9)))
    save("estimate", chart(kl.emulate(transpose, "naive", **launch), "time"))
    nbody = kl.read_ptx(kl.example("ptx/before"), ptxas=kl.example("ptx/before/nbody.ptxas.txt"))
    save("ptx", chart(nbody, "pressure", "forces"))
    save("occupancy", bytes(kl.explore_occupancy("A100", regs_per_thread=72).figures[0].value))
    softmax = kl.read_sweep(kl.example("sweeps/softmax.kernlab")).query("rows == 4")
    save("sweeps", chart(softmax, x="cols"))
    gemm = kl.read_gemm(kl.example("gemm")).query("dtype_a == 'float32'")
    save("gemm", chart(gemm, "heatmap", size=(9.6, 3.7)))
    dump = kl.read_ir(kl.example("ir/difference.txt"), lengths={"r0": 1024, "r1": 1024})
    save("ir", chart(dump, size=(8, 2.2)))
    a, b = np.random.default_rng(0).integers(-999, 999, (2, 200, 200)).astype("float16") / 256
    broken = (a.astype("float32") @ b).astype("float16")
    broken[192:] = 0
    save("numerics", bytes(kl.compare(broken, a.astype("float64") @ b).explore().figures[0].value))


def run_tour():
    """The tour's names, so that the README shows the very kernel that the tour follows."""
    names = {}
    for cell in nbformat.read(ROOT / "notebooks" / "01_tour.ipynb", as_version=4).cells:
        if cell.cell_type == "code":
            code = ast.parse(cell.source)
            if isinstance(code.body[-1], ast.Expr):  # It only displays something.
                code.body.pop()
            exec(compile(code, "tour", "exec"), names)
    return names


def draw_story():
    def inline(png):
        return f"data:image/png;base64,{base64.b64encode(png).decode()}"

    tour = run_tour()
    _, racy = tour["launch"](tour["draft"], np.random.default_rng(0).standard_normal((16, 1024), np.float32))
    html = STORY.format(
        fault=racy._repr_html_(),
        lanes=inline(chart(tour["slow"], size=(8, 2.75))),
        verdict=tour["verify"](tour["coalesced"])._repr_html_(),
        curves=inline(chart(tour["sweep"], size=(6.4, 2.6))),
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(device_scale_factor=1.5)
        page.set_content(html)
        save("story", page.locator("main").screenshot())


if __name__ == "__main__":
    os.environ["KERNLAB_QUIET"] = "1"
    draw_pages()
    draw_story()
