import ml_dtypes
import numpy as np
import pytest

import kernlab as kl
from kernlab.numerics.widget import ErrorView

KINDS = ("absolute", "relative", "ulp", "tolerance")


@pytest.fixture(scope="module")
def arrays():
    ref = np.random.default_rng(0).standard_normal((3, 4, 200, 64))
    out = ref.astype("f2")
    out[1, 2, 150, 7] += 1
    return out, ref


def test_the_report_leads_with_the_verdict(arrays):
    text = repr(kl.compare(*arrays))
    assert text.startswith("FAIL: 1 of 153,600 elements (0.000651%) is outside the tolerance")
    assert "[1, 2, 150, 7]" in text and "derived from float16 against float64" in text
    with pytest.raises(AssertionError) as raised:
        kl.assert_close(*arrays)
    assert str(raised.value) == text


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16])
def test_rounding_is_not_called_nearly_failing(dtype):
    a, b = np.random.default_rng(0).standard_normal((2, 200, 200)).astype(dtype)
    result = kl.compare(
        (a.astype("f4") @ b.astype("f4")).astype(dtype), a.astype("f8") @ b.astype("f8"), operands=(a, b)
    )
    assert result.passed and result.max_error_over_tolerance > 0.9
    assert "%" not in repr(result) and "× tolerance" not in result._repr_html_()


def test_the_histogram_s_bars(arrays):
    passing, failing = (10 ** patch.get_data().values[::2] for patch in kl.compare(*arrays).plot().patches)
    assert passing[passing > 0.5].sum() == pytest.approx(arrays[0].size)
    assert failing[failing > 0.5].sum() == pytest.approx(1)


@pytest.mark.parametrize("shape", [(3_000_000,), (1500, 2000), (3, 1_000_000), (30, 100, 1000)])
def test_the_map_keeps_a_single_bad_element(shape):
    ref = np.linspace(1, 2, 3_000_000, dtype="f4").reshape(shape)
    out = ref.copy()
    out.flat[1_234_567] *= 1.001
    result, index = kl.compare(out, ref), np.unravel_index(1_234_567, shape)
    image = result.plot("map").images[0]
    assert (image.get_array() > 0).sum() == 1
    assert image.axes.lines[0].get_xdata()[0] == pytest.approx(index[-1], abs=shape[-1] / 50)
    cells = result.error_map(x=0)
    start = cells.max().idxmax()
    assert (
        cells.max(axis=None) == result.max_error_over_tolerance
        and 0 <= index[0] - start < result._outcome.found.cell_lengths[0]
    )


def test_bad_arguments(arrays):
    result = kl.compare(*arrays)
    for call in (
        lambda: result.plot("pie"),
        lambda: result.plot("map", x=4),
        lambda: result.error_map(1, -3),
        lambda: result.histogram("map"),
    ):
        with pytest.raises(kl.InputError):
            call()


def test_the_controls(arrays):
    out, ref = arrays
    view = kl.compare(out, ref).explore()
    before = view.histogram.value
    view.controls["rtol"].value, view.controls["atol"].value = 1e-4, 1e-5
    assert f"{(abs(out - ref) > 1e-5 + 1e-4 * abs(ref)).sum():,} of 153,600" in view.count.value
    assert view.histogram.value != before
    for kind in KINDS[1:]:
        before, view.controls["kind"].value = view.histogram.value, kind
        assert view.histogram.value != before
    before, view.controls["x"].value = view.map.value, 2
    assert view.map.value != before and view.controls["y"].value == 3
    assert not view.error.value


def test_the_map_follows_the_tolerance_or_says_that_it_cannot(arrays):
    view = kl.compare(*arrays, atol=0.5).explore()
    for atol, failing_cells in [(2, 0), (0.5, 1)]:
        view.controls["atol"].value = atol
        assert (view.map.chart.image.get_array() > 0).sum() == failing_cells
    large = kl.compare(*(np.tile(each, (2, 1, 1, 1)) for each in arrays)).explore()
    assert "verdict's tolerance" in large.map.chart.image.axes.get_title("left")


def test_an_estimated_count_says_so():
    ref = np.random.default_rng(0).standard_normal(1 << 19)
    view = kl.compare(ref.astype("f2"), ref).explore()
    view.controls["rtol"].value, view.controls["atol"].value = 1e-4, 1e-5
    assert "approximate" in view.count.value


def test_one_view_shows_any_comparison_in_turn(tmp_path):
    view = ErrorView()
    for out, ref in [
        (1.0, 1.0),
        ([1, 2, 3], [1, 2, 5]),
        (np.full((3, 4), np.nan), np.ones((3, 4))),
        (np.zeros((2, 1, 5), bool), np.zeros((2, 1, 5), bool)),
        ([1e308, 1e-320, 1j], [-1e307, 0, 0]),
    ]:
        result = kl.compare(out, ref)
        view.show(result)
        for kind in KINDS:
            view.controls["kind"].value = kind
            assert not view.error.value
        assert result.summary in view.verdict.value
    assert result.to_html(tmp_path / "page.html").read_text("utf-8").count("<img") == 2


@pytest.mark.parametrize("kind", KINDS)
def test_every_histogram_shows_the_failures(arrays, kind):
    failing = 10 ** kl.compare(*arrays).plot(kind).patches[1].get_data().values[::2]
    assert failing[failing > 0.5].sum() == pytest.approx(1)


def test_pictures_of_a_pattern_do_not_look_like_a_pass(arrays):
    result = kl.compare((arrays[1] * 1.00002).astype("f4"), arrays[1])
    assert all("FAIL" in result.plot(kind).get_title("left") for kind in (*KINDS, "map"))
    view = result.explore()
    assert view.children[0] is view.verdict and "FAIL" in view.verdict.value


def test_a_tolerance_read_off_the_sliders_gives_the_same_count(arrays):
    view = kl.compare(*arrays, rtol=3.21e-4).explore()
    rtol = view.controls["rtol"]
    assert rtol.box.value == "3.21e-4" and "rtol = 3.21e-4 and atol = 0," in view.count.value
    view.controls["kind"].value = "tolerance"
    before, rtol.box.value = view.histogram.value, "0.0002"
    mismatches = kl.compare(*arrays, rtol=2e-4).mismatches
    assert (
        f"rtol = 2e-4 and atol = 0, {mismatches:,} of" in view.count.value and view.histogram.value != before
    )
    failing = 10 ** view.histogram.chart.failing.get_data().values[::2]
    assert failing[failing > 0.5].sum() == pytest.approx(mismatches)


def test_bounds_on_failures_hold():
    rng = np.random.default_rng(0)
    ref = rng.standard_normal(300_000) * 10 ** rng.uniform(-3, 3, 300_000) * (rng.random(300_000) > 0.01)
    out = ref + rng.standard_normal(ref.size) * 10 ** rng.uniform(-25, 0, ref.size)
    result, errors = kl.compare(out, ref, atol=1), np.abs(out - ref)
    for rtol, atol in 10 ** rng.uniform(-20, 3, (60, 2)) * (rng.random((60, 2)) > 0.2):
        found = result.failures(rtol, atol)
        assert found.least <= (errors > atol + rtol * np.abs(ref)).sum() <= found.most
        assert found.least <= found.count <= found.most and (found.count or found.exact)
