import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlab as kl
from kernlab.hardware.architectures import ARCHITECTURES
from kernlab.hardware.launch import Launch, advice, headroom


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


def test_the_room_that_is_named_is_all_there():
    launch = Launch(ARCHITECTURES["sm_90"], 256, 64, shared_bytes=40_003)
    room = int(re.search(r"([\d,]+) more bytes", headroom(launch))[1].replace(",", ""))
    assert launch.blocks(shared_bytes=40_003 + room) == launch.blocks()
    assert launch.blocks(shared_bytes=40_004 + room) < launch.blocks()


def test_resources_that_tie_are_all_named():
    tied = {"block_size": 256, "regs_per_thread": 128, "shared_bytes": 70_000}
    blocks = kl.occupancy("sm_80", **tied).blocks_per_sm[0]
    for eased in ({"regs_per_thread": 16}, {"shared_bytes": 0}):
        assert kl.occupancy("sm_80", **tied | eased).blocks_per_sm[0] == blocks
    widget = kl.explore_occupancy("sm_80", **tied)
    assert "Limited by registers and shared memory" in widget.summary.value
    by_threads, by_registers, by_shared = (line.get_color() for line in widget.figure.chart.lines)
    assert by_registers == by_shared != by_threads


def test_limits_come_from_the_table_alone():
    roomy = replace(ARCHITECTURES["sm_90"], shared_sizes_kib=(0, 512), barriers_per_sm=256)
    blocks = Launch(roomy).blocks(shared_bytes=np.array([250, 500, 900]) * 1024)
    assert blocks.tolist() == [2, 1, 0]
    assert Launch(roomy, barriers=100).blocks() == 2


def test_what_has_no_control_is_still_shown():
    assert "carveout" not in kl.explore_occupancy("A100").summary.value
    shown = kl.explore_occupancy("A100", carveout=10, barriers=4).summary.value
    assert "This is with a carveout of 10% and 4 barriers." in shown
