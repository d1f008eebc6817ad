"""How many blocks each resource allows on an SM, by the rules of `cuda_occupancy.h`.

Every input has few distinct cases, so each rule is tabulated once for an architecture and a
configuration is three look-ups. An entry is `blocks * CAUSE_SPAN + cause`: the least of the three
gives the answer together with its cause.
"""

from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from kernlab.hardware.architectures import (
    KIB,
    MAX_BLOCK_SIZE,
    REGISTERS_PER_SM,
    WARP_SIZE,
    Architecture,
)


class Cause(IntEnum):
    """A tie goes to the earliest, since easing a later one alone would gain nothing."""

    BLOCK_TOO_LARGE = 0
    WARPS = 1
    BLOCKS = 2
    THREAD_REGISTERS = 3
    REGISTERS = 4
    SHARED = 5
    BARRIERS = 6


CAUSE_SPAN = 8
_REGISTER_UNIT = 256  # For each warp.
_UNLIMITED = 255

# The last case of each axis stands for every larger value.
_WARP_CASES = MAX_BLOCK_SIZE // WARP_SIZE + 2
_REGISTER_CASES = 258
_SHARED_STEP = 128
_SHARED_CASES = 228 * KIB // _SHARED_STEP + 2
_BARRIER_CASES = 66
_CARVEOUT_CASES = 101


def _round_up(value: np.ndarray, unit: int) -> np.ndarray:
    return -(-value // unit) * unit


def _entry(blocks: np.ndarray | int, cause: Cause) -> np.ndarray:
    return (np.minimum(blocks, _UNLIMITED) * CAUSE_SPAN + cause).astype(np.int16)


def _share(available: np.ndarray | int, each: np.ndarray) -> np.ndarray:
    return np.where(each > 0, available // np.maximum(each, 1), _UNLIMITED * _WARP_CASES)


@cache
def _by_threads(arch: Architecture) -> np.ndarray:
    """Indexed by warps in a block, then registers in a thread."""
    warps, registers = np.arange(_WARP_CASES)[:, None], np.arange(_REGISTER_CASES)
    per_warp = _round_up(registers * WARP_SIZE, _REGISTER_UNIT)
    resident_warps = _share(REGISTERS_PER_SM // arch.sub_partitions, per_warp) * arch.sub_partitions
    # A block is charged as if it filled four sub-partitions evenly, even on sm_60, which has two.
    fits = per_warp * _round_up(warps, 4) <= arch.registers_per_block
    table = np.minimum(
        np.minimum(_entry(_share(arch.max_warps, warps), Cause.WARPS), _entry(arch.max_blocks, Cause.BLOCKS)),
        _entry(_share(resident_warps, warps) * fits, Cause.REGISTERS),
    )
    table[:, arch.registers_per_thread + 1 :] = Cause.THREAD_REGISTERS
    table[-1] = Cause.BLOCK_TOO_LARGE
    return table


@cache
def _by_shared(arch: Architecture) -> np.ndarray:
    """Indexed by the carveout in percent, then a block's bytes in steps."""
    sizes = np.array(arch.shared_sizes_kib) * KIB
    asked = np.arange(_SHARED_CASES) * _SHARED_STEP
    per_block = _round_up(asked + arch.reserved_shared, arch.shared_unit)
    # The carveout is a preference: the SM takes the next size up that also holds one block.
    needed = sizes[np.searchsorted(sizes, np.minimum(per_block, sizes[-1]))]
    blocks = _share(np.maximum(sizes[:, None], needed), per_block) * (asked <= arch.shared_per_block)
    preferred = np.searchsorted(sizes, np.arange(_CARVEOUT_CASES) * arch.shared_per_sm // 100)
    return _entry(blocks, Cause.SHARED)[preferred]


@cache
def _by_barriers(arch: Architecture) -> np.ndarray:
    counted = np.arange(_BARRIER_CASES) * (arch.barriers_per_sm is not None)
    return _entry(_share(arch.barriers_per_sm or 0, counted), Cause.BARRIERS)


class Tables(NamedTuple):
    """The tables of some architectures, end to end."""

    threads: np.ndarray
    shared: np.ndarray
    barriers: np.ndarray

    def look_up(
        self,
        arch: np.ndarray | int,
        warps: np.ndarray | int,
        registers: np.ndarray | int,
        shared_bytes: np.ndarray | int,
        barriers: np.ndarray | int,
        carveout: np.ndarray | int,
    ) -> np.ndarray:
        """The entry of each configuration. `arch` is a position among the architectures."""
        threads = (arch * _WARP_CASES + np.minimum(warps, _WARP_CASES - 1)) * _REGISTER_CASES
        threads = threads + np.minimum(registers, _REGISTER_CASES - 1)
        steps = (
            np.minimum(shared_bytes, (_SHARED_CASES - 1) * _SHARED_STEP) + _SHARED_STEP - 1
        ) // _SHARED_STEP
        shared = (arch * _CARVEOUT_CASES + carveout) * _SHARED_CASES + steps
        barriers = arch * _BARRIER_CASES + np.minimum(barriers, _BARRIER_CASES - 1)
        least = np.minimum(self.threads.take(threads), self.shared.take(shared))
        return np.minimum(least, self.barriers.take(barriers))


@lru_cache(maxsize=32)
def tables(architectures: frozenset[Architecture]) -> tuple[list[Architecture], Tables]:
    """The architectures in the order of their tables, and the tables."""
    ordered = sorted(architectures, key=lambda arch: arch.cc)
    rules = (_by_threads, _by_shared, _by_barriers)
    return ordered, Tables(*(np.array([rule(arch) for arch in ordered], np.int16).ravel() for rule in rules))


def warps_in(block_size: np.ndarray | int) -> np.ndarray | int:
    return (block_size - 1) // WARP_SIZE + 1


_LIMITERS = ("warps", "warps", "blocks", "registers", "registers", "shared memory", "barriers")
_REFUSALS = {
    Cause.BLOCK_TOO_LARGE: f"a block has at most {MAX_BLOCK_SIZE} threads",
    Cause.THREAD_REGISTERS: "a thread cannot have that many registers",
    Cause.REGISTERS: "one block needs more registers than an SM can give it",
    Cause.SHARED: "one block needs more shared memory than an SM can give it",
    Cause.BARRIERS: "one block needs more barriers than an SM has",
}
LIMITERS = list(dict.fromkeys(_LIMITERS))
REFUSALS = list(_REFUSALS.values())
# For each entry, a position in the lists above; -1 where there is no refusal.
LIMITER_OF = np.resize(np.array([*map(LIMITERS.index, _LIMITERS), -1], np.int8), 256 * CAUSE_SPAN)
REFUSAL_OF = np.full(256 * CAUSE_SPAN, -1, np.int8)
REFUSAL_OF[list(_REFUSALS)] = range(len(_REFUSALS))
