"""First-use costs, each in a new process, and the report command."""

import tempfile
from pathlib import Path

import kernlab as kl
from benchmarks.harness import Row, clock, python, timed


def first_results():
    def sample(domain, suffix):
        return str(kl.example(next(n for n in kl.example() if n.startswith(domain) and n.endswith(suffix))))

    return {
        "occupancy": "kl.occupancy('sm_90', block_size=256, regs_per_thread=64)",
        "read_ptx": f"kl.read_ptx({sample('ptx', '.ptx')!r})",
        "compare": "kl.compare([1.0, 2.0], [1.0, 2.5])",
        "read_gemm": f"kl.read_gemm({sample('gemm', '.kernlab')!r})",
        "read_verification": f"kl.read_verification({sample('verification', '.kernlab')!r})",
        "read_ir": f"kl.read_ir({sample('ir', '.txt')!r})",
    }


def compiling(shown):
    """The calls that compile. Small arrays do not, and emulation has its own table."""
    arrays = "import kernlab as kl, numpy as np; x = np.linspace(1, 2, 10**7); y = x.astype('float32')"
    return {
        ("read_ptx", "first result, shown"): shown["read_ptx"],
        ("compare", "10M elements, shown"): f"{arrays}; kl.compare(y, x)._repr_html_()",
        ("assert_close", "10M elements"): f"{arrays}; kl.assert_close(y, x, check_dtype=False)",
    }


def run():
    yield timed(
        "import kernlab", "new process", "", python("-c", "import kernlab"), "bare Python", python("-c", "")
    )
    shown = {name: f"import kernlab as kl; {call}._repr_html_()" for name, call in first_results().items()}
    for name, code in shown.items():
        yield timed(name, "new process", "first result, shown", python("-c", code), samples=3)
    for (name, about), code in compiling(shown).items():
        with tempfile.TemporaryDirectory() as folder:
            yield Row(
                name, "first use on a machine", about, clock(python("-c", code, NUMBA_CACHE_DIR=folder))
            )
    with tempfile.TemporaryDirectory() as folder:
        data = [kl.example(domain) for domain in ("ptx", "gemm", "verification", "ir")]
        command = python("-m", "kernlab", "report", *data, "-o", Path(folder, "page.html"))
        yield timed("kernlab report", "command line", "every bundled sample", command, samples=3)
