import re
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlab as kl
from kernlab.hardware.architectures import ARCHITECTURES
from kernlab.hardware.launch import Launch, advice


def test_advice_in_words():
    launch = Launch(ARCHITECTURES["sm_80"], block_size=256, regs_per_thread=72)
    assert advice(launch)[0] == "8 fewer registers fit one more block: 37.5% to 50%."
    assert advice(Launch(ARCHITECTURES["sm_80"], 256, 32)) == []


@given(
    st.sampled_from(list(ARCHITECTURES)),
    st.integers(1, 1024),
    st.integers(1, 255),
    st.integers(0, 60_000),
    st.integers(0, 16),
)
def test_advice_is_the_smallest_cut_that_works(arch, threads, registers, shared, barriers):
    start = {"regs_per_thread": registers, "shared_bytes": shared, "barriers": barriers}
    said = " ".join(advice(Launch(ARCHITECTURES[arch], threads, **start)))
    words = {"regs_per_thread": "fewer register", "shared_bytes": "bytes? less", "barriers": "fewer barrier"}
    found = {name: re.search(rf"([\d,]+) {phrase}", said) for name, phrase in words.items()}
    cut = {name: start[name] - int(match[1].replace(",", "")) for name, match in found.items() if match}

    def blocks(**changed):
        return kl.occupancy(arch, block_size=threads, **start | changed).blocks_per_sm[0]

    assert (blocks(**cut) > blocks()) == bool(cut)
    assert all(blocks(**cut | {name: value + 1}) == blocks() for name, value in cut.items())


@pytest.mark.parametrize(
    ("control", "value"),
    [("arch", "sm_75"), ("block_size", 96), ("regs_per_thread", 200), ("shared_bytes", 60_000)],
)
def test_each_control_moves_the_marked_point(control, value):
    widget = kl.explore_occupancy()
    before = widget.figure.value
    widget.controls[control].value = value
    now = {name: each.value for name, each in widget.controls.items()}
    assert widget.figure.value != before and not widget.error.value
    for point in widget.figure.chart.points:
        assert point.get_ydata()[0] == 100 * kl.occupancy(**now).occupancy[0]


def test_a_smaller_gpu_does_not_clip_the_kernel():
    widget = kl.explore_occupancy("H100", shared_bytes=1000, dynamic_shared_bytes=150_000)
    widget.controls["arch"].value = "sm_75"
    assert widget.launch.shared_bytes == 151_000
    assert "Cannot launch" in widget.summary.value


@pytest.fixture
def report():
    common = {
        "file": "a.ptx",
        "block_size": 100,
        "shared_bytes": 64,
        "dynamic_shared_bytes": 8,
        "barriers": 1,
    }
    rows = [
        {
            "name": "_Z3one",
            "demangled": "one<b>()",
            "arch": "sm_90a",
            "regs_per_thread": 90,
            "reg_source": "ptxas",
        },
        {"name": "two", "demangled": "two", "arch": "sm_86", "regs_per_thread": 40, "reg_source": "estimate"},
        {
            "name": "new",
            "demangled": "new",
            "arch": "sm_999",
            "regs_per_thread": 40,
            "reg_source": "estimate",
        },
    ]
    return SimpleNamespace(frame=pd.DataFrame([common | row for row in rows]))


def test_opens_on_any_kernel(report):
    widget = kl.explore_occupancy(report, "two")
    assert widget.launch == Launch(ARCHITECTURES["sm_86"], 100, 40, 72)
    assert "estimate" in widget.summary.value
    widget.controls["kernel"].value = 0
    assert widget.launch == Launch(ARCHITECTURES["sm_90"], 100, 90, 72)
    with pytest.raises(kl.InputError, match="no kernel matches 'three'"):
        kl.explore_occupancy(report, "three")


def test_an_unknown_architecture_waits_for_a_choice(report):
    widget = kl.explore_occupancy(report, "new")
    assert widget.launch is None and "sm_999" in widget.summary.value
    widget.controls["arch"].value = "sm_80"
    assert widget.launch.regs_per_thread == 40
