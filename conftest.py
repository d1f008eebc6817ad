"""Settings for the tests and for the kernels that run the notebooks."""

import os
import sys
import tempfile
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

# Whether a progress bar or the compile notice appears depends on the machine.
os.environ["KERNLAB_QUIET"] = "1"
_CACHE = tempfile.TemporaryDirectory(prefix="kernlab-tests-")
os.environ["KERNLAB_CACHE_DIR"] = _CACHE.name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _draw_off_screen():
    import matplotlib

    matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def pytest_ignore_collect(collection_path, config):
    """Outside the package, only `test_*.py` files are imported: the rest are helpers and scripts."""
    is_helper = collection_path.suffix == ".py" and not collection_path.name.startswith("test_")
    if is_helper and collection_path.is_relative_to(config.rootpath / "tests"):
        return True
    return collection_path.name == "__main__.py" or None


def pytest_collection_modifyitems(items):
    """The tour compiles CUDA, so it needs NVRTC, and its figures vary with NVRTC's version.

    Its words are compared, and its figures are not. The HTML repeats both.
    """
    cells = [item for item in items if item.path.name == "01_tour.ipynb"]
    for cell in cells:
        cell.add_marker(pytest.mark.skipif(not find_spec("cuda"), reason="the tour needs the cuda extra"))
    for tour in {cell.parent for cell in cells}:
        tour.skip_compare += ("text/html",)
        tour.sanitize_patterns[r" *\d[\d.,]*(e-?\d+)?"] = " N"
        tour.sanitize_patterns[r" +"] = " "


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from kernlab.hardware.device import why_no_gpu

        if reason := why_no_gpu():
            pytest.skip(f"needs a GPU: {reason}")
