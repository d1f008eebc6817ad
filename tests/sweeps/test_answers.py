"""The analyses on any kernel's sweep. Those that GEMMs share are tested against oracles in tests/gemm."""

import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kernlab as kl
from tests.core.test_results import check_views
from tests.sweeps import samples


def sweep_of(**times):
    sizes = 8 << np.arange(len(next(iter(times.values()))))
    return kl.Sweep(pd.DataFrame({"n": sizes} | {f"{name}_ms": each for name, each in times.items()}))


def headline(result):
    return repr(result).splitlines()[0]


def test_diff_names_what_slowed_and_not_the_winner_that_replaced_it():
    change = sweep_of(mine=[3, 3], vendor=[2, 2]).diff(sweep_of(mine=[1, 1], vendor=[2, 2]))
    assert headline(change).startswith(
        "SLOWER: mine got slower on 2 problems, taking up to 3.00× as long. The winner changed"
    )
    assert list(change.algorithms.verdict) == ["slower", "within noise"] and change.frame.winner_changed.all()


def test_diff_says_when_an_algorithm_broke_or_problems_are_missing():
    before = sweep_of(mine=[2, 2, 2], vendor=[1, 1, 1])
    assert headline(sweep_of(mine=[2, 2, math.nan], vendor=[1, 1, 1]).diff(before)).startswith(
        "BROKEN: mine broke on 1 problem"
    )
    assert headline(before.query("n == 8").diff(before)).startswith(
        "INCOMPLETE: This sweep lacks 2 of the baseline's 3"
    )
    assert headline(before.query("algorithm == 'vendor'").diff(before)).startswith(
        "INCOMPLETE: mine went missing"
    )
    assert headline(before.diff(before)).startswith("WITHIN NOISE")


@pytest.mark.parametrize("by", ["problem", "algorithm"])
def test_a_filtered_diff_sums_up_only_what_is_left(by):
    change = sweep_of(mine=[9, 2], vendor=[1, 1]).diff(sweep_of(mine=[2, 2], vendor=[1, 1]), by=by)
    assert [headline(change.query(f"n == {n}")).partition(":")[0] for n in (8, 16)] == [
        "SLOWER",
        "WITHIN NOISE",
    ]


def test_diff_of_rates_and_of_unrelated_sweeps():
    rates = kl.read_sweep(samples.PERF_REPORT)
    assert list(rates.diff(samples.PERF_REPORT.replace("201.0", "402.0")).frame.speedup) == [0.5, 1]
    with pytest.raises(kl.InputError, match="share no problem column"):
        rates.diff(samples.TABLE)


def test_a_filtered_cover_is_chosen_for_the_filter():
    cover = sweep_of(small=[1, 9, 9], large=[2, 1, 1]).cover(1)
    assert (cover.algorithms, cover.query("n == 8").algorithms) == (["large"], ["small"])
    assert not cover.query("slowdown > 1").optimal
    explorer = cover.explore()
    explorer.controls["n"].value = "8"
    assert "matches the best" in explorer.views[1].value


@pytest.mark.filterwarnings("ignore::pandas.errors.ChainedAssignmentError")
def test_a_changed_frame_never_gives_two_answers():
    sweep = sweep_of(a=[1.0])
    sweep.best()
    frame = sweep.frame
    frame["time_ms"] *= 1000
    frame.loc[0, "time_ms"] *= 2
    assert sweep.best().time_ms[0] == sweep.frame.time_ms[0] == 1
    assert kl.Sweep(frame).best().time_ms[0] == 2000


def test_a_table_replaces_only_an_earlier_one_of_its_kind(tmp_path):
    (data := tmp_path / "in.csv").write_text(samples.TABLE)
    sweep = kl.read_sweep(data)
    export = sweep.to_csv(sweep.to_csv(tmp_path / "out.csv"))
    assert str(tmp_path) not in export.read_text()
    for write, path in [(sweep.to_csv, data), (sweep.save, data), (sweep.cover(1).to_csv, export)]:
        with pytest.raises(kl.InputError, match="left alone"):
            write(path)
    assert data.read_text() == samples.TABLE


@pytest.mark.parametrize(
    "text", [samples.TABLE, samples.PERF_REPORT, samples.AUTOKERNEL, "name,ms\nx,1\ny,2\n"]
)
def test_every_view_draws(text, tmp_path):
    sweep = kl.read_sweep(text)
    check_views(sweep, tmp_path / "page.html")
    explorer = sweep.explore()
    for _, view in explorer.controls["view"].options:
        explorer.controls["view"].value = view
        assert not explorer.error.value


