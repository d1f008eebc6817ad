"""Arguments as users pass them, checked against a kernel's parameters."""

import ctypes
from dataclasses import dataclass
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import kernlab as kl
from kernlab.ptx.sources import compiled
from tests.ptx.emulator.launching import errors, run_cuda
from tests.ptx.samples import CORPUS, needs_nvrtc

pytestmark = needs_nvrtc
SOURCE = """
struct Span { short length; float* data; };
typedef float real;
extern "C" __global__ void scale(const real* __restrict__ x, /* , */ double factor, float y[], unsigned n) {
  if (threadIdx.x < n) y[threadIdx.x] = x[threadIdx.x] * factor;
}
__global__ void fill(Span span, double2 value) { span.data[span.length] = value.y; }
__global__ void copy(const float4* from, unsigned short* to) { *to = __float_as_int(from->x); }
template <class T> __global__ void set(T* y, T value) { *y = value; }
template __global__ void set(long long*, long long);
"""


def launch(kernel, *args):
    return kl.emulate(SOURCE, kernel, grid=1, block=1, args=args)


@pytest.mark.parametrize("factor", [3, 3.0, np.float32(3), np.int64(3), np.array(3.0), ml_dtypes.bfloat16(3)])
def test_a_number_takes_the_type_of_its_parameter(factor):
    y = np.zeros(1, "f4")
    assert launch("scale", np.ones(1, "f4"), factor, y, True).passed and y[0] == 3


def test_an_array_of_no_dimensions_is_a_number_of_64_bits_too():
    y = np.zeros(1, "i8")
    assert launch("set", y, np.array(-(2**40))).passed and y[0] == -(2**40)


@dataclass
class Span:
    length: np.int16
    data: np.ndarray


@pytest.mark.parametrize(
    "value", [(1, 2), [1.0, 2.0], np.array([1.0, 2.0]), 1 + 2j, (ctypes.c_double * 2)(1, 2)]
)
def test_structs_and_vectors_by_value(value):
    y = np.zeros(2, "f4")
    assert launch("fill", Span(np.int16(1), y), value).passed and y.tolist() == [0, 2]


def test_halves_may_be_passed_as_vectors_and_as_bits():
    x, y = np.full(8, 1.5, "f2"), np.zeros(1, "f2")
    assert launch("copy", x, y).passed and y[0] == 1.5


FLOATS = np.zeros(4, "f4")


@pytest.mark.parametrize(
    ("kernel", "args", "cause"),
    [
        ("scale", (FLOATS, 1.0, FLOATS), "takes 4 arguments"),
        ("scale", (FLOATS, 1.0, np.zeros(4), 1), r"y is a float\*, but got an array of float64"),
        ("scale", (FLOATS, FLOATS, FLOATS, 1), "factor is a number, but got an array"),
        ("scale", (FLOATS, 1.0, [0.0], 1), "y is a pointer, so it needs an array or None, not a list"),
        ("scale", (FLOATS, 1.0, FLOATS, 1.5), "n is an integer of 32 bits, but got 1.5"),
        ("scale", (FLOATS, 1.0, FLOATS, 2**32), "cannot hold"),
        ("scale", (FLOATS, "1", FLOATS, 1), "factor is a number, but got a str"),
        ("fill", ((1, FLOATS, 2), (1, 2)), "span is a struct of 16 bytes, but got 24"),
        ("fill", ((1, FLOATS), 2.0), "tuple of its members"),
        ("copy", (np.zeros(4), FLOATS), r"from is a float4\*, but got an array of float64"),
    ],
)
def test_what_does_not_fit_is_refused(kernel, args, cause):
    with pytest.raises(kl.InputError, match=cause):
        launch(kernel, *args)


def test_a_raw_kernel_names_itself_and_brings_its_options():
    code = 'extern "C" __global__ void other() {} extern "C" __global__ void put(int* y) { *y = VALUE; }'
    y = np.zeros(1, "i4")
    kl.emulate(SimpleNamespace(code=code, name="put", options=("-DVALUE=7",)), grid=1, block=1, args=(y,))
    assert y[0] == 7


def test_a_changed_header_is_compiled_again(tmp_path):
    code, y = '#include "value.h"\n__global__ void put(int* y) { *y = VALUE; }', np.zeros(1, "i4")
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        kl.emulate(code, grid=1, block=1, args=(y,), options=[f"-I{tmp_path}"])
        assert y[0] == value


def test_a_kernel_of_numba_takes_its_arrays_whole():
    x, y = np.arange(512, dtype="f4"), np.zeros(1, "f4")
    assert kl.emulate(CORPUS / "numba_block_sum_sm80.ptx", grid=2, block=256, args=(y, x)).passed
    assert y[0] == x.sum()


@pytest.mark.parametrize("file", ["clang_O0_sm80.ptx", "clang_O2_sm80.ptx"])
def test_kernels_of_clang(file):
    def after(kernel, threads, *args):
        x = np.arange(256, dtype="f4")
        assert kl.emulate(CORPUS / file, kernel, grid=1, block=threads, args=(x, *args)).passed
        return x.tolist()

    assert after("through_call", 256) == [*range(1, 256), 0]
    assert after("own_tile", 256, 1) == np.arange(256).reshape(16, 16).T.ravel().tolist()
    assert after("switch_and_scratch", 1, 0)[:2] == [1, 1]


def test_ptx_takes_the_names_of_its_parameters_from_the_source_beside_it(tmp_path):
    code = 'extern "C" __global__ void put(int* counts) { *counts = 1; }'
    (tmp_path / "put.cu").write_text(code)
    (tmp_path / "put.ptx").write_bytes(compiled(code, "put.cu", "sm_80").text)
    with pytest.raises(kl.InputError, match=r"counts is .* float32"):
        kl.emulate(tmp_path / "put.ptx", grid=1, block=1, args=(FLOATS,))


@pytest.mark.parametrize(("pitch", "is_right"), [(16, True), (8, False)])
def test_a_store_into_the_gaps_of_a_view_is_out_of_bounds(pitch, is_right):
    source = "__global__ void k(int *out, int pitch) { out[threadIdx.y * pitch + threadIdx.x] = 1; }"
    base = np.zeros((4, 16), np.int32)
    run = run_cuda(source, block=(8, 4), args=(base[:, :8], pitch))
    assert errors(run) == (set() if is_right else {"RUN001"})
    assert base[:, :8].all() == is_right and not base[:, 8:].any()
