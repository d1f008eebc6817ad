"""The default rule: right kernels pass, and nothing nearby hides a wrong element."""

import ml_dtypes
import numpy as np
import pytest

import kernlab as kl

TYPES = [np.float32, np.float16, ml_dtypes.bfloat16]
WIDE_TYPES = [np.float32, ml_dtypes.bfloat16]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def product(rng, m, k, n, rows=1.0, columns=1.0):
    """A float32 kernel's product, and the exact one."""
    a = (rng.standard_normal((m, k)) * np.reshape(rows, (-1, 1))).astype("f4")
    b = (rng.standard_normal((k, n)) * columns).astype("f4")
    return a @ b, a.astype("f8") @ b.astype("f8")


def assert_sees(out, ref, where, factor=1.1):
    """The output passes, and fails once the elements at `where` are scaled."""
    for reference in (ref, ref.astype(out.dtype)):
        assert kl.compare(out, reference)
        broken = out.copy()
        broken[where] = broken[where] * factor
        assert not kl.compare(broken, reference)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("shape", [(64, 80), (500, 1), (1, 500), (300, 3), (1, 1)])
def test_any_scale_and_shape(rng, dtype, scale, shape):
    if dtype is np.float16:
        scale = min(scale, 1e3)
    out, ref = product(rng, shape[0], 256, shape[1], rows=scale / 8)
    assert_sees(out.astype(dtype), ref, ..., 1.1 if scale > 1e-6 else 1.5)


@pytest.mark.parametrize("dtype", WIDE_TYPES)
@pytest.mark.parametrize("width", [16, 96, 1500])
@pytest.mark.parametrize("pattern", ["random", "sorted", "halves", "one small", "few large"])
def test_rows_and_columns_of_very_different_scale(rng, dtype, width, pattern):
    scales = {
        "random": 10 ** rng.uniform(-6, 6, 200),
        "sorted": np.logspace(-6, 6, 200),
        "halves": np.repeat([1e-6, 1e6], 100),
        "one small": np.where(np.arange(200) == 77, 1e-8, 1),
        "few large": np.where(np.arange(200) % 31 == 5, 1e6, 1),
    }[pattern]
    smallest = scales.argmin()
    out, ref = product(rng, 200, 128, width, rows=scales)
    assert_sees(out.astype(dtype), ref, smallest)
    assert_sees(out.T.astype(dtype), ref.T, (..., smallest), 1.1 if width > 16 else 1.3)


@pytest.mark.parametrize("dtype", WIDE_TYPES)
@pytest.mark.parametrize(
    "shape", [(12,), (50,), (5000,), (1, 300), (300, 1), (2, 40), (100, 8), (130, 700), (2, 3, 20, 20)]
)
@pytest.mark.parametrize("huge", [[1e12], [1e4], [1e30, -1e12, 1e6]])
def test_huge_elements_hide_nothing(rng, dtype, shape, huge):
    ref = rng.standard_normal(shape).astype(dtype)
    if ref.size < 40 * len(huge) > 40 or (shape[-1] == 8 and len(huge) > 1):
        huge = huge[:1]
    ref.flat[: len(huge)] = huge
    out = ref.copy()
    places = {len(huge), ref.size // 2, ref.size - 1, max(shape[-1] % ref.size, 5)}
    out.flat[list(places)] += dtype(0.5 if shape[-1] != 8 else 1)
    assert kl.compare(out, ref).mismatches == len(places)


@pytest.mark.parametrize("dtype", WIDE_TYPES)
@pytest.mark.parametrize(
    "scales", [np.repeat([1e6, 1e-6], 2048), np.logspace(6, -6, 4096), np.logspace(6, -6, 10**5)]
)
def test_a_vector_whose_scale_drifts(rng, dtype, scales):
    out, ref = product(rng, len(scales), 32, 1, rows=scales)
    assert_sees(out.astype(dtype), ref, slice(-8, None), 1.2)


@pytest.mark.parametrize("filler", [-1e4, -1e9, -3e38, -np.inf])
def test_a_mask_hides_nothing(rng, filler):
    ref = np.where(np.tri(90, dtype=bool), rng.standard_normal((90, 90)), filler)
    assert_sees(ref.astype(ml_dtypes.bfloat16), ref, (50, slice(40)))


def test_a_row_that_should_be_zero_may_hold_noise(rng):
    out, ref = product(rng, 64, 64, 64)
    ref[0], out[0] = 0, rng.standard_normal(64) * 1e-6
    assert kl.compare(out, ref)
    out[0, 3] = 0.01
    assert kl.compare(out, ref).mismatches == 1


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_float64(rng, scale):
    a, b = rng.standard_normal((2, 100, 100))
    ref = (a * scale) @ b
    assert kl.compare(((a * scale)[:, ::-1].copy() @ b[::-1].copy()), ref)
    assert not kl.compare((a @ b).astype("f4").astype("f8") * scale, ref)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn]
)
def test_narrow_floats_must_be_nearly_correctly_rounded(rng, dtype):
    out, ref = product(rng, 64, 64, 64, rows=0.12)
    assert kl.compare(out.astype(dtype), ref)
    assert not kl.compare((out * 1.2).astype(dtype), ref)