@pytest.fixture(scope="module")
def grid():
    table = pd.DataFrame(
        {"rows": [1, 1, 2, 2], "cols": [100, 400, 100, 400], "a_ms": 1.0, "b_ms": [2, 2, 2, "wrong"]}
    )
    return kl.read_sweep(
        table, device="T4", bytes=lambda rows, cols: 1e6 * rows * cols, flops=lambda cols: 1e9 * cols / 100
    )


def line(ax, name):
    return next(each for each in ax.lines if each.get_label() == name).get_xydata()


def test_any_column_can_be_the_x_axis_with_a_line_for_each_value_of_the_others(grid):
    ax = grid.plot(x="cols", y="gb_s", ax=Figure().add_subplot())
    np.testing.assert_allclose(line(ax, "a"), [[100, 100], [400, 400], [np.nan] * 2, [100, 200], [400, 800]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("cols", "GB/s")
    with pytest.raises(kl.InputError, match="x='depth'"):
        grid.plot(x="depth")


def test_the_roofline_comes_from_flops_and_bytes(grid):
    ax = grid.plot("roofline", ax=Figure().add_subplot())
    assert line(ax, "a")[0] == pytest.approx([10, 1])
    assert line(ax, "roof")[1] == pytest.approx([130e3 / 320, 130])


def test_a_ranking_shows_what_failed(grid):
    ax = grid.plot(problem={"rows": 2, "cols": 400}, ax=Figure().add_subplot())
    assert {"incorrect", "a", "b"} <= {text.get_text() for text in ax.texts}


def test_every_column_of_a_heat_map_has_its_label():
    ax = sweep_of(a=[1] * 30, b=[2] * 30).plot("heatmap", ax=Figure().add_subplot())
    assert (
        len({text.get_text() for text in ax.get_xticklabels()})
        == ax.collections[-1].get_array().shape[1]
        == 30
    )


def test_a_search_with_no_match_shows_nothing(grid):
    explorer = grid.explore()
    explorer.controls["search"].value = "zzz"
    assert not explorer.table.value and not explorer.controls["algorithms"].options
    assert "No algorithm" in explorer.figure.chart.texts[0].get_text()


def test_a_fast_algorithm_that_is_wrong_elsewhere_is_never_shown_without_saying_so():
    table = {"n": [1, 1, 2, 2, 4, 4], "impl": list("ababab"), "ms": [1, 2] * 3, "correct": [1, 1, 0, 1, 0, 0]}
    sweep = kl.read_sweep(pd.DataFrame(table))
    widget = sweep.explore()
    for shown in (repr(sweep), repr(sweep.cover(2)), widget.table.value):
        assert "a on 2 problems" in shown and "b on 1 problem" in shown
    assert "No valid time for 1 problem" in widget.table.value
    assert "2 problems cannot tell: the baseline gave a wrong result" in repr(sweep.regret("a"))
    _, crosses, dashes = sweep.plot("heatmap", algorithms=["a", "b"], ax=Figure().add_subplot()).lines
    assert (crosses.get_xydata().tolist(), len(dashes.get_xydata())) == ([[1.5, 0]], 0)

    assert "Wrong" not in repr(sweep.cover(2).query("n == 1"))
    widget.controls["n"].value = "1"
    assert "Wrong" not in widget.table.value
    widget.controls["n"].value = "4"
    assert "a on 1 problem and b on 1 problem" in widget.table.value and not widget.error.value


def test_a_long_label_keeps_every_value_of_its_problem():
    devices = ["NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB"]
    values = [devices, ["fp16", "bf16"], [64, 128], [512, 8192], ["a", "b"]]
    rows = pd.MultiIndex.from_product(values, names=["gpu", "dtype", "head_dim", "seqlen", "impl"])
    sweep = kl.read_sweep(rows.to_frame(index=False).assign(ms=1.0))
    heat, bars = (
        sweep.plot("heatmap", ax=Figure().add_subplot()),
        sweep.cover(1).plot(ax=Figure().add_subplot()),
    )
    for axis in (heat.xaxis, bars.yaxis):
        labels = [each.get_text() for each in axis.get_ticklabels()]
        assert axis.get_label_text() == "device, dtype, head_dim, seqlen" and len(set(labels)) == 16
        assert any("H100" in each and each.endswith(" bf16 128 8192") for each in labels)
