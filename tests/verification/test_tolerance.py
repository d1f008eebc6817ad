"""Rounding passes, and faults do not."""

import ml_dtypes
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from data.verification import make_runs as toy
from tests.verification.checking import RIGHT, X, row, verify


def test_tolerances_and_precision():
    model, rough = toy.ResidualMlp(), {toy.Gelu: lambda part: lambda x: part(x).astype("f2").astype("f4")}
    assert "precision=" in verify(model, X, replace=rough).kernels.reason[0]
    assert row(model, X, replace=rough, precision="fp16").verdict == "PASS"
    assert row(model, X, replace=rough, rtol=1e-2, atol=1e-2).verdict == "PASS"
    assert row(model, X, replace={toy.Linear: RIGHT}, rtol=0, atol=0).verdict == "FAIL"


def test_masks_and_outliers_hide_nothing():
    def masked(scale):
        return lambda x: np.where(np.tri(*x.shape, dtype=bool), x * scale, np.float32(-1e30))

    assert row(masked(1), X, candidate=masked(np.float32(1.001))).verdict == "FAIL"
    x = X * np.logspace(-6, 6, len(X), dtype=np.float32)[:, None]
    assert row(lambda x: x, x, candidate=lambda x: np.vstack([x[:1] * 1.01, x[1:]])).verdict == "FAIL"


@settings(max_examples=60)
@given(
    st.sampled_from([np.float64, np.float32, np.float16, ml_dtypes.bfloat16]),
    st.tuples(st.integers(1, 70), st.integers(8, 600), st.integers(1, 70)),
    st.sampled_from([1e-2, 1, 30]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_any_product_passes_reordered_and_fails_with_a_third_left_out(dtype, shape, scale, positive, seed):
    rng, (m, k, n) = np.random.default_rng(seed), shape
    a, b = ((scale * rng.uniform(positive - 1, 1, size)).astype(dtype) for size in ((m, k), (k, n)))
    b, wide = (b / np.float32(scale)).astype(dtype), np.promote_types(dtype, np.float32)

    def product(a, b):
        return (a.astype(wide) @ b.astype(wide)).astype(dtype)

    def split(a, b, parts=(0, 1, 2)):
        return sum(product(a[:, at::3], b[at::3]) for at in parts).astype(dtype)

    assert row(product, (a, b), candidate=split).verdict == "PASS"
    if m * n >= 4:
        assert row(product, (a, b), candidate=lambda a, b: split(a, b, (0, 1))).verdict == "FAIL"


def test_long_sums_complex_numbers_and_integers():
    x = np.random.default_rng(0).random(1_000_000, np.float32)
    assert row(np.sum, x, candidate=lambda x: np.cumsum(x)[-1]).verdict == "PASS"
    assert row(np.sum, x, candidate=lambda x: x[:-1000].sum()).verdict == "FAIL"
    assert row(np.fft.fft, X, candidate=lambda x: np.fft.ifft(x).conj() * 64).verdict == "PASS"
    assert row(np.fft.fft, X, candidate=lambda x: np.fft.ifft(x) * 64).verdict == "FAIL"
    big = np.arange(100) + 2**62
    assert row(lambda x: x, big, candidate=lambda x: x + (x == x[5])).verdict == "FAIL"


def test_a_narrower_candidate_is_told_how_to_say_so():
    options = {"candidate": lambda x: np.tanh(x.astype(np.float32))}
    assert "precision=" in row(np.tanh, X.astype(float), **options).notes
    assert verify(np.tanh, X.astype(float), precision="float32", **options)


def test_replaced_parts_do_not_make_a_float32_model_look_narrower():
    weights, kept = X[:, :40].T @ X / 64, []

    def activation(x):
        return np.tanh(x)

    def model(x):
        hidden = activation(x)
        return activation(hidden) @ weights.T + hidden[:, :40]

    def spoiling(x):  # Each call is right, but the second moves the result of the first by 0.2%.
        if kept and kept[-1] is x:
            x, kept[-1][...] = x.copy(), x * np.float32(1.002)
        kept.append(np.tanh(x))
        return kept[-1]

    found = row(model, X, replace={"activation": lambda original: spoiling})
    assert found.verdict == "FAIL" and found.rounding_noise < 1e-4
    clipped = row(model, X, replace={"activation": lambda original: lambda x: np.clip(x, -1, 1) / 1.2})
    assert clipped.verdict == "FAIL" and clipped.rounding_noise < 1e-4


def test_a_wide_sum_of_narrow_inputs_is_held_to_one_rounding_of_theirs():
    def length(stop=None, dtype=np.float32):
        return lambda x: np.linalg.norm(x.astype(np.float32).ravel()[::-1][:stop]).astype(dtype).astype("f4")

    x = X.astype(ml_dtypes.bfloat16)
    assert verify(length(), x, candidate=length(dtype=ml_dtypes.bfloat16))
    assert row(length(), x, candidate=length(stop=-128)).verdict == "FAIL"


def test_a_given_precision_counts_for_more_than_the_input_s_type():
    x, wide, off = X.astype(ml_dtypes.bfloat16), np.float32, lambda x: x.astype("f4") * np.float32(1.008)
    assert verify(wide, x, candidate=off) and not verify(wide, x, candidate=off, precision="fp32")