def test_hints_tighten(rng):
    a, b = rng.standard_normal((2, 96, 96)).astype("f2")
    ref = a.astype("f8") @ b.astype("f8")
    hints = [{}, {"compute_dtype": "fp32"}, {"accumulations": 96}, {"operands": (a, b)}]
    results = [kl.compare(ref.astype("f2"), ref, **each) for each in hints]
    assert all(results)
    slack = [each.tolerance.relative + each.tolerance.scaled for each in results]
    assert slack[0] > slack[1] > slack[2] >= slack[3]


def test_narrowed_inputs_must_be_declared(rng):
    from kernlab.numerics.formats import FORMATS

    a, b = rng.standard_normal((2, 96, 96)).astype("f4")
    ref = a.astype("f8") @ b.astype("f8")
    for name in ("tf32", "bfloat16"):
        out = (FORMATS[name].round(a) @ FORMATS[name].round(b)).astype("f4")
        for hints in ({}, {"accumulations": 96}, {"operands": (a, b)}):
            assert not kl.compare(out, ref, **hints)
            assert kl.compare(out, ref, compute_dtype=name, **hints)


@pytest.mark.parametrize("dtype", TYPES[1:])
@pytest.mark.parametrize("positive", [False, True])
def test_more_roundings_must_be_declared(rng, dtype, positive):
    a, b = (rng.random if positive else rng.standard_normal)((2, 256, 256)).astype(dtype)
    x, y = a.astype("f8"), b.astype("f8")
    split = np.zeros((256, 256), dtype)
    for k in range(0, 256, 16):
        split += (x[:, k : k + 16] @ y[k : k + 16]).astype(dtype)
    assert not kl.compare(split, x @ y, operands=(a, b))
    assert kl.compare(split, x @ y, operands=(a, b), roundings=16)
    assert kl.compare(split, x @ y, operands=(a, b), acc_dtype=dtype)
    assert not kl.compare(split * dtype(1.2), x @ y, operands=(a, b), roundings=16)
    bias = (rng.standard_normal(256) * 8).astype(dtype)
    late = (x @ y).astype(dtype) + bias
    assert not kl.compare(late, x @ y + bias.astype("f8"), operands=(a, b))
    assert kl.compare(late, x @ y + bias.astype("f8"), operands=(a, b), roundings=2)


@pytest.mark.parametrize("dtype", ["f4", "c8", "f8", "c16"])
@pytest.mark.parametrize(
    "shapes", [((2, 1, 9, 200), (3, 200, 7)), ((200,), (4, 200, 5)), ((30, 200), (200,)), ((200,), (200,))]
)
def test_operands_as_for_matmul(rng, dtype, shapes):
    kind = np.dtype(dtype).kind
    a, b = (
        (rng.standard_normal(s) + (1j * rng.standard_normal(s) if kind == "c" else 0)).astype(dtype)
        for s in shapes
    )
    ref = a.astype(f"{kind}{16 if kind == 'c' else 8}") @ b
    assert kl.compare(a @ b, ref, operands=(a, b))
    assert not kl.compare(a @ b * a.dtype.type(1.002), ref, operands=(a, b))


def test_operands_settle_a_product_that_cancels(rng):
    q = np.linalg.qr(rng.standard_normal((600, 600)))[0].astype("f4")
    a, b = q[:50], q[50:90].T
    ref = a.astype("f8") @ b.astype("f8")
    assert not kl.compare(a @ b, ref)
    assert kl.compare(a @ b, ref, operands=(a, b))


def test_integer_operands(rng):
    a, b = rng.integers(-128, 128, (2, 40, 40), "i1")
    ref = a.astype("i8") @ b
    assert kl.compare(ref.astype("i4"), ref, operands=(a, b), compute_dtype="i32")
    assert kl.compare(ref.astype("f4"), ref, operands=(a, b), acc_dtype="i32")
    assert kl.compare(ref.astype("i4") + np.eye(40, dtype="i4"), ref, operands=(a, b)).mismatches == 40


def test_operands_that_do_not_fit_are_refused(rng):
    a, b = rng.standard_normal((8, 64)), rng.standard_normal((64, 9))
    for options, ref, words in [
        ({"operands": (b, a)}, a @ b, "no product"),
        ({"operands": (a, b[:, :5])}, a @ b, "shape"),
        ({"operands": a}, a @ b, "pair"),
        ({"operands": (a, b), "accumulations": 3}, a @ b, "64 terms"),
        ({"operands": (a, b)}, a @ b / 1000, "scale factor"),
    ]:
        with pytest.raises(kl.InputError, match=words):
            kl.compare(ref, ref, **options)
