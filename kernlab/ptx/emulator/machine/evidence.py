"""What went wrong during a run, and what may have."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np


class Cause(Enum):
    OUTSIDE = "out of bounds"
    MISALIGNED = "misaligned"
    RACING_WRITE = "two writes race"
    DEADLOCK = "no thread can go on"
    SKIPPED_BARRIER = "some threads pass by a barrier"
    TRAP = "a trap or a failed assertion"
    EARLY_READ = "a volatile read is not ordered after the write that it sees"
    # These give a thread a doubtful value. They are faults only if that value matters.
    RACING_READ = "a read races with a write"
    UNWRITTEN = "a read of unwritten memory"
    ABSENT_LANE = "a shuffle reads a lane that takes no part"


class Party(NamedTuple):
    """One side of a fault."""

    instruction: int
    thread: int  # Its number among the threads that ran, with blocks padded to whole warps.
    writes: bool = False
    in_flight: bool = False


@dataclass(frozen=True)
class Fault:
    cause: Cause
    party: Party
    time: int
    space: str = ""
    address: int = 0
    size: int = 0
    other: Party | None = None
    detail: str = ""
    may_be_meant: bool = False  # Right kernels do the same, in an idiom that cannot be told from it.
    lacks_fence: bool = False  # It goes away if a fence stands before each atomic and volatile write.

    @property
    def key(self) -> "Key":
        return self.cause, self.party.instruction


Key = tuple[Cause, int]


@dataclass(eq=False)
class Evidence:
    """The first fault of each cause at each instruction."""

    faults: dict[Key, Fault] = field(default_factory=dict)
    suspects: dict[Key, Fault] = field(default_factory=dict)
    early_reads: dict[Key, Fault] = field(default_factory=dict)
    # By the time of a read and its space, the races that later writes showed it to be in.
    overwritten: dict[tuple[int, str], list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    kept_races: int = 0
    last_suspected: int = 0  # A time.
    is_closed: bool = False  # Once the run is one that no GPU would make, it proves nothing.

    def add(self, fault: Fault) -> None:
        if not self.is_closed:
            _keep(self.faults, fault)

    def suspect(self, fault: Fault) -> None:
        if not self.is_closed:
            _keep(self.suspects, fault)
            self.last_suspected = max(self.last_suspected, fault.time)


def _keep(faults: dict[Key, Fault], fault: Fault) -> None:
    if fault.key not in faults or faults[fault.key].may_be_meant > fault.may_be_meant:
        faults[fault.key] = fault


@dataclass(frozen=True, eq=False)
class Poison:
    """Makes a run give `byte` for each doubtful byte that the `suspects` of an earlier run read."""

    suspects: frozenset[Key]
    byte: int
    earlier: Evidence


class Stopped(Exception):
    """The launch cannot go on. The evidence says why."""
