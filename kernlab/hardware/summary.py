"""A launch's occupancy as a report."""

from collections.abc import Sequence

from kernlab.display.blocks import Note, Notes, Report
from kernlab.display.text import count, join, percent
from kernlab.display.theme import Tone
from kernlab.hardware.launch import Launch, advice, headroom

_RESOURCES = {"warps": "the SM's warp slots", "blocks": "the SM's block slots"}
_HIGH, _LOW = 0.75, 0.25  # Rules of thumb, which only colour the badge.


def launch_report(launch: Launch, caveats: Sequence[str] = ()) -> Report:
    """What limits a launch, and what to change."""
    notes: list[Note | str] = [Note(sentence, "info") for sentence in advice(launch)]
    caveats = [*_without_a_control(launch), *caveats]
    if launch.refusal:
        return Report("0%", "bad", f"Cannot launch: {launch.refusal}", [Notes([*notes, *caveats])])
    if room := headroom(launch):
        notes.append(room)
    share, capacity = float(launch.occupancy()), launch.arch.max_warps
    resources = join(_RESOURCES.get(name, name) for name in launch.limiters)
    limit = "The SM is full" if share == 1 else f"Limited by {resources}"
    resident = f"{count(int(launch.blocks()), 'block')} per SM, {round(share * capacity)} of {capacity} warps"
    return Report(percent(share), _tone(share), f"{limit}: {resident}", [Notes([*notes, *caveats])])


def _without_a_control(launch: Launch) -> list[str]:
    """What the figures also rest on, where it is not the usual."""
    given = [f"a carveout of {launch.carveout}%"] if launch.carveout != Launch.carveout else []
    given += [count(launch.barriers, "barrier")] if launch.barriers > Launch.barriers else []
    return [f"This is with {join(given)}."] if given else []


def _tone(share: float) -> Tone:
    if share >= _HIGH:
        return "good"
    return "info" if share >= _LOW else "warn"
