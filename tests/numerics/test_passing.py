"""The smallest tolerance that passes, and the counts beside it, against `compare` and brute force."""

import html
import re

import ml_dtypes
import numpy as np
import pytest

import kernlab as kl
from kernlab.numerics.result import from_tables, to_tables

TYPES = [("f2", "f8"), (ml_dtypes.bfloat16, "f4"), ("f4", "f4"), ("f8", "f8"), ("c8", "c16"), ("i4", "i4")]


def saved(result):
    return from_tables(to_tables({"key": result}))["key"]


def arrays(seed, out_type, ref_type, size=3000):
    rng = np.random.default_rng(seed)
    ref = (100 * rng.standard_normal(size) * 10 ** rng.uniform(-2, 0, size)).astype(ref_type)
    if seed % 2:
        ref[::50] = 0
    relative, absolute = rng.standard_normal((2, size)) * 10 ** rng.uniform(-5, -1, (2, 1))
    return (ref * (1 + relative) + (seed % 3) * absolute).astype(out_type), ref


def offers(result):
    view = result.explore()
    assert not view.error.value
    return re.findall(r"kl\.compare\([^)]*\)", html.unescape(view.offer.value))


@pytest.mark.parametrize(("out_type", "ref_type"), TYPES)
@pytest.mark.parametrize("seed", range(6))
def test_it_passes_and_a_little_less_does_not(seed, out_type, ref_type):
    out, ref = arrays(seed, out_type, ref_type)
    kept = kl.compare(out, ref)
    for result in (kept, saved(kept)):
        for given in ({"rtol": 0}, {"atol": 0}, {"rtol": 1e-3}, {"atol": 1e-2}):
            if (found := result.smallest_tolerance(**given)) is None:
                assert "atol" in given and (result is not kept or (ref == 0).any() or not given["atol"])
                continue
            terms = found._asdict()
            assert terms.items() >= given.items() and kl.compare(out, ref, **terms)
            assert result.failures(*found).most == 0
            (other,) = terms.keys() - given.keys()
            if terms[other] and (result is kept or 0 in given.values()):
                assert not kl.compare(out, ref, **terms | {other: terms[other] * 0.98})


def test_the_offered_code_passes_when_pasted():
    out, ref = arrays(0, "f2", "f4", size=400_000)
    out[7] = ref[7] = np.nan
    small = arrays(1, "f4", "f8")
    for pair, options in [((out, ref), {"equal_nan": True}), (small, {"rule": "ck"}), (small, {})]:
        result = kl.compare(*pair, **options)
        for code in [*offers(result), *offers(saved(result))]:
            assert eval(code, {"kl": kl, "out": pair[0], "ref": pair[1]}), code
    assert len(offers(kl.compare(out, ref, equal_nan=True))) == 3


def test_one_tolerance_serves_every_leaf():
    out, ref = {"a": [1.5, 2.0], "b": [1000.0, 1003.0]}, {"a": [1.0, 2.0], "b": [1000.0, 1000.0]}
    out, ref = ({key: np.array(values) for key, values in each.items()} for each in (out, ref))
    result = kl.compare(out, ref)
    assert result.smallest_tolerance() == (0, 3)
    assert all(eval(code, {"kl": kl, "out": out, "ref": ref}) for code in offers(result))
    view = result.explore()
    view.controls["atol"].value, view.controls["leaf"].value = 1, 1
    assert "1 of 2 elements in out['b']" in html.unescape(view.count.value)


def test_no_tolerance_passes_a_nan():
    result = kl.compare([1.0, np.nan], [1.0, 2.0])
    assert result.smallest_tolerance() is result.smallest_tolerance(atol=1) is None
    assert "No tolerance passes" in result.explore().offer.value
    with pytest.raises(kl.InputError, match="rtol or atol"):
        result.smallest_tolerance(rtol=1, atol=1)


@pytest.mark.parametrize(("out_type", "ref_type"), TYPES)
@pytest.mark.parametrize("own", [{}, {"rtol": 1e-3, "atol": 1e-3}])
def test_bounds_hold_after_saving(out_type, ref_type, own):
    out, ref = arrays(5, out_type, ref_type)
    result, rng = saved(kl.compare(out, ref, **own)), np.random.default_rng(0)
    errors = np.abs(out.astype(complex) - ref.astype(complex))
    for rtol, atol in 10 ** rng.uniform(-7, 1, (40, 2)) * (rng.random((40, 2)) > 0.2):
        found = result.failures(rtol, atol)
        assert found.least <= (errors > atol + rtol * np.abs(ref.astype(complex))).sum() <= found.most
        assert found.least <= found.count <= found.most and (found.count or found.exact)
