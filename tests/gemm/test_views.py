import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import kernlab as kl
from kernlab.sweeps.names import short_names
from kernlab.sweeps.plots import CHARTS


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def sweep():
    sizes = np.repeat([1000, 2000, 4000], 3)
    rates = np.array([20, 10, 5, 20, 40, 10, 20, 40, np.nan])
    table = {
        "m": sizes,
        "n": sizes,
        "k": sizes,
        "algorithm": ["small", "large", "stock"] * 3,
        "tflops": rates,
    }
    table |= {"is_default": [False, False, True] * 3, "layout": ["NN"] * 6 + ["TN"] * 3}
    return kl.read_gemm(pd.DataFrame(table), device="T4", dtype="fp16")


def line(ax, name):
    (found,) = (each for each in ax.lines if each.get_label() == name)
    return found.get_xydata()


def texts(ax):
    return [text.get_text() for text in ax.texts or ax.get_legend().get_texts()]


def test_throughput(sweep, ax):
    assert sweep.plot("throughput", ax=ax) is ax
    np.testing.assert_allclose(line(ax, "large"), [[1000, 10], [2000, 40], [4000, 40]])
    assert ax.get_xlabel() == "m = n = k"
    assert "stock (baseline)" in texts(ax)


def test_heatmap_is_scaled_to_each_problems_best(sweep, ax):
    sweep.plot("heatmap", algorithms=["small", "large"], ax=ax)
    shares = ax.collections[-1].get_array().filled(np.nan)
    np.testing.assert_allclose(shares, [[0.25, 0.25, np.nan], [1, 0.5, 0.5], [0.5, 1, 1]])
    assert ax.lines[-1].get_xydata().tolist() == [[2.5, 0]]  # The dash where there is no result.


def test_profile_counts_an_unsupported_problem_as_never_reached(sweep, ax):
    sweep.plot("profile", ax=ax)
    assert line(ax, "large")[0] == pytest.approx([1, 2 / 3])
    assert line(ax, "stock")[-1, 1] == pytest.approx(2 / 3)


def test_roofline(sweep, ax):
    sweep.plot("roofline", ax=ax)
    assert line(ax, "roof")[1] == pytest.approx([65e3 / 320, 65])
    assert line(ax, "small")[0] == pytest.approx([1000 / 3, 20])


def test_ranking_with_its_spread(ax):
    table = {"m": 8, "n": 8, "k": 8, "algorithm": ["slow", "fast"], "samples_ms": [[2, 4, 5], [1, 1, 1]]}
    kl.GemmSweep(pd.DataFrame(table)).plot(problem=(8, 8, 8), ax=ax)
    assert texts(ax)[-2:] == ["fast", "slow"]
    np.testing.assert_allclose(ax.collections[1].get_segments()[1], [[0.2, 1], [0.5, 1]])


@pytest.mark.parametrize("wrong", [{"kind": "pie"}, {"algorithms": ["none"]}, {"problem": (1, 2, 3)}])
def test_a_wrong_argument_is_named(sweep, wrong):
    with pytest.raises(kl.InputError, match=r"pie|none|1, 2, 3"):
        sweep.plot(**wrong)


def test_an_answer_plots_a_bar_for_each_problem(sweep, ax):
    sweep.regret("small").plot(ax=ax)
    assert [bar.get_x() + bar.get_width() for bar in ax.patches] == [2, 2, 1]


def test_every_control_changes_the_picture(sweep):
    explorer = sweep.explore()
    steps = [
        ("algorithms", ("small",)),
        ("baseline", "large"),
        *(("view", view) for view in list(CHARTS)[1:]),
    ]
    pictures = {bytes(explorer.figure.value)}
    for name, value in [*steps, ("problem", 0), ("layout", "TN")]:
        explorer.controls[name].value = value
        assert not explorer.error.value
        pictures.add(bytes(explorer.figure.value))
    assert len(pictures) == len(steps) + 3
    assert explorer.controls["algorithms"].value == ("small",)
    assert explorer.controls["problem"].label == "4000×4000×4000"


def test_an_answers_widget_filters_its_report(sweep):
    explorer = sweep.regret("small").explore()
    explorer.controls["layout"].value = "TN"
    assert "On 1 problem" in explorer.views[1].value


def test_thousands_of_long_names_stay_legible_and_reachable():
    names = [f"{'Cijk_Alik_Bljk_' * 5}MT{at}x64_{'WSGRB0_' * 11}" for at in range(3000)]
    times = np.random.default_rng(0).lognormal(size=9000)
    table = {"m": np.repeat([64, 128, 256], 3000), "n": 64, "k": 64, "algorithm": names * 3, "time_ms": times}
    sweep = kl.read_gemm(pd.DataFrame(table), dtype="fp16")
    assert len(sweep._repr_html_()) < 30_000
    explorer = sweep.explore()
    for view in CHARTS:
        explorer.controls["view"].value = view
        figure = explorer.figure.chart.ax.figure
        labels = [text for text in explorer.figure.chart.ax.findobj(Text) if "MT" in text.get_text()]
        assert 3 <= len({text.get_text() for text in labels}) == len(labels) <= 16
        assert all(
            figure.bbox.contains(*corner) for text in labels for corner in text.get_window_extent().corners()
        )
    explorer.controls["search"].value = "mt2999x"
    assert [name for _, name in explorer.controls["algorithms"].options] == [names[2999]]


def test_a_ranking_takes_a_kernels_name_and_an_array_for_the_shape(ax):
    table = {"m": 8, "n": 8, "k": 8, "algorithm": [7, 7, 9], "stages": [2, 3, 2], "time_ms": [3, 2, 1]}
    kl.GemmSweep(pd.DataFrame(table)).plot(algorithms=[7], problem=np.array([8, 8, 8]), ax=ax)
    assert texts(ax)[-2:] == ["9 stages=2", "7 stages=3"]


def test_short_names_stay_apart():
    names = ["x" * 50 + middle + "y" * 50 for middle in "ab"]
    assert len(set(short_names(names, 20))) == 2
    assert max(map(len, short_names(names, 20))) <= 20


def test_no_label_runs_off_a_widgets_figure():
    names = [
        "ampere_fp16_s16816gemm_fp16_256x128_ldg8_f2f_stages_64x3_tn",
        "MT256x128x64_MI32x32x8x1_SN_GRVW8_WGM8",
    ]
    rows = [
        {"sequence_length": length, "head_dimension": width, "algorithm": name, "time_ms": 0.00123 * 300**at}
        for length in (131072, 262144)
        for width in (64, 128)
        for at, name in enumerate(names)
    ]
    sweep = kl.read_sweep(pd.DataFrame(rows))
    explorer, cover = sweep.explore(), sweep.cover(1).explore()
    explorer.controls["baseline"].value = names[0]
    shown = [cover.figures[0].chart]
    for _, view in explorer.controls["view"].options:
        explorer.controls["view"].value = view
        shown.append(explorer.figure.chart.ax)
    for ax in shown:
        box, whole = ax.get_tightbbox(), ax.figure.bbox
        assert whole.x0 <= box.x0 and box.x1 <= whole.x1, ax.get_title("left")
