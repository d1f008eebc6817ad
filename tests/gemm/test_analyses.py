import io
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernlab as kl
from kernlab.core.timing import speedup
from tests.gemm import samples


def sweep_of(times, **columns):
    """`times[problem][algorithm]`, with NaN where an algorithm does not support a problem."""
    times = np.array(times, float)
    m, algorithm = np.indices(times.shape).reshape(2, -1)
    table = {"m": 64 * (m + 1), "n": 64, "k": 64, "algorithm": [f"a{at}" for at in algorithm]}
    return kl.GemmSweep(pd.DataFrame(table | {"time_ms": times.ravel()} | columns))


def one(**columns):
    row = {"algorithm": "a", "time_ms": 1.0, "layout": "NN", "dtype": "fp16", "device": "A100-SXM4-40GB"}
    return kl.GemmSweep(pd.DataFrame([row | columns]))


measurements = st.tuples(
    st.sampled_from([8, 16, 32]),
    st.sampled_from(["NN", "TN", None]),
    st.sampled_from("abcd"),
    st.sampled_from(["ok", "ok", "ok", "ok", "failed", "incorrect"]),
    st.integers(1, 9).map(float),
)


@settings(max_examples=60)
@given(st.lists(measurements, min_size=1, max_size=40))
def test_best_agrees_with_plain_python(rows):
    table = pd.DataFrame(rows, columns=["m", "layout", "algorithm", "status", "time_ms"]).assign(n=8, k=8)
    best = kl.GemmSweep(table).best()
    assert len(best) == len({row[:2] for row in rows})
    for found in best.itertuples():
        own = [
            row[2:] for row in rows if row[:2] == (found.m, None if pd.isna(found.layout) else found.layout)
        ]
        valid = {name for name, status, _ in own if status == "ok"} - {
            n for n, s, _ in own if s == "incorrect"
        }
        medians = {name: np.median([t for n, s, t in own if (n, s) == (name, "ok")]) for name in valid}
        first, second = [*sorted(medians.values()), math.nan, math.nan][:2]
        np.testing.assert_allclose([found.time_ms, found.margin], [first, second / first - 1])
        assert medians[found.algorithm] == first if medians else pd.isna(found.algorithm)


def test_noise_agrees_with_the_timer():
    rng = np.random.default_rng(0)
    drawn = [rng.normal(10 + rng.random(), 0.4, rng.integers(3, 40)) for _ in range(80)]
    sweep = sweep_of(np.reshape([np.median(each) for each in drawn], (40, 2)), samples_ms=drawn)
    ends = [speedup(a, b)[1:] for a, b in zip(drawn[::2], drawn[1::2], strict=True)]
    assert list(sweep.best().within_noise) == [low <= 1 <= high for low, high in ends]
    assert sweep.best().within_noise.nunique() == 2
    assert sweep_of([[1, 2]]).best().within_noise.isna().all()


def test_regret_of_the_default_and_of_a_chosen_algorithm():
    sweep = sweep_of([[2, 1], [8, 1], [1, 3], [math.nan, 1]], is_default=[True, False] * 4)
    regret = sweep.regret()
    assert (regret.geomean, regret.worst) == pytest.approx((16 ** (1 / 3), 8))
    assert "1 problem cannot tell" in repr(regret)
    assert sweep.regret("a1").worst == 3
    assert regret.query("m == 64").geomean == pytest.approx(2)
    with pytest.raises(kl.InputError, match="no algorithm is named 'a3'; there are 'a0'"):
        sweep.regret("a3")


def test_a_kernels_name_stands_for_the_best_of_its_settings():
    assert kl.read_gemm(io.StringIO(samples.TABLE)).regret("triton").frame.baseline[0] == "triton BLOCK_M=128"


@pytest.mark.parametrize(
    "text", [samples.CUTLASS, samples.TUNABLEOP + "GemmTunableOp_Half_TN,tn_1000_20_500,7,1\n"]
)
def test_regret_says_when_a_file_cannot_tell(text):
    regret = kl.read_gemm(io.StringIO(text)).regret()
    assert math.isnan(regret.geomean)
    assert "cannot tell" in repr(regret)


