"""A sweep of estimated times says so wherever it concludes something."""

import pandas as pd
import pytest

import kernlab as kl

TABLE = "n,impl,{}\n8,a,1.5\n8,b,2.5\n16,a,8.5\n16,b,4.5\n"
LABEL = "by estimated times"


def headline(result):
    return repr(result).splitlines()[0]


@pytest.mark.parametrize("column", ["estimated_ms", "Predicted time (us)", "est_ms"])
def test_every_conclusion_and_axis_is_labelled(column):
    sweep, measured = (kl.read_sweep(TABLE.format(name)) for name in (column, "time_ms"))
    for result in (sweep, sweep.cover(1), sweep.regret("a"), sweep.diff(measured), measured.diff(sweep)):
        assert LABEL in headline(result)
    assert sweep.plot("throughput").get_ylabel() == "estimated ms"


@pytest.mark.parametrize("column", ["time_ms", "best_time_ms"])
def test_measured_times_are_not_labelled(column):
    sweep = kl.read_sweep(TABLE.format(column))
    assert "estimate" not in repr(sweep) + repr(sweep.cover(1))


def test_the_label_survives_a_query_a_save_and_an_export(tmp_path):
    sweep = kl.read_sweep(TABLE.format("estimated_ms"))
    sources = [sweep.frame, sweep.save(tmp_path / "a.kernlab"), sweep.to_csv(tmp_path / "a.csv")]
    for result in (sweep.query("n == 8"), *map(kl.read_sweep, sources)):
        assert LABEL in headline(result)


def test_estimates_among_measurements_are_marked_by_row():
    frame = kl.read_sweep([TABLE.format("estimated_ms"), "n,impl,time_ms\n8,c,1.25\n"]).frame
    assert set(frame.loc[frame["estimated"].isin([True]), "algorithm"]) == {"a", "b"}


def test_a_gemm_sweep_is_labelled_too():
    table = pd.DataFrame({"m": 64, "n": 64, "k": 64, "algorithm": ["a", "b"], "estimated_ms": [1.5, 2.5]})
    assert LABEL in headline(kl.read_gemm(table))
