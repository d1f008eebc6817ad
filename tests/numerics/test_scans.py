"""The compiled loops against the rule in array operations, and that rule in other array libraries."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kernlab as kl
from kernlab.numerics import arrays, measurement
from kernlab.numerics.arrays import format_of
from kernlab.numerics.noise import measured_noise
from kernlab.numerics.pairs import Options
from kernlab.numerics.rule import tally as portable
from kernlab.numerics.rule import tiles
from kernlab.numerics.rule.elements import Job
from kernlab.numerics.rule.limits import rule_for
from kernlab.numerics.scan import host
from kernlab.numerics.screening import surely_passes
from kernlab.numerics.tolerances import Hints, choose

SHAPES = st.one_of(
    st.lists(st.integers(1, 9), max_size=4),
    st.tuples(st.integers(1, 3000)),
    st.tuples(st.integers(1, 140), st.integers(1, 600)),
).map(tuple)
KINDS = ("normal", "rows", "columns", "relu", "tails", "mask", "outliers", "whole", "level", "zero row")
TYPES = ("f4", "f2", ml_dtypes.bfloat16)


def draw(shape, kind, dtype, seed, ulps=None):
    """An output with errors of a few ulps, and its reference."""
    rng = np.random.default_rng(seed)
    x, chance = rng.standard_normal(shape), rng.random(shape)
    ref = {
        "normal": x,
        "rows": x * 10 ** rng.uniform(-2, 2, (*shape[:-1], 1)[: len(shape)]),
        "columns": x * 10 ** rng.uniform(-2, 2, shape[-1:]),
        "relu": np.maximum(x, 0),
        "tails": 8 * x / (1 + np.exp(-8 * x)),
        "mask": np.where(chance < 0.4, rng.choice([-1e4, -np.inf, 3e4]), x),
        "outliers": np.where(chance < 0.01, 5000 * np.sign(x), x),
        "whole": np.rint(10 * x),
        "level": 1 + x / 100,
        "zero row": x * (rng.random((*shape[:-1], 1)[: len(shape)]) > 0.03),
    }[kind]
    size = float(ml_dtypes.finfo(dtype).eps) * (10 ** rng.uniform(-2, 0.5) if ulps is None else ulps)
    out = ref * (1 + size * rng.normal(rng.choice([0, 1]), 1, shape)) + size * rng.choice([0, 0, 1]) * chance
    return np.asarray(out).astype(dtype), np.asarray(ref).astype(
        rng.choice([np.dtype("f8"), np.dtype(dtype)])
    )


def tallied(scan, out, ref, rtol=None, baseline=None, convert=np.asarray):
    shape, hints = out.shape, Hints(format_of(out), format_of(ref), out.size)
    tiling = tiles.tiling_of(shape)
    rule = rule_for(choose("auto", rtol, None, hints, float), hints, tiling, False)._replace(usual=1.0)
    out, ref, baseline = (
        None if each is None else convert(each.reshape(tiling.rows, tiling.columns))
        for each in (out, ref, baseline)
    )
    job = Job(tiling, rule, out, ref)
    if baseline is not None:
        job = job._replace(noise=measured_noise(job._replace(baselines=(baseline,)))[0])
    tally = portable.new_tally(tiling, math.prod(portable.cell_counts_of(shape)))
    scan(job, portable.cells_of(shape), tally)
    return tally


def assert_agree(got, want, rtol):
    np.testing.assert_allclose(got.sums.view(float), want.sums.view(float), 1e-9)
    np.testing.assert_allclose(got.maxima.view(float), want.maxima.view(float), 1e-9)
    np.testing.assert_array_equal(got.joint[portable.QUOTIENTS :], want.joint[portable.QUOTIENTS :])
    np.testing.assert_allclose(got.cell_peaks, want.cell_peaks, rtol)
    np.testing.assert_allclose(got.worst["ratio"], want.worst["ratio"], rtol)
    np.testing.assert_allclose(got.patterns, want.patterns, 20 * rtol, 20 * rtol)
    assert np.abs(got.cell_failures - want.cell_failures).sum() <= 1
    assert np.abs(got.ratios - want.ratios).sum() <= 2 + want.ratios.sum() * rtol


@settings(max_examples=60, derandomize=True)
@given(SHAPES, st.sampled_from(KINDS), st.sampled_from(TYPES), st.integers(0, 2**32), st.integers(0, 2))
@example((70, 90), "zero row", "f4", 2, 0)
@example((130, 1100), "columns", "f4", 0, 1)  # Two threads, and tiles that overlap along both axes.
def test_the_loops_follow_the_rule(shape, kind, dtype, seed, case):
    out, ref = draw(shape, kind, dtype, seed)
    options = [{}, {"baseline": draw(shape, kind, dtype, seed, 3)[0]}, {"rtol": 1e-3}][case]
    assert_agree(tallied(host.scan, out, ref, **options), tallied(portable.scan, out, ref, **options), 1e-3)


@settings(max_examples=150, derandomize=True)
@given(
    SHAPES,
    st.sampled_from(KINDS),
    st.sampled_from(TYPES),
    st.integers(0, 2**32),
    st.sampled_from([None, 1e-3]),
)
def test_an_assertion_has_the_verdict_of_a_comparison(shape, kind, dtype, seed, rtol):
    out, ref = draw(shape, kind, dtype, seed)
    result = kl.compare(out, ref, rtol=rtol)
    assert result.passed == (result.max_error_over_tolerance <= 1) == (result.reason is None)
    assert result.passed or not surely_passes(out, ref, Options(rtol=rtol))


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize(("shape", "kind"), [((3, 50, 530), "mask"), ((700,), "outliers"), ((), "normal")])
def test_other_libraries_give_the_same_tally_in_small_chunks(library, shape, kind, monkeypatch):
    convert = pytest.importorskip(library).asarray
    (out, ref), (baseline, _) = draw(shape, kind, "f4", 0, 3000), draw(shape, kind, "f4", 0, 100)
    want = tallied(portable.scan, out, ref, baseline=baseline)
    monkeypatch.setattr(tiles, "_CHUNK", 1 << 14)
    got = tallied(portable.scan, out, ref, baseline=baseline, convert=convert)
    assert_agree(got, want, 1e-9)
    np.testing.assert_array_equal(got.worst["place"], want.worst["place"])


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float32", "complex64", "int64", "bool"])
def test_tensors_are_judged_where_they_lie(dtype, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    ref = (10 * torch.randn(2, 70, 90)).to(getattr(torch, dtype))
    out = ref.clone()
    out[1, 16:32, 32:64] = 0
    options = {"baseline": ref, "start": torch.zeros(ref.shape)}
    want = kl.compare(out, ref, **options), kl.compare(ref, ref, **options)
    scanned, scan = [], portable.scan
    monkeypatch.setattr(portable, "scan", lambda job, *rest: scanned.append(job.out) or scan(job, *rest))
    monkeypatch.setattr(arrays, "on_gpu", torch.is_tensor)
    monkeypatch.setattr("kernlab.numerics.outcomes.on_gpu", torch.is_tensor)
    got = kl.compare(out, ref, **options), kl.compare(ref, ref, **options)
    assert scanned and all(map(torch.is_tensor, scanned))
    assert repr(got) == repr(want)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", "i8"])
def test_a_gpu_agrees_with_the_cpu(dtype):
    cupy = pytest.importorskip("cupy")
    ref = (10 * np.random.default_rng(0).standard_normal((3, 300, 700))).astype(dtype)
    out = ref.copy()
    out[1, 16:32, 32:64] = 0
    assert repr(kl.compare(cupy.asarray(out), cupy.asarray(ref))) == repr(kl.compare(out, ref))


def test_only_many_or_large_comparisons_are_worth_compiling(monkeypatch):
    monkeypatch.delitem(measurement.sys.modules, host.__name__)
    monkeypatch.setattr(measurement, "_small_calls", iter(range(100)))
    assert measurement.is_worth_compiling(1 << 20)
    answers = [measurement.is_worth_compiling(1000) for _ in range(50)]
    assert not answers[0] and answers[-1] and answers == sorted(answers)