def score(times, chosen):
    """Problems left out, then the total log slowdown on the others."""
    best, reached = np.fmin.reduce(times, axis=1), np.fmin.reduce(times[:, list(chosen)], axis=1)
    return int((np.isnan(reached) & ~np.isnan(best)).sum()), float(np.nansum(np.log(reached / best)))


@pytest.mark.parametrize("seed", range(60))
def test_cover_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    times = rng.lognormal(size=(rng.integers(1, 30), rng.integers(5, 14)))
    times[rng.random(times.shape) < rng.choice([0, 0.3, 0.7])] = math.nan
    n = int(rng.integers(1, 6))
    cover = sweep_of(times).cover(n)
    expected = min(score(times, chosen) for chosen in itertools.combinations(range(times.shape[1]), n))
    assert cover.optimal and len(cover.algorithms) <= n
    assert score(times, [int(name[1:]) for name in cover.algorithms]) == pytest.approx(expected)
    assert (cover.uncovered, np.nansum(np.log(cover.frame.slowdown))) == pytest.approx(expected)


def test_cover_drops_the_all_rounder_that_a_greedy_choice_starts_with():
    cover = sweep_of([[1, 9, 2], [9, 1, 2]]).cover(2)
    assert sorted(cover.algorithms) == ["a0", "a1"]
    assert list(cover.frame.algorithm) == ["a0", "a1"]
    assert sweep_of([[1, 9, 2], [1, 9, 2]]).cover(3).algorithms == ["a0"]


def test_a_large_cover_admits_that_it_is_unproven():
    cover = sweep_of(np.random.default_rng(0).lognormal(size=(200, 200))).cover(8)
    assert not cover.optimal and "a better one may exist" in repr(cover)


def test_diff_verdicts():
    nan = math.nan
    new = sweep_of([[1], [4], [2.01], [nan], [1], [nan], [1], [1]], device="H100").query("m != 512")
    old = sweep_of([[2], [2], [2], [2], [nan], [nan], [1], [1]], device="A100").query("m != 448")
    frame = new.diff(old).frame.sort_values("m")
    verdicts = ["faster", "slower", "within noise", "broken", "fixed", "no result", "new", "missing"]
    assert list(frame.verdict) == verdicts
    assert list(frame.speedup[:2]) == [2, 0.5]


def test_diff_uses_samples_and_can_follow_each_algorithm():
    wide, tight = np.linspace(0.5, 1.5, 5), np.linspace(0.99, 1.01, 5)
    new = sweep_of([[1.2, 2.4]], samples_ms=[wide * 1.2, tight * 2.4])
    old = sweep_of([[1, 2]], samples_ms=[wide, tight * 2])
    assert list(new.diff(old).frame.verdict) == ["within noise"]
    assert list(new.diff(old, by="algorithm").frame.verdict) == ["within noise", "slower"]


def test_diff_keeps_devices_apart_when_both_sides_have_several():
    def both(first, second):
        return kl.GemmSweep(
            pd.concat([sweep_of([[t]], device=d).frame for t, d in ((first, "x"), (second, "y"))])
        )

    assert list(both(1, 8).diff(both(2, 4)).frame.speedup) == [2, 0.5]


def test_too_good_winners_are_marked_and_can_be_left_out():
    sweep = kl.read_gemm(io.StringIO(samples.CUGEMMPROF)).query("m == 1000")
    assert sweep.best().warning[0] == (
        "40.0 TFLOP/s is above the float32 peak of 14, and it may round float32 operands to float16"
    )
    assert sweep.regret().worst == 5
    assert sweep.query("not too_good").regret().worst == 1.25


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"dtype": "fp32"}, True),
        ({"dtype": "fp32", "dtype_compute": "tf32", "algorithm": "tf32"}, False),
        ({"dtype": "fp16"}, False),
        ({"dtype": "fp32", "device": "unheard of"}, False),
        ({"dtype": "fp32", "device": None, "algorithm": "triton_tf32"}, True),
        ({"dtype": "fp32", "device": None, "algorithm": "triton_tf32x3"}, False),
    ],
)
def test_what_is_too_good(columns, expected):
    assert one(m=4096, n=4096, k=4096, **columns).best().too_good[0] == expected


