import contextlib
import io
import json
import random

import pandas as pd
import pytest

import kernlab as kl
from kernlab.core.formats import domains_of
from kernlab.core.inputs import Input
from tests.gemm import samples as gemm_samples
from tests.gemm.test_damage import SAVED, SPREADSHEET, mutate
from tests.gemm.test_readers import values
from tests.strange_json import with_a_strange_value
from tests.sweeps import samples


def read(text, **arguments):
    return kl.read_sweep(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **arguments)


@pytest.mark.parametrize("tool", samples.ALL)
def test_each_format_is_told_by_content_and_survives_a_save_and_an_export(tool, tmp_path):
    sweep = read(samples.ALL[tool])
    assert set(sweep.frame.tool) == {tool} and domains_of(Input.from_text(samples.ALL[tool])) == ["sweep"]
    again = kl.read_sweep(sweep.save(tmp_path / "sweep.kernlab"))
    pd.testing.assert_frame_equal(again.frame, sweep.frame)
    assert repr(again) == repr(sweep)
    for copy in (kl.read_sweep(sweep.to_csv(tmp_path / "sweep.csv")), kl.Sweep(sweep.frame)):
        pd.testing.assert_frame_equal(copy.best(), sweep.best())


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("tool", samples.ALL)
def test_any_way_of_saving_gives_the_same_result(tool, how):
    pd.testing.assert_frame_equal(read(SAVED[how](samples.ALL[tool])).best(), read(samples.ALL[tool]).best())


@pytest.mark.parametrize("how", ["semicolons", "tabs", "quoted"])
@pytest.mark.parametrize("text", [samples.TABLE, samples.PERF_REPORT])
def test_a_trip_through_a_spreadsheet_gives_the_same_result(text, how):
    saved = SPREADSHEET[how](f"Softmax, time in ms\n{text}Total,,3\n")
    pd.testing.assert_frame_equal(read(saved).best(), read(text).best())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tool", samples.ALL)
def test_any_damage_gives_a_result_or_an_input_error(tool):
    rng, outcomes = random.Random(tool), set()
    for _ in range(25):
        try:
            sweep = read(mutate(samples.ALL[tool], rng))
        except kl.InputError:
            outcomes.add("refused")
        else:
            outcomes.add(all(each._repr_html_() for each in (sweep, sweep.cover(2), sweep.diff(sweep))))
    assert outcomes == {"refused", True}


def test_nvbench_takes_the_cold_gpu_time_and_keeps_skipped_states():
    sweep = read(samples.nvbench())
    assert values(sweep.best(), "device", "Elements", "algorithm", "candidates") == [
        ("NVIDIA L4", size, "copy BlockSize=64", 4) for size in (200, 1000)
    ]
    assert sweep.best()[["time_ms", "gb_s"]].iloc[0].tolist() == pytest.approx([0.2, 0.008])
    assert values(sweep.query("BlockSize == 2048").frame[:1], "status", "reason") == [
        ("unsupported", "Too large.")
    ]
    assert read(samples.nvbench(), time="batch_ms").best().time_ms[0] == pytest.approx(0.1)
    assert len(read(samples.nvbench(), problem=["benchmark", "Elements", "BlockSize"]).best()) == 12


@pytest.mark.parametrize("old", [False, True])
def test_google_benchmarks_statistics_are_not_repetitions(old):
    sweep = read(samples.google_benchmark(old=old))
    assert len(sweep.frame) == 12
    assert values(sweep.best(), "arg0", "rows", "algorithm", "time_ms", "runner_up") == [
        (512, 4, "BM_mean", 1.024, "BM_scan/fast"),
        (4096, 4, "BM_mean", 8.192, "BM_scan/fast"),
    ]


def test_google_benchmark_with_only_statistics_or_an_error():
    report = json.loads(samples.google_benchmark(sizes=[1000]))
    report["benchmarks"] = [row for row in report["benchmarks"] if row["run_type"] == "aggregate"]
    report["benchmarks"].append({"name": "BM_bad/1000/rows:4", "error_occurred": True, "error_message": "no"})
    frame = read(json.dumps(report)).frame
    assert values(frame, "status", "time_ms") == [("failed", None), ("ok", 2), ("ok", 4)]


