import contextlib
import gzip
import io
import json
import random
import sys
from pathlib import Path

import pytest

import kernlab as kl
from tests.profiles import writers
from tests.profiles.writers import HOST, LAUNCHES, USER, WRITERS, Ran, as_bytes, event, kineto
from tests.strange_json import with_a_strange_value

TIMES_MS = [ran.ns / 1e6 for ran in LAUNCHES]
each_format = pytest.mark.parametrize("writer", WRITERS)


@each_format
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_gives_the_same_kernels(tmp_path, writer, pack):
    path = tmp_path / "any name?#"
    path.write_bytes(pack(as_bytes(writer)))
    profile = kl.read_profile(path)
    assert list(profile.frame["label"]) == ["ns::scale<4>", "reduce"]
    assert list(profile.frame["launches"]) == [2, 1]
    assert list(profile.frame["total_ms"]) == pytest.approx([2.53456, 0.04567], rel=1e-12)
    assert list(tmp_path.iterdir()) == [path]
    if writer is writers.nsys_summary:
        assert profile.launches.empty
        return
    assert list(profile.launches["time_ms"]) == pytest.approx(TIMES_MS, rel=1e-12)
    assert list(profile.launches["grid"]) == [ran.grid for ran in LAUNCHES]
    assert profile.frame["occupancy"][0] == 0.5
    assert list(profile.findings[["code", "name"]].iloc[0]) == ["PRF001", LAUNCHES[1].name]


@each_format
def test_nothing_private_is_kept(writer):
    profile = kl.read_profile(io.BytesIO(as_bytes(writer)))
    tables = (profile.frame, profile.launches, profile.metrics)
    shown = profile._report(full=True).html() + "".join(table.to_csv() for table in tables)
    assert HOST not in shown and USER not in shown


@each_format
def test_a_damaged_file_gives_a_result_or_an_input_error(writer):
    chance, data = random.Random(1), as_bytes(writer)
    for _ in range(12):
        at = chance.randrange(len(data))
        damage = chance.choice([b"", b'"', b"\n", b"-", b"9" * 30, chance.randbytes(4)])
        damaged = data[:at] + damage + data[at + chance.choice([1, 9, len(data)]) :]
        try:
            assert repr(kl.read_profile(io.BytesIO(damaged)))
        except kl.InputError as error:
            assert error.cause


@pytest.mark.parametrize("writer", [writers.ncu_details, writers.ncu_raw, writers.ncu_text])
@pytest.mark.parametrize("locale", ["en_US", "de_DE", "fr_FR", "de_CH"])
def test_locales(writer, locale):
    assert kl.read_profile(writer(locale=locale)).metrics.equals(kl.read_profile(writer()).metrics)


def one_time(unit, *values):
    rows = (f'"{at}","k","gpu__time_duration.sum","{unit}","{value}"\n' for at, value in enumerate(values))
    return '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n' + "".join(rows)