def test_roofline_by_hand():
    row = one(m=8192, n=8, k=8192, time_ms=0.1).explain().frame.iloc[0]
    intensity = 2 * 8192 * 8 * 8192 / (2 * (8192 * 8192 + 2 * 8192 * 8))
    assert (row.intensity, row.roof_tflops) == pytest.approx((intensity, intensity * 1.555))
    assert row.share_of_peak == pytest.approx(row.tflops / 312)
    assert row.bound == "memory" and "Memory-bound" in row.why


def test_a_shape_is_explained_before_it_is_timed():
    explained = one(m=136, n=128 * 55, k=4099, tile="128x128", time_ms=None).explain()
    assert explained.frame.blocks[0] == 110 and explained.frame.share_of_roof.isna().all()
    assert "pad k to 4104" in repr(explained)


def test_quantisation_by_hand():
    row = one(m=136, n=128 * 55, k=4096, tile="128x128").explain().frame.iloc[0]
    assert (row.blocks, row.tile_efficiency) == (110, 136 / 256)
    assert (row.waves, row.wave_efficiency) == pytest.approx((110 / 108, 110 / 216))
    assert "last of 2 waves is an estimated 1.9% full" in row.why


@settings(max_examples=25)
@given(
    st.tuples(*[st.integers(1, 40)] * 3),
    st.sampled_from(["NN", "NT", "TN", "TT", "TNT"]),
    st.sampled_from([1, 2, 4, 8]),
)
def test_the_padded_shape_is_the_smallest_aligned_one(shape, layout, width):
    def aligned(m, n, k):
        extents = (k if layout[0] == "T" else m, n if layout[1] == "T" else k, n if layout[2:] else m)
        return all(extent * width % 16 == 0 for extent in extents)

    dtype = {1: "int8", 2: "fp16", 4: "fp32", 8: "fp64"}[width]
    row = one(**dict(zip("mnk", shape, strict=True)), layout=layout, dtype=dtype).explain().frame.iloc[0]
    larger = itertools.product(*(range(size, size + 16) for size in shape))
    assert (row.padded_m, row.padded_n, row.padded_k) == next(each for each in larger if aligned(*each))
    assert row.aligned == aligned(*shape)
    assert row.aligned_legacy == (aligned(*shape) and shape[0] % 4 == 0 and shape[2] % 8 == 0)


def test_what_is_not_known_is_missing():
    row = one(m=8, n=8, k=8, device=None, layout=None).explain().frame.iloc[0]
    assert row[["share_of_peak", "bound", "waves", "aligned", "padded_m"]].isna().all()


def test_rows_that_differ_in_beta_are_no_repeats():
    rows = [samples.cutlass_row("a", 1 + beta, beta=beta) for beta in (0, 1, 5)]
    sweep = kl.read_gemm(io.StringIO(samples.CUTLASS_HEADER + "".join(rows)))
    best = sweep.best()
    assert dict(zip(best.qualifier, best.time_ms, strict=True)) == {"beta=0": 1, "beta=1": 2, "beta=5": 6}


@pytest.mark.parametrize("condition", ["m < 0", "status == 'failed'"])
def test_a_sweep_without_results_still_answers(condition, tmp_path):
    sweep = sweep_of([[1, math.nan]]).query(condition)
    for result in (sweep, sweep.regret(), sweep.cover(2), sweep.diff(sweep), sweep.explain()):
        assert result.to_html(tmp_path / "page.html").stat().st_size
        assert not result.explore().error.value
    pd.testing.assert_frame_equal(kl.read_gemm(sweep.save(tmp_path / "a.kernlab")).frame, sweep.frame)
