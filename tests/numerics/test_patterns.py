"""Errors that are small but are not rounding, measured noise, and updates."""

import ml_dtypes
import numpy as np
import pytest

import kernlab as kl
from kernlab.numerics.noise import Baselines

BF16 = ml_dtypes.bfloat16
X, Y = np.random.default_rng(0).standard_normal((2, 128, 256))


def scaled_at(place, factor):
    out = X.copy()
    out[place] *= factor
    return out


@pytest.mark.parametrize(
    ("pattern", "dtype", "out", "ref", "place"),
    [
        ("factor", "f4", X * (1 - 1e-5), X, None),
        ("factor", BF16, X * 1.008, X, None),
        ("offset", "f4", X + 1e-5, X, None),
        ("column_offset", "f4", X + 1e-5 * Y[0], X, None),
        ("step", BF16, X + 2e-3 * np.sign(Y), X, None),
        ("noise", "f4", X + 1e-5 * Y, X, None),
        ("zeros", BF16, np.maximum(X, 1e-4 * X), np.maximum(X, 0), None),
        ("zeros", BF16, np.where(Y > 2.3, 1e-4, abs(X)), np.where(Y > 2.3, 0, abs(X)), None),
        ("lost", BF16, 1.0 * (Y > 0) * np.sign(X), np.where(Y > 0, 1, 1e-4 * Y) * np.sign(X), None),
        ("small", BF16, np.where(abs(X) < 0.03, X + 0.01, X), X, None),
        ("spread", BF16, 0 * X + 1.5, 1.5 + 0.008 * X, None),
        ("block", "f4", scaled_at(np.s_[80:96, 32:48], 1 + 3e-5), X, "[80:96, 32:48]"),
        ("row", "f4", scaled_at(77, 1 + 2e-5), X, "[77, :]"),
        ("column", "f4", scaled_at(np.s_[:64, 9], 1 + 3e-5), X, "[0:64, 9]"),
        ("peak", "f4", X + 7e-5 * (abs(X) == abs(X[5]).min()), X, f"[5, {abs(X[5]).argmin()}]"),
        ("cliff", BF16, np.where(abs(X) < 0.01, 0, X), X, None),
        ("cliff", "f2", np.where(abs(X) < 0.001, abs(X), X), X, None),
    ],
)
def test_each_pattern_is_named_and_placed(pattern, dtype, out, ref, place):
    assert kl.compare(ref.astype(dtype), ref)
    for options in ({}, {"baseline": ref.astype(dtype)}):
        result = kl.compare(out.astype(dtype), ref, **options)
        assert (result.passed, result.mismatches, result.pattern) == (False, 0, pattern)
        assert result.max_error_over_tolerance > 1 and (place or "") in result.reason
    with pytest.raises(AssertionError, match="not rounding"):
        kl.assert_close(out.astype(dtype), ref)


@pytest.mark.parametrize("dtype", ["f2", BF16])
def test_a_cliff_fails_though_the_lost_values_are_tiny(dtype):
    sigmoid, decay = 1 / (1 + np.exp(-4 * X)), 1e4 ** (-np.arange(64) / 64)
    sparse = np.where(np.arange(128)[:, None] % 50 == 3, X, 0)
    stray = sparse.copy()
    stray[4, :8] = 3e-4 * Y[4, :8]
    wrong = {
        "a clamp before a sigmoid": (np.maximum(sigmoid, 9e-4), sigmoid),
        "a tail cut off": (4 * X * sigmoid * (X > -2), 4 * X * sigmoid),
        "a stray row of a sparse gradient": (stray, sparse),
        "the last frequency repeated": (np.append(decay[:-1], decay[-4]), decay),
        "two small values swapped": (np.append(900 + Y[0, :20], [1, 2]), np.append(900 + Y[0, :20], [2, 1])),
    }
    for name, (out, ref) in wrong.items():
        for reference in (ref, ref.astype(dtype)):
            assert kl.compare(ref.astype(dtype), reference), name
            assert not kl.compare(out.astype(dtype), reference), name
            with pytest.raises(AssertionError):
                kl.assert_close(out.astype(dtype), reference)
    assert "[4, 0:8]" in kl.compare(stray.astype(dtype), sparse).reason


