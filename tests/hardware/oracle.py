"""NVIDIA's occupancy header as a program."""

import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

SOURCE = Path(__file__).with_name("occupancy_oracle.cpp")


def build(folder):
    """Compile against the header in the `cuda` extra. None if that or a C++ compiler is missing."""
    package = find_spec("nvidia")
    places = package.submodule_search_locations if package else []
    headers = [path for place in places for path in Path(place).glob("cu13/include/cuda_occupancy.h")]
    compiler = shutil.which("c++")
    if not (headers and compiler):
        return None
    binary = Path(folder) / "oracle"
    subprocess.run([compiler, "-O2", "-std=c++17", "-I", headers[0].parent, SOURCE, "-o", binary], check=True)
    return binary
