"""One launch configuration, and what changing it would do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernlab.display.text import count, percent
from kernlab.hardware import limits
from kernlab.hardware.architectures import MAX_BARRIERS, MAX_BLOCK_SIZE, WARP_SIZE, Architecture
from kernlab.hardware.limits import Integers

MAX_REGISTERS = 255  # ptxas gives a thread no more, on any architecture.
_FEWEST_REGISTERS = 16  # ptxas will not cap a kernel below this.
_NUMBERS = ("block_size", "regs_per_thread", "shared_bytes", "barriers", "carveout")


@dataclass(frozen=True)
class Launch:
    """A kernel's needs on one architecture.

    `blocks` and `occupancy` take other values for any field, arrays too: `blocks(regs_per_thread=counts)`.
    """

    arch: Architecture
    block_size: int = 256
    regs_per_thread: int = 32
    shared_bytes: int = 0  # Static and dynamic: only their sum matters.
    barriers: int = 1
    carveout: int = 100

    def blocks(self, **changed: Integers) -> np.ndarray:
        return self._fit(changed).blocks

    def occupancy(self, **changed: Integers) -> np.ndarray:
        return self._fit(changed).active_warps / self.arch.max_warps

    @property
    def limiters(self) -> list[str]:
        """Each resource that has no room for another block. Easing only one of them gains nothing."""
        allowed = zip(limits.LIMITERS, limits.blocks_by_each(self.arch, **self._numbers()), strict=True)
        full = [name for name, blocks in allowed if blocks == self.blocks()]
        # Once the SM's slots are taken, it is of no use to cut anything.
        return full[:1] if full[0] in ("warps", "blocks") else full

    @property
    def refusal(self) -> str | None:
        """Why it cannot launch."""
        position = int(self._own_fit.refusal)
        return limits.REFUSALS[position] if position >= 0 else None

    def choices(self, name: str) -> np.ndarray:
        """Every value of a field at which the answer can differ, in rising order."""
        return {
            "block_size": np.arange(WARP_SIZE, MAX_BLOCK_SIZE + 1, WARP_SIZE),
            "regs_per_thread": np.arange(1, MAX_REGISTERS + 1),
            "shared_bytes": np.arange(0, self.arch.shared_per_block + 1, self.arch.shared_unit),
            "barriers": np.arange(1, MAX_BARRIERS + 1),
        }[name]

    def with_numbers(self, changed: Mapping[str, int]) -> "Launch":
        return Launch(self.arch, **{**self._numbers(), **changed})

    def _fit(self, changed: Mapping[str, Integers]) -> limits.Fit:
        return limits.fit(self.arch, **{**self._numbers(), **changed}) if changed else self._own_fit

    @cached_property
    def _own_fit(self) -> limits.Fit:
        return limits.fit(self.arch, **self._numbers())

    def _numbers(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _NUMBERS}


@dataclass(frozen=True)
class LaunchPreset:
    """Where the what-if's controls start: a kernel's own figures, or the user's."""

    arch: str = "sm_90"  # As written, so it may be one that the table lacks.
    block_size: int = 256
    regs_per_thread: int = 64
    shared_bytes: int = 0  # Static and dynamic.
    barriers: int = 1
    carveout: int = 100
    label: str = ""  # In the kernel picker.
    # By field, why its value is not certain. The what-if says so until the user moves that control.
    doubts: Mapping[str, str] = field(default_factory=dict)


class _Change(NamedTuple):
    words: str  # `{}` stands for the blocks that it gains.
    launch: Launch


def advice(launch: Launch) -> list[str]:
    """The smallest changes that raise occupancy, in words. Empty if none does."""
    changes = [_use_less(launch), _resize_block(launch), _raise_carveout(launch)]
    return [_outcome(launch, change) for change in changes if change]


def headroom(launch: Launch) -> str | None:
    """How much more the kernel could use at no cost in occupancy."""

    def spare(name: str) -> int:
        values = launch.choices(name)
        affordable = values[launch.blocks(**{name: values}) >= max(int(launch.blocks()), 1)]
        return int(affordable.max(initial=0)) - getattr(launch, name)

    room = []
    if (registers := spare("regs_per_thread")) > 0:
        room.append(count(registers, "more register"))
    if (shared_bytes := spare("shared_bytes")) > 0:
        room.append(f"{count(shared_bytes, 'more byte')} of shared memory")  # KiB would be rounded.
    return f"There is room for {' and '.join(room)} at this occupancy." if room else None


def _use_less(launch: Launch) -> _Change | None:
    """Cut each resource that stands in the way of one more block; several can, at once."""
    least = {
        "regs_per_thread": min(_FEWEST_REGISTERS, launch.regs_per_thread),
        "shared_bytes": 0,
        "barriers": min(1, launch.barriers),
    }
    wanted = launch.blocks() + 1
    if launch.blocks(**least) < wanted:
        return None
    lean, allowed = launch.with_numbers(least), {}
    for name in least:
        if lean.blocks(**{name: getattr(launch, name)}) < wanted:
            values = launch.choices(name)
            allowed[name] = int(values[lean.blocks(**{name: values}) >= wanted].max())
    savings = {name: getattr(launch, name) - value for name, value in allowed.items()}
    words = " and ".join(_saving(name, amount) for name, amount in savings.items())
    is_singular = len(savings) == 1 and ("shared_bytes" in savings or 1 in savings.values())
    return _Change(f"{words} {'fits' if is_singular else 'fit'} {{}}", launch.with_numbers(allowed))


def _saving(name: str, amount: int) -> str:
    if name == "shared_bytes":
        return f"{count(amount, 'byte')} less shared memory"
    return count(amount, "fewer register" if name == "regs_per_thread" else "fewer barrier")


def _resize_block(launch: Launch) -> _Change | None:
    sizes = launch.choices("block_size")
    shares = launch.occupancy(block_size=sizes)
    if shares.max() <= launch.occupancy():
        return None
    best = sizes[shares == shares.max()]
    nearest = int(best[np.abs(np.log(best / launch.block_size)).argmin()])
    caveat = ", if a block's shared memory stays the same" if launch.shared_bytes else ""
    words = f"Blocks of {nearest} threads fill the SM better{caveat}"
    return _Change(words, replace(launch, block_size=nearest))


def _raise_carveout(launch: Launch) -> _Change | None:
    raised = replace(launch, carveout=100)
    return _Change("A carveout of 100% fits {}", raised) if raised.blocks() > launch.blocks() else None


def _outcome(before: Launch, change: _Change) -> str:
    gained = int(change.launch.blocks() - before.blocks())
    more = "more " if before.blocks() else ""
    blocks = f"one {more}block" if gained == 1 else f"{gained} {more}blocks"
    shares = f"{percent(float(before.occupancy()))} to {percent(float(change.launch.occupancy()))}"
    return f"{change.words.format(blocks)}: {shares}."