@pytest.mark.parametrize("dtype", ["f2", BF16])
def test_values_that_noise_drowns_are_no_cliff(dtype):
    x, y = X.astype(dtype).astype("f8"), Y.astype(dtype).astype("f8")
    late_bias = (1.3 * x).astype(dtype) + y.astype(dtype)
    kl.assert_close(late_bias, 1.3 * x + y)
    kl.assert_close(np.maximum(late_bias, 0).astype(dtype), np.maximum(1.3 * x + y, 0))
    # Both sides round a sum before they add to it, and only a few of those sums differ.
    kl.assert_close((1.3 * x + 1e-6 * Y[::-1]).astype(dtype) + y.astype(dtype), late_bias)


def test_a_baseline_with_a_cliff_excuses_one():
    trusted, out = (np.where(abs(X) < edge, 0, X).astype(BF16) for edge in (0.001, 0.01))
    assert not kl.compare(out, X) and kl.compare(out, X, baseline=trusted)


@pytest.mark.parametrize(("dtype", "index"), [(BF16, 200), ("f2", 2000), ("f4", 10**7)])
def test_floats_must_round_to_a_reference_of_integers(dtype, index):
    ref = np.array([index, 5, 7])
    assert kl.compare(ref.astype(dtype), ref)
    assert kl.compare((ref + np.array([1, 0, 0])).astype(dtype), ref).mismatches == 1


@pytest.mark.parametrize(("large", "other"), [(2**63, 1), (2**53, 0.5)])
def test_a_list_whose_integers_would_be_rounded_is_refused(large, other):
    assert kl.compare([large, other], [large, other])
    with pytest.raises(kl.InputError, match="lose digits"):
        kl.compare([large + 1, other], [large, other])


def test_whole_numbers_stay_whole():
    ref = np.arange(50_000, 60_000, dtype="f4")
    out = ref.copy()
    out[1234] += 1
    assert kl.compare(out, ref).mismatches == 1
    assert kl.compare(np.fft.irfft(np.fft.rfft(ref)).astype("f4"), ref)


@pytest.mark.parametrize("dtype", ["f4", BF16])
def test_a_few_elements_earn_nothing_from_their_neighbours(dtype):
    assert not kl.compare(*np.array([[900, 800, 700, 0], [900, 800, 700, 0.2]], dtype))


@pytest.mark.parametrize("filler", [-1e9, -1e4, 1e9])
def test_fillers_hide_nothing(filler):
    ref = np.where(X > 0, filler, X).astype("f4")
    assert not kl.compare(np.where(X > 0, filler * 1.0000001, 0).astype("f4"), ref)


def test_a_failure_that_a_hint_would_settle_says_so():
    out = (X + 3e-5 * Y).astype("f4")
    assert "baseline=" in repr(kl.compare(out, X)) and "baseline=" not in repr(kl.compare(-out, X))


def test_a_baseline_widens_only_where_it_has_noise():
    noise = 1e-3 * (np.arange(128) == 7)[:, None]
    trusted, out = ((X + noise * each).astype("f4") for each in (Y, Y[:, ::-1]))
    assert not kl.compare(out, X) and kl.compare(out, X, baseline=trusted)
    assert not kl.compare((X + np.roll(noise, 1) * Y).astype("f4"), X, baseline=trusted)
    assert not kl.compare((X + 8 * noise * Y).astype("f4"), X, baseline=trusted)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_broken_baseline_excuses_nothing(value):
    broken = np.where(Y > 0, value, X).astype("f4")
    assert not kl.compare((X * 1.00002).astype("f4"), X, baseline=broken)


def test_a_baseline_of_pure_noise_is_a_weak_test():
    result = kl.compare((1e-7 * X).astype("f4"), 1e-16 * Y, baseline=(1e-7 * X[::-1]).astype("f4"))
    assert result.passed and result.noise_share > 1 and "weak test" in repr(result)


