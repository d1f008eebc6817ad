import pytest

import kernlab as kl
from kernlab.display.controls import PlaceControl


@pytest.mark.parametrize(
    "text", ["100000", "100,000", " 100 000 ", "100_000", "1e5", "100000.0", "100,000 bytes", "97.65625 KiB"]
)
def test_a_typed_number_is_used_exactly(text):
    widget = kl.explore_occupancy()
    widget.controls["shared_bytes"].box.value = text
    assert widget.launch.shared_bytes == 100_000 and widget.controls["shared_bytes"].box.value == "100,000"
    assert not widget.error.value


@pytest.mark.parametrize(
    "text", ["", "many", "1,5", "0,001", "1,2345", "12.5", "0", "-3", "1e99", "2k", "<b>"]
)
def test_what_cannot_be_used_is_refused_and_not_left_on_show(text):
    widget = kl.explore_occupancy()
    threads = widget.controls["block_size"]
    threads.box.value = text
    assert (threads.box.value, widget.launch.block_size) == ("256", 256)
    assert "threads stays at 256" in widget.error.value and "<b>" not in widget.error.value
    threads.box.value = "100"
    assert widget.launch.block_size == 100 and not widget.error.value


@pytest.mark.parametrize(
    ("name", "text"),
    [("block_size", "1025"), ("regs_per_thread", "300"), ("shared_bytes", "240000")]
    + [(name, "1e15") for name in ("block_size", "regs_per_thread", "shared_bytes")],
)
def test_a_number_out_of_range_cannot_launch(name, text):
    widget = kl.explore_occupancy()
    widget.controls[name].box.value = text
    assert getattr(widget.launch, name) == float(text)
    assert "Cannot launch" in widget.summary.value and not widget.error.value


def test_the_slider_moves_over_the_stops():
    widget = kl.explore_occupancy(block_size=100)
    threads = widget.controls["block_size"]
    threads.slider.value += 1
    assert (widget.launch.block_size, threads.box.value) == (160, "160")


def test_a_place_is_always_a_stop():
    line = PlaceControl("line", 200, 5)
    line.set_stops([3, 5, 9])
    for typed, used in [("4", 5), ("100", 9), ("10", 9), ("0", 3)]:
        line.box.value = typed
        assert (line.value, line.box.value) == (used, str(used))
