"""CUDA source files and binaries."""

import contextlib
import json
import random
import shutil
import subprocess

import pytest

import kernlab as kl
from kernlab.cli.ptx import main
from kernlab.ptx.toolchain import programs
from kernlab.ptx.toolchain.logs import parse_log
from tests.ptx.samples import found, needs_nvrtc, row

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")
needs_cuobjdump = pytest.mark.skipif(not any(programs.find_programs("cuobjdump")), reason="no cuobjdump")
SOURCE = """#include "scale.h"
extern "C" __global__ void k(float *x) {
    __shared__ float tile[TILE];
    tile[threadIdx.x] = scale(x[threadIdx.x]);
    __syncthreads();
    x[threadIdx.x] = tile[threadIdx.x ^ 1];
}
"""
BUILT = """
extern "C" __global__ __launch_bounds__(128) void tiled(float *x, int n) {
    __shared__ float tile[100];
    float own[80] = {};
    for (int i = 0; i < n; ++i) own[i] += x[i];
    tile[threadIdx.x] = own[n];
    __syncthreads();
    x[threadIdx.x] = tile[n];
}
extern "C" __global__ void plain(float *x) { x[threadIdx.x] = 1; }
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "scale.h").write_text("\n__device__ float scale(float v) { return v * 0.1; }\n")
    (tmp_path / "k.cu").write_text(SOURCE)
    return tmp_path


@pytest.fixture(params=[pytest.param("nvcc", marks=needs_nvcc), pytest.param("NVRTC", marks=needs_nvrtc)])
def compiler(request, monkeypatch):
    if request.param == "NVRTC":
        monkeypatch.setattr(programs, "find_programs", lambda name: iter(()))


def test_a_source_file_is_compiled_again_only_after_a_change(project, compiler, monkeypatch):
    def read(tile=64):
        options = [f"-I{project / 'include'}", f"-DTILE={tile}"]
        return kl.read_ptx(project, arch="sm_86", options=options, ptxas=False)

    report = read()
    assert row(report)[["arch", "shared_bytes"]].tolist() == ["sm_86", 256]
    assert (found(report)["PTX003"].source_file[-7:], found(report)["PTX003"].source_line) == ("scale.h", 2)
    with monkeypatch.context() as patch:
        patch.setattr(programs, "run", None)
        patch.setattr("kernlab.ptx.toolchain.nvrtc.compile_source", None)
        assert row(read())["fp64"] == row(report)["fp64"]
    (project / "include" / "scale.h").write_text("\n__device__ float scale(float v) { return v * .1f; }\n")
    assert row(read())["fp64"] == 0
    assert "v * 0.1;" in repr(report.listing())  # It keeps the text that it was built from.


def test_an_error_names_the_file_and_the_line(project, compiler):
    with pytest.raises(kl.InputError, match=r"k\.cu, line 1: .*scale\.h"):
        kl.read_ptx(project / "k.cu")


@needs_nvrtc
def test_the_command_passes_folders_and_macros_to_the_compiler(project, capsys):
    words = [project / "k.cu", "-I", project / "include", "-DTILE=32", "--arch", "sm_89", "--json"]
    assert main([*map(str, words), "--deny", "error", "--no-ptxas"]) == 1
    (kernel,) = json.loads(capsys.readouterr().out)["files"][0]["kernels"]
    assert (kernel["arch"], kernel["shared_bytes"]) == ("sm_89", 128)


@pytest.fixture(scope="module")
def fatbin(tmp_path_factory):
    """Machine code for sm_75 and sm_90, and PTX for sm_80; with what ptxas said as it built them."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "k.cu").write_text(BUILT)
    targets = ["-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_80,code=[sm_90,compute_80]"]
    command = ["nvcc", "-fatbin", "--resource-usage", *targets, "k.cu"]
    log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
    return folder / "k.fatbin", parse_log(log, "log")


@needs_nvcc
@needs_cuobjdump
class TestBinaries:
    def test_their_figures_are_those_that_ptxas_reported(self, fatbin):
        path, usages = fatbin
        frame = kl.read_ptx(path).frame.set_index(["name", "arch"])
        assert len(frame) == len(usages) == 4
        for usage in usages:
            got = frame.loc[usage.name, usage.arch][["regs_per_thread", "shared_bytes", "local_bytes"]]
            assert got.tolist() == [usage.registers, usage.shared, usage.stack or 0]
        assert set(frame["reg_source"]) == {"binary"}
        assert frame.loc["tiled", "block_size"].tolist() == [128, 128]

    def test_a_kernel_without_ptx_shows_what_there_is(self, fatbin, tmp_path):
        report = kl.read_ptx(fatbin[0].read_bytes(), arch="sm_75")
        assert report.frame["instructions"].isna().all()
        assert report.frame["occupancy"].tolist() == [1, 1]
        assert "holds no PTX for 2 kernels" in repr(report)
        assert found(report, "tiled")["PTX001"].severity == "warning"
        assert report.instructions.empty
        assert "no PTX" in report.explore().listing.value
        assert not report.diff(report).explore().error.value
        assert "<img" in report.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
        with pytest.raises(kl.InputError, match="holds no PTX for tiled"):
            report.listing()

    def test_an_architecture_gets_what_the_driver_would_pick(self, fatbin):
        sources = [
            set(kl.read_ptx(fatbin[0], arch=arch, ptxas=False).frame["reg_source"])
            for arch in ("H100", "sm_86")
        ]
        assert sources == [{"binary"}, {"estimate"}]
        assert "no code that runs on sm_70" in repr(kl.read_ptx(fatbin[0], arch="sm_70"))

    def test_a_damaged_binary_gives_a_result_or_an_input_error(self, fatbin):
        rng = random.Random(0)
        for _ in range(8):
            data = bytearray(fatbin[0].read_bytes())
            for at in rng.sample(range(len(data)), 4):
                data[at] = rng.choice([0, 255])
            with contextlib.suppress(kl.InputError):
                assert repr(kl.read_ptx(bytes(data), ptxas=False))

    def test_a_cut_binary_is_refused(self, fatbin, tmp_path):
        (tmp_path / "cut.fatbin").write_bytes(fatbin[0].read_bytes()[:900])
        with pytest.raises(kl.InputError, match=r"cut\.fatbin"):
            kl.read_ptx(tmp_path / "cut.fatbin")