def test_integers_may_differ_where_a_baseline_does():
    baselines = Baselines([np.array([1, 9, 3, 4]), np.array([1, 2, 3, 5])])
    assert kl.compare([1, 8, 3, 11], [1, 2, 3, 4], baseline=baselines)
    assert kl.compare([1, 8, 4, 4], [1, 2, 3, 4], baseline=baselines).mismatches == 1
    assert kl.compare([1, 10, 3, 4], [1, 2, 3, 4], baseline=baselines).mismatches == 1


@pytest.mark.parametrize(("dtype", "rate"), [("f4", 1e-6), ("f2", 3e-4), (BF16, 2e-3)])
def test_an_update_is_judged_by_itself(dtype, rate):
    start = X.astype(dtype)
    ref = start.astype("f8") - rate * Y
    halfway = (start.astype("f8") - rate * Y / 2).astype(dtype)
    for reference in (ref, ref.astype(dtype)):
        for right in (ref, halfway.astype("f8") - rate * Y / 2):
            assert kl.compare(right.astype(dtype), reference, start=start)
        assert kl.compare(start, reference)
        for wrong in (start, (start.astype("f8") - rate * Y / 3).astype(dtype)):
            assert kl.compare(wrong, reference, start=start).pattern == "update"


@pytest.mark.parametrize("name", ["baseline", "start"])
def test_other_shapes_are_refused(name):
    with pytest.raises(kl.InputError, match=f"{name} has shape"):
        kl.compare(X, X, **{name: X[0]})


@pytest.mark.parametrize("width", [1, 2, 3])
def test_narrow_norms_pass_with_a_baseline(width):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x, upstream = torch.randn(2, 200, width)

    def run(x, flip=False):
        x = (x.flip(-1) if flip else x).clone().requires_grad_()
        y = torch.nn.functional.layer_norm(x, (width,))
        y.backward((upstream.flip(-1) if flip else upstream).to(x.dtype))
        return [each.detach().flip(-1) if flip else each.detach() for each in (y, x.grad)]

    kl.assert_close(run(x, flip=True), run(x.double()), baseline=run(x))


