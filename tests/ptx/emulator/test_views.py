"""The report, the plots and the explorer of an emulation."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlab as kl
from kernlab.ptx.emulator.analysis.landing import words_of
from kernlab.ptx.emulator.analysis.tables import Analysis
from kernlab.ptx.emulator.machine.counters import TRAFFIC, count_wavefronts

PTX = kl.example("ptx/transpose/transpose.ptx")
BARE = re.sub(r"\.(loc|file)\s.*", "", PTX.read_text(encoding="utf-8"))
TRAP = ".version 8.0\n.target sm_80\n.address_size 64\n.entry stop() { trap; }"
LOAD = "out[(left + y + j) * n + top + x] = tile[x][y + j];"


@cache
def transposed(kernel, n=64, source=PTX, sample=False):
    x, y = np.arange(n * n, dtype="f4"), np.zeros(n * n, "f4")
    return kl.emulate(source, kernel, grid=(n // 32, n // 32), block=(32, 8), args=(n, x, y), sample=sample)


def joined(*runs, **changes):
    records = (replace(run._launches[0].record, **changes) for run in runs)
    return kl.Emulation(tuple(Analysis(number, record) for number, record in enumerate(records)))


def title(ax):
    return next(text.get_text() for text in ax.texts if text.get_weight() == "bold")


def test_a_fault_leads_with_both_sides_quoted_and_nothing_else():
    text = repr(transposed("racy"))
    assert text.startswith("FAULT: racy has a data race at transpose.cu:16\n")
    assert "reads `tile[1][0]` while thread (0, 1) of the same block writes it at transpose.cu:14" in text
    assert "14 tile[y + j][x] = in[" in text and f"16 {LOAD}" in text
    assert "PTX012" not in text and "PTX012" in transposed("racy")._repr_html_()


def test_with_no_fault_the_line_that_wastes_most_leads():
    text = repr(transposed("synced"))
    assert text.startswith("NO FAULT: synced wastes most on a bank conflict at transpose.cu:26\n")
    assert "Pad the row" in text and "4096 (32×)" in text


def test_the_largest_bar_is_named_as_the_bound_of_an_estimate():
    run = transposed("synced", 2048, sample=True)
    assert run.frame["bound"][0] == "shared"
    assert re.search(r"Estimated time on .*\n +shared memory +█{24} .* ms, the bound\n", repr(run))
    ax = run.plot("time")
    assert [bar.get_width() for bar in ax.patches] == run.resources["estimated_ms"].tolist()
    assert "Estimated" in ax.get_title("left")


def test_what_was_not_checked_whole_is_never_called_free_of_faults():
    sampled, unordered = (
        transposed("padded", 2048, sample=True),
        joined(transposed("padded"), is_fully_ordered=False),
    )
    assert re.search(r"^SAMPLED.*Only \d+ of the 4,096 blocks ran", repr(sampled), re.DOTALL)
    assert repr(unordered).startswith("PARTLY CHECKED") and "flags and locks" in repr(unordered)
    assert not unordered.frame["fully_checked"][0]
    for run in (sampled, unordered, joined(transposed("padded"), sampled)):
        assert "no fault" not in repr(run).lower()


def test_a_sample_that_skipped_iterations_says_so():
    sampled = transposed("padded", 2048, sample=True)
    assert "long loops" not in repr(sampled)
    assert "skipped through long loops" in repr(joined(sampled, skipped_iterations=True))


def test_many_launches_give_each_finding_and_each_kernel_once():
    run = joined(*[transposed(kernel) for kernel in ("padded", "synced", "naive")] * 30)
    text = repr(run)
    assert text.count("32-way") == 1 and text.count("(30 launches)") == 2 and len(text.splitlines()) < 45
    assert len(run.findings) == 60
    assert sum(bar.get_width() for bar in run.plot().patches) == pytest.approx(
        run.frame["estimated_ms"].sum()
    )


def test_a_fault_leads_however_late_its_launch_is():
    run = joined(transposed("naive"), transposed("synced"), transposed("racy"))
    assert repr(run).startswith("FAULT: Of 3 launches, racy has a data race")
    assert run.explore().controls["launch"].value == 2


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: joined(), "No kernel was launched"),
        (lambda: kl.emulate(TRAP, grid=1, block=1, args=()), "stopped early and wrote no array"),
        (lambda: transposed("synced", source=BARE), "no line information"),
        (lambda: transposed("synced", source=PTX.read_text(encoding="utf-8")), "ld.shared.f32"),
    ],
    ids=["empty", "stopped", "no lines", "no source"],
)
def test_every_view_works_with_little_to_show(make, words, tmp_path):
    run = make()
    assert words in repr(run) and words in run._report().markdown()
    assert words.split(".")[-1] in run.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(run.plot(kind).figure for kind in ("time", "launches"))
    assert not run.explore().error.value


def test_source_text_stays_text(tmp_path):
    (tmp_path / "transpose.ptx").write_bytes(PTX.read_bytes())
    source = PTX.with_suffix(".cu").read_text(encoding="utf-8")
    (tmp_path / "transpose.cu").write_text(source.replace(LOAD, "<script>\f$x$"), encoding="utf-8")
    run = transposed("synced", source=tmp_path / "transpose.ptx")
    for html in (run._repr_html_(), run.explore().listing.value):
        assert "&lt;script&gt;" in html and "<script>" not in html
    assert "26 <script>" in repr(run)


def test_lanes_land_where_the_addresses_say():
    ax = transposed("synced").plot()
    assert title(ax).endswith("32 wavefronts where 1 would do")
    lines = next(each for each in ax.collections if hasattr(each, "get_segments")).get_segments()
    assert [(start[0], end[0]) for start, end in lines] == [(lane + 0.5, 0.5) for lane in range(32)]
    assert "32 sectors where 4 would do; 12.5% of the bytes" in title(transposed("naive").plot())
    assert "4 sectors, the fewest possible" in title(transposed("naive").plot(access=0))


def test_the_bars_of_lines_add_up_to_the_counts():
    run = transposed("synced")
    total = run.frame[["global_load_sectors", "global_store_sectors", "shared_wavefronts"]].to_numpy().sum()
    assert sum(bar.get_width() for bar in run.plot("lines").patches) == total


@given(
    st.sampled_from([1, 2, 4, 8, 16]),
    st.lists(st.integers(-1, 70), min_size=32, max_size=32).filter(lambda items: max(items) >= 0),
    st.sampled_from([0, 1, 2]),
)
def test_the_picture_has_as_many_wavefronts_as_were_counted(size, items, partner):
    offsets = np.array([-1 if item < 0 else item * size for item in items])[np.arange(32) & ~partner]
    traffic = np.zeros(1, TRAFFIC)
    count_wavefronts(traffic, offsets, size, False, np.ones(1, np.int64), np.zeros(64, np.int64), 0, 0)
    assert len({word.wavefront for word in words_of(offsets, size)}) == traffic["transactions"][0]


@pytest.mark.parametrize(
    "arguments", [{"kind": "pie"}, {"launch": 1}, {"access": 99}, {"kind": "time", "access": 0}]
)
def test_a_wrong_choice_of_plot_is_refused(arguments):
    with pytest.raises(kl.InputError):
        transposed("synced").plot(**arguments)


def test_the_explorer_follows_its_controls():
    explorer = joined(transposed("padded"), transposed("synced")).explore()
    controls = explorer.controls
    assert (
        "32 wavefronts" in explorer.figure.chart.title.get_text() and "4096 (32×)" in explorer.listing.value
    )
    picture = explorer.figure.value
    controls["access"].value = 1
    assert explorer.figure.value != picture and "fewest" in explorer.figure.chart.title.get_text()
    controls["ptx"].value = True
    listed = explorer.listing.value
    assert "ld.global" in listed and "transpose.cu:23" in listed
    controls["scroll"].value = controls["scroll"].max
    assert explorer.listing.value != listed and "ret;" in explorer.listing.value
    controls["launch"].value = 0
    assert "padded" in explorer.summary.value and not explorer.error.value


def test_the_explorer_finds_source_below_a_root():
    run = transposed("synced", source=PTX.read_text(encoding="utf-8"))
    assert "__syncthreads" not in run.explore().listing.value
    assert "__syncthreads" in run.explore(source_root=PTX.parent).listing.value


def test_the_explorer_opens_on_the_access_at_fault_and_not_on_another_of_its_line():
    x, short = np.zeros(64 * 64, "f4"), np.zeros(64 * 64 - 1, "f4")
    run = kl.emulate(PTX, "synced", grid=(2, 2), block=(32, 8), args=(64, x, short))
    assert "global store" in run.explore().controls["access"].label