def test_a_folder_of_triton_caches(tmp_path):
    for folder, (name, size) in enumerate([("softmax", 1024), ("softmax", 256), ("norm", 256)]):
        (tmp_path / str(folder)).mkdir()
        (tmp_path / str(folder) / f"{name}.autotune.json").write_text(samples.triton_cache(size))
    sweep = kl.read_sweep(tmp_path, problem="cols")
    assert values(sweep.best(), "function", "cols", "dtype", "time_ms") == [
        ("norm", 256, "float16", 2),
        ("softmax", 256, "float16", 2),
        ("softmax", 1024, "float16", 8),
    ]
    assert set(sweep.best().algorithm) == {"BLOCK=128 num_stages=3 num_warps=4"}
    assert (sweep.frame.status == "unsupported").sum() == 3


def test_autokernels_failed_rows_never_win_and_a_row_with_only_a_rate_competes():
    sweep = read(samples.AUTOKERNEL)
    assert list(sweep.frame.status) == ["ok", "ok", "incorrect", "failed", "ok"]
    assert values(sweep.best()[:1], "algorithm", "margin") == [("experiment 1: larger tiles, more stages", 1)]


def test_rates_alone_rank_and_bytes_turn_them_into_times():
    best = read(samples.PERF_REPORT).best()
    assert values(best, "N", "algorithm", "time_ms", "gb_s") == [
        (256, "Torch", None, 201),
        (1024, "Triton", None, 500.5),
    ]
    assert best.margin[0] == pytest.approx(1)
    assert read(samples.PERF_REPORT, bytes=lambda N: 201e6).best().time_ms[0] == pytest.approx(1)
    with pytest.raises(kl.InputError, match=r"asks for rows.*\['N'\]"):
        read(samples.PERF_REPORT, bytes=lambda rows: 1)


def test_each_reader_names_the_other_for_its_files():
    with pytest.raises(kl.InputError, match=r"kl\.read_gemm"):
        read(gemm_samples.CUTLASS)
    with pytest.raises(kl.InputError, match=r"kl\.read_sweep"):
        kl.read_gemm(samples.nvbench())
    assert read(gemm_samples.TABLE).problem_columns == ["m", "n", "k", "dtype"]


def test_google_benchmarks_types_and_threads_are_problems():
    times = {"a<float, 4>/threads:1": 1, "b<float>/threads:1": 2, "a<double, 4>/threads:1": 4}
    times |= {"b<double>/threads:1": 3, "b<float>/threads:2": 9}
    runs = [
        {"name": name, "real_time": t, "cpu_time": t, "threads": int(name[-1])} for name, t in times.items()
    ]
    best = kl.read_sweep(json.dumps({"benchmarks": runs}, indent=1)).best()
    assert best[["concurrency", "dtype", "algorithm"]].to_numpy().tolist() == [
        [1, "double", "b"],
        [1, "float", "a<4>"],
        [2, "float", "b"],
    ]


@pytest.mark.parametrize(
    ("sep", "mark", "encoding"), [(",", ".", "ascii"), (";", ",", "ascii"), ("\t", ",", "utf-8-sig")]
)
@pytest.mark.parametrize(("n", "time"), [("7", "0.5"), ("7", "OOM"), ("7.5", "0.5"), ("5000000000", "0.5")])
def test_a_large_tables_last_row_need_not_be_like_its_first(sep, mark, encoding, n, time, tmp_path):
    name = "x" * 300  # Few rows then make a large file.
    rows = [("size", "impl", "ms"), *((str(at), name, f"{at}.25") for at in range(1000)), (n, "y", time)]
    path = tmp_path / "large.csv"
    path.write_text("".join(sep.join(row).replace(".", mark) + "\n" for row in rows), encoding)
    frame = kl.read_sweep(path).frame
    assert list(frame["size"]) == [*range(1000), float(n)]
    assert list(frame.time_ms.dropna()) == [float(row[2]) for row in rows[1:] if row[2] != "OOM"]


@pytest.mark.parametrize("tool", ["nvbench", "google-benchmark", "triton-autotune"])
def test_json_among_other_output(tool):
    assert read(f"Running\n{samples.ALL[tool]}\nDone.\n").best().equals(read(samples.ALL[tool]).best())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tool", ["nvbench", "google-benchmark", "triton-autotune"])
def test_a_json_value_of_any_type_gives_a_result_or_an_input_error(tool):
    rng = random.Random(tool)
    for _ in range(20):
        with contextlib.suppress(kl.InputError):
            assert read(with_a_strange_value(samples.ALL[tool], rng))._repr_html_()


def test_a_name_that_is_no_unicode_and_a_rate_that_is_nearly_zero():
    assert len(read(samples.triton_cache().replace("1024", '"\\ud800"')).best()) == 1
    assert read("n,impl,tflops\n1,a,1e-320\n1,b,2\n").best()["candidates"][0] == 1