@pytest.mark.parametrize("shape", [(4, 8, 7, 7), (16, 12, 3, 3), (2, 9, 4, 1, 5, 1)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_small_channel_of_small_maps_has_its_own_scale(shape, dtype):
    ref = np.random.default_rng(0).standard_normal(shape)
    ref[:, 3] *= 1e-3
    out = ref.copy()
    out[:, 3] *= 1.05
    assert kl.compare(ref.astype(dtype), ref)
    result = kl.compare(out.astype(dtype), ref)
    assert result.mismatches and {index[1] for index in result.worst.query("not passed")["index"]} == {3}
    assert (result.error_map(x=0, y=1).max(axis=1) > 1).tolist() == [each == 3 for each in range(shape[1])]


def test_a_skipped_step_fails_though_it_is_under_an_ulp_or_in_few_elements():
    start = (1 + np.random.default_rng(0).random((64, 512))).astype(BF16)
    assert kl.compare(start, start.astype("f8") - 0.005, start=start).pattern == "update"
    ref = start.astype("f8") - 0.02
    out = ref.astype(BF16)
    out[-1, -16:] = start[-1, -16:]
    result = kl.compare(out, ref, start=start, baseline=ref.astype(BF16))
    assert not result and "[63, 496:512]" in result.reason


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_gradient_of_causal_attention_passes_beside_the_plain_formula(dtype):
    torch = pytest.importorskip("torch")

    def plain(q, k, v):
        return (q @ k.mT / 8).masked_fill(torch.ones(128, 128).triu(1) > 0, -np.inf).softmax(-1) @ v

    def fused(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def dq(attention, q, k, v, upstream):
        q = q.clone().requires_grad_()
        return torch.autograd.grad(attention(q, k, v), q, upstream)[0]

    for seed in range(10):
        torch.manual_seed(seed)
        inputs = [torch.randn(1, 2, 128, 64).to(getattr(torch, dtype)) for _ in range(4)]
        out, ref = dq(fused, *inputs), dq(plain, *(each.double() for each in inputs))
        assert kl.compare(out, ref, baseline=dq(plain, *inputs))
        out[0, 1, 100] *= 1.25
        assert not kl.compare(out, ref, baseline=dq(plain, *inputs))


def test_a_slight_error_far_over_its_tolerance_asks_for_a_baseline():
    logits = 2 * X.astype("f4")
    logits[:, 0] += 16
    out, ref = (np.exp(each) / np.exp(each).sum(1, keepdims=True) for each in (logits, logits.astype("f8")))
    out[:, 0] -= 1
    ref[:, 0] -= 1
    result = kl.compare(out, ref)
    assert result.max_error_over_tolerance > 100 and "baseline=" in repr(result)
    assert "baseline=" not in repr(kl.compare((2 * X).astype("f4"), X))


@pytest.mark.parametrize("zero", [0, 1e-17])
def test_a_row_that_cancels_may_keep_a_residue_but_single_zeros_may_not(zero):
    for where, passes in ((np.arange(128)[:, None] == 0, True), (np.abs(Y) < 0.01, False)):
        ref = np.where(where, zero * Y[::-1], X)
        assert kl.compare(np.where(where, 3e-6 * Y[::-1], X).astype("f4"), ref).passed == passes


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_a_cast_to_8_bits_must_not_truncate(dtype):
    x = 20 * np.random.default_rng(0).standard_normal((64, 256), np.float32)
    dropped = 23 - ml_dtypes.finfo(dtype).nmant
    truncated = (x.view(np.int32) >> dropped << dropped).view(np.float32)
    assert kl.compare(truncated.astype(dtype), x.astype(dtype)).pattern == "factor"
    by_a_rounded_scale = (x * 3).astype(BF16) * BF16(1 / 3)
    assert kl.compare(by_a_rounded_scale.astype(dtype), x.astype(dtype))


def test_values_that_start_alike_need_no_spread():
    rng, start = np.random.default_rng(0), np.ones(64, BF16)
    ref = 1.0625 + rng.integers(-1, 2, 64) * 2.0**-7
    out = ref + rng.choice([-1, 0, 1], 64, p=[0.45, 0.1, 0.45]) * 2.0**-7
    assert kl.compare(out.astype(BF16), ref.astype(BF16)).pattern == "spread"
    assert kl.compare(out.astype(BF16), ref.astype(BF16), start=start)


def test_a_step_that_does_nothing_is_named_as_such():
    start = np.random.default_rng(0).standard_normal(4096).astype(np.float16)
    assert kl.compare(start, start - np.float16(1e-3) * np.sign(start), start=start).pattern == "update"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [32, 5000])
def test_noise_that_scatters_excuses_scatter_but_no_plain_factor(seed, size):
    rng = np.random.default_rng(seed)
    ref = rng.standard_normal(size)
    baseline, other = (ref * rng.normal(1.02, 0.05, (2, size))).astype(BF16)
    assert kl.compare(other, ref, baseline=baseline)
    assert kl.compare((ref * 1.05).astype(BF16), ref, baseline=baseline).pattern == "factor"


def test_a_baseline_with_a_factor_of_its_own_excuses_one():
    assert kl.compare((X * 1.05).astype(BF16), X, baseline=(X * 0.96).astype(BF16))


def test_zeros_in_place_of_mere_noise_are_no_factor():
    exact = np.where(X > 1, X, 0)
    ref, baseline = (np.where(X > 1, X, 1e-9 * each).astype(np.float32) for each in (Y, Y[::-1]))
    assert kl.compare(exact.astype(np.float32), ref, baseline=baseline)


def test_a_few_quantised_values_that_are_off_by_one_may_be_ties():
    ref = (X * 20).astype(np.int8)
    out = ref.copy()
    out[::20, 5] += 1
    assert not kl.compare(out, ref) and "a tie can fall" in repr(kl.compare(out, ref))
    assert "a tie can fall" not in repr(kl.compare(ref + 1, ref))


def test_zeros_that_fail_against_a_reference_s_residue_get_the_advice():
    chosen = np.argsort(Y[:32, :16]) < 2
    ref = np.where(chosen, X[:32, :16], 1e-17 * Y[:32, :16] * (X[:32, :16] > -0.5))
    result = kl.compare(np.where(np.abs(ref) < 1e-15, 0, ref).astype("f4"), ref)
    assert not result and "baseline=" in repr(result)
