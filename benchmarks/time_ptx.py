"""PTX reports beside ptxas, which is the other way to learn a kernel's registers. Needs nvcc."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from unittest.mock import patch

import kernlab as kl
from benchmarks.harness import Row, clock, pyplot_step, python, stepper, timed
from benchmarks.ptx_estimate import cub_command
from kernlab.ptx.toolchain import ptxas

PEAK_MEMORY = """
import sys, time, kernlab as kl
kl.read_ptx(sys.argv[1], ptxas=False)
start = time.process_time()
kl.read_ptx(sys.argv[2], ptxas=False)
print((time.process_time() - start) * 1e3)
if sys.platform == "linux":
    print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def assemble(path, arch, folder):
    command = [next(ptxas.assemblers()), "-v", f"-arch={arch}", path, "-o", folder / "out.cubin"]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def uncached(path, folder, **options):
    def read():
        with patch.dict(os.environ, KERNLAB_CACHE_DIR=str(folder / uuid.uuid4().hex)):
            kl.read_ptx(path, ptxas=True, **options)

    return read


def reading(path, about, folder):
    report = kl.read_ptx(path, ptxas=False)
    peer = "ptxas -v", assemble(path, report.frame["arch"][0], folder)
    yield timed("PTX, estimate", "function", about, lambda: kl.read_ptx(path, ptxas=False), *peer, samples=3)
    yield timed("PTX, running ptxas", "function", about, uncached(path, folder), *peer, samples=5)
    yield timed(
        "PTX, ptxas cached", "function", about, lambda: kl.read_ptx(path, ptxas=True), *peer, samples=3
    )
    yield timed("PTX report", "display", about, report._repr_mimebundle_)
    yield timed("PTX diff", "display", about, lambda: report.diff(report)._repr_mimebundle_())
    command = python("-m", "kernlab", "ptx", "--no-ptxas", path)
    yield timed("PTX, estimate", "command line", about, command, *peer, samples=3)
    yield from exploring(report, about)


def exploring(report, about):
    explorer = report.explore()

    def draw(panels):
        def on(figure):
            axes = figure.subplots(1, panels)
            report.plot("pressure", 0, ax=axes[0])
            report.plot("mix", 0, ax=axes[1])
            for ax in axes[2:]:  # The three occupancy curves, which move with the kernel.
                ax.step(range(32), range(32))

        return "interact with pyplot", pyplot_step(on, (10, 2.5))

    yield timed(
        "PTX explorer, listing",
        "widget step",
        about,
        stepper(explorer.controls["instruction"], range(9)),
        *draw(2),
    )
    kernels = stepper(explorer.controls["kernel"], range(len(report.frame)))
    yield timed("PTX explorer, kernel", "widget step", about, kernels, *draw(5))


def trees(large, small, folder):
    """Ten times the input should take ten times as long."""
    for copies in (9, 90):
        (tree := folder / f"tree{copies}").mkdir()
        for copy in range(copies):
            shutil.copy(large, tree / f"{copy}.ptx")
        elapsed, *peak = python("-c", PEAK_MEMORY, small, tree)().stdout.split()
        memory = "".join(f", peak memory {int(kib) / 1024:.0f} MiB" for kib in peak)
        about = f"{copies} files, {copies * large.stat().st_size / 1e6:.0f} MB{memory}"
        yield Row("PTX, estimate", "function", about, float(elapsed))


def run():
    if not shutil.which("nvcc"):
        print("the PTX timings are left out: nvcc is not installed", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, KERNLAB_CACHE_DIR=name):
        folder, small = Path(name), kl.example("ptx/before/nbody.ptx")
        subprocess.run(cub_command("float_7_80", large := folder / "cub.ptx"), check=True)
        yield from reading(small, "3 kernels, 20 kB", folder)
        yield from reading(large, f"Thrust and CUB, {large.stat().st_size / 1e6:.1f} MB", folder)
        table = clock(lambda: kl.read_ptx(large, ptxas=False).instructions)
        yield Row("PTX, with .instructions", "function", "the same", table)
        yield from trees(large, small, folder)

        source = kl.example("ptx/before/nbody.cu")
        command = ["nvcc", "-cubin", "-arch=sm_89", "--resource-usage", source, "-o", folder / "out.cubin"]
        yield timed(
            "Compile and report",
            "function",
            "3 kernels",
            lambda: kl.compile_cuda(
                f"{source.read_text()}\n__device__ int v{uuid.uuid4().hex};", arch="sm_89"
            ),
            "nvcc --resource-usage",
            lambda: subprocess.run(command, check=True, capture_output=True),
        )
        nvcc = "nvcc --resource-usage", lambda: subprocess.run(command, check=True, capture_output=True)
        first, again = uncached(source, folder, arch="sm_89"), lambda: kl.read_ptx(source, arch="sm_89")
        yield timed("A .cu file", "function", "3 kernels", first, *nvcc, samples=3)
        yield timed("A .cu file, cached", "function", "3 kernels", again, *nvcc, samples=3)