@pytest.mark.parametrize(
    ("unit", "value", "ms"),
    [
        ("nsecond", "4,096", 0.004096),
        ("ns", "4.096", 0.004096),
        ("ns", "12,34,567", 1.234567),
        ("second", "1,50", 1500),
    ],
)
def test_a_lone_number(unit, value, ms):
    assert kl.read_profile(one_time(unit, value)).frame["total_ms"].item() == ms


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one_time("us", "4,096"), "decimal mark or groups thousands"),
        (one_time("us", "4,50", "4.50"), "mixes decimal points"),
        (one_time("cycle", "4"), "no unit of time"),
        (one_time("us", "fast"), "not a number"),
        (one_time("us", "963.20")[:-5], "cut off"),
        (writers.nsys_trace()[:-70], "cut off"),
        (writers.ncu_text().rpartition("108")[0] + "1", "cut off"),
        (kineto()[:-30], "cut off"),
        (kineto().replace('"dur": 45.67', '"dur": []'), "damaged kernel"),
        (kineto([]), "no GPU kernel"),
        (writers.nsys_summary().replace(" (ns)", ""), "with no unit"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("NVIDIA Tegra Profiler Report 2026\n", "nsys export"),
        ("==PROF== Connected\n==ERROR== ERR_NVGPUCTRPERM\n", "permission"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_doubt_is_named(text, cause):
    with pytest.raises(kl.InputError, match=cause):
        kl.read_profile(text)


def test_metrics_are_in_base_units():
    metrics = kl.read_profile(writers.ncu_details()).metrics.query("launch == 1")
    values = {(row.metric, row.unit): row.value for row in metrics.itertuples()}
    assert values["Duration", "ns"] == 45_670
    assert (values["Memory Throughput", "%"], values["Memory Throughput", "byte/s"]) == (91.5, 1400.25e9)


def test_a_failed_launch_has_no_time():
    profile = kl.read_profile(one_time("us", "(!) nan", "10.00"))
    assert list(profile.launches["failed"]) == [True, False]
    assert list(profile.frame[["launches", "total_ms", "mean_ms"]].iloc[0]) == [2, 0.01, 0.01]
    assert repr(profile).startswith("FAILED: 1 launch failed")


def test_runs_in_one_file_keep_their_launches():
    assert len(kl.read_profile(writers.ncu_details() * 2).launches) == 6


def test_rounded_shared_memory_gives_an_occupancy_only_if_both_ends_agree():
    # An A100 fits four blocks up to 40,960 bytes, and 0.041 MB may be more or less than that.
    launches = [Ran("edge", 2, registers=32, shared=40_960), Ran("clear", 1, registers=32, shared=36_000)]
    assert list(kl.read_profile(writers.nsys_trace(launches)).frame["occupancy"].fillna(-1)) == [-1, 0.5]


def test_names_that_the_console_cut_stay_apart():
    table = """
 Time (%)  Total Time (ns)  Instances     Name
 --------  ---------------  ---------  ----------
     75.0        3,000,000      1,000  void k<a,…
     25.0        1,000,000          2  void k<a,…
"""
    assert list(kl.read_profile(table).frame["mean_ms"]) == [0.003, 0.5]


@pytest.mark.parametrize("writer", [writers.nsys_trace, writers.nsys_sqlite, kineto])
def test_time_outside_kernels(writer):
    row = kl.read_profile(io.BytesIO(as_bytes(writer))).timeline.iloc[0]
    hidden = TIMES_MS[0] - 1  # The copy begins while the first kernel runs.
    assert [row.span_ms, row.kernel_ms, row.transfer_ms] == pytest.approx([4.3, sum(TIMES_MS), 0.5 - hidden])


def test_overlapping_streams_against_counting_each_microsecond():
    chance = random.Random(0)
    spans = [(chance.randrange(2000), chance.randrange(1, 60)) for _ in range(50)]
    profile = kl.read_profile(kineto([], [event("kernel", "k", *span) for span in spans]))
    busy = {moment for start, length in spans for moment in range(start, start + length)}
    assert profile.timeline["kernel_ms"].item() == pytest.approx(len(busy) / 1000)


def test_operators_by_id_or_else_by_time():
    events = [
        event("cpu_op", "outer", 0, 100, External_id=1),
        event("cpu_op", "aten::mm", 10, 20, External_id=2, Input_Dims=[[2, 3], [3, 4]]),
        event("cpu_op", "aten::empty", 200, 5, External_id=7),
        event("cuda_runtime", "launch", 15, 1, External_id=7, correlation=7),
        event("cuda_runtime", "launch", 50, 1, correlation=8),
        event("kernel", "by id", 300, 1, External_id=2, correlation=99),
        event("kernel", "id repeats the correlation", 301, 1, External_id=7, correlation=7),
        event("kernel", "after the inner one", 302, 1, correlation=8),
        event("kernel", "unknown", 303, 1),
        {"ph": "M", "name": None, "args": 3},
    ]
    launches = kl.read_profile(kineto([], events)).launches
    assert list(launches["operator"][:3]) == ["aten::mm", "aten::mm", "outer"]
    assert launches["operator"].isna()[3] and launches["shapes"][0] == ((2, 3), (3, 4))


def test_an_amd_gpu_is_not_an_h100():
    frame = kl.read_profile(kineto(name="AMD Radeon Graphics", computeMajor=9, warpSize=64)).frame
    assert frame["occupancy"].isna().all()


def test_kinetos_infinities_and_other_encodings():
    text = kineto(more=[event("gpu_memset", "Memset", 0, 0, bandwidth=1.5)]).replace("1.5", "inf")
    assert len(kl.read_profile(io.BytesIO(text.encode("utf-16"))).launches) == 3
    assert len(kl.read_profile(json.dumps(json.loads(kineto())["traceEvents"], indent=1)).launches) == 3


def test_exports_of_one_run_count_once_and_runs_add_up(tmp_path):
    for writer in (writers.nsys_summary, writers.nsys_trace, writers.nsys_sqlite):
        (tmp_path / writer.__name__).write_bytes(as_bytes(writer))
    (tmp_path / "notes.txt").write_text("hello")
    profile = kl.read_profile(tmp_path)
    assert profile.frame["launches"].sum() == 3 and len(profile.skipped) == 1
    assert kl.read_profile([kineto(), kineto()]).frame["launches"].sum() == 6


def test_a_live_profiler():
    class Profiler:
        def export_chrome_trace(self, path):
            Path(path).write_text(kineto())

    assert len(kl.read_profile(Profiler()).launches) == 3


def test_a_report_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ncu_report", None)
    with pytest.raises(ImportError, match=r"\[ncu\]"):
        kl.read_profile(io.BytesIO(b"NVR\0" + bytes(50)))


def test_a_damaged_report():
    pytest.importorskip("ncu_report")
    with pytest.raises(kl.InputError):
        kl.read_profile(io.BytesIO(b"NVR\0" + bytes(range(200))))


def test_a_trace_with_a_value_of_any_type_gives_a_result_or_an_input_error():
    rng = random.Random(0)
    for _ in range(15):
        with contextlib.suppress(kl.InputError):
            assert repr(kl.read_profile(io.StringIO(with_a_strange_value(writers.kineto(), rng))))


def test_edits_in_a_spreadsheet_that_would_mislead_are_named():
    with pytest.raises(kl.InputError, match="mixes decimal points"):
        kl.read_profile(writers.ncu_raw(more={"device__attribute_clock_rate": ("", "1.770.000")}))
    with pytest.raises(kl.InputError, match="names of its columns were changed"):
        kl.read_profile(writers.nsys_trace().upper())
