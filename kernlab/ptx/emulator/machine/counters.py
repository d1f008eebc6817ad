"""What a profiler counts for a warp's request: sectors of global memory, wavefronts of shared memory."""

import numpy as np

from kernlab.core.jit import helper, inlined, jit
from kernlab.hardware.architectures import BANK_BYTES, BANKS, SECTOR_BYTES, WARP_SIZE
from kernlab.ptx.emulator.machine.spaces import NOWHERE

LINE_BYTES = 128
CACHED_SECTORS = 2048  # 64 KiB: about a block's share of L1.
_SCRAMBLE = 0x9E3779B1  # Fibonacci hashing, so that a power-of-two stride does not thrash the model of L1.

# `transactions` are sectors or wavefronts, and `ideal` is the fewest that the same bytes could take.
TOTALS = ("requests", "transactions", "ideal", "lines", "l2_sectors")
TRAFFIC = np.dtype(
    [
        *((name, np.int64) for name in TOTALS),
        ("size", np.int64),  # Bytes for each lane.
        ("writes", np.bool_),
        ("worst_waste", np.int64),
        ("worst_offsets", np.int64, WARP_SIZE),
    ],
    align=True,
)


@helper
def _sorted_distinct(offsets: np.ndarray, unit: int, into: np.ndarray) -> int:
    """Put the distinct `offset // unit` in order. An insertion sort, as lanes mostly ascend already."""
    count = 0
    for offset in offsets:
        if offset == NOWHERE:
            continue
        value, at = offset & -unit, count
        while at and into[at - 1] > value:
            at -= 1
        if at and into[at - 1] == value:
            continue
        for later in range(count, at, -1):
            into[later] = into[later - 1]
        into[at] = value
        count += 1
    return count


@inlined
def _tally(traffic: np.ndarray, weight: int, transactions: int, ideal: int, lanes: np.ndarray) -> None:
    total = traffic[0]
    # Of equally wasteful requests, the one that moves most is shown.
    waste = (transactions - ideal) * WARP_SIZE * WARP_SIZE + ideal
    if waste > total.worst_waste:
        total.worst_waste = waste
        for lane in range(WARP_SIZE):
            total.worst_offsets[lane] = lanes[lane]
    total.requests += weight
    total.transactions += weight * transactions
    total.ideal += weight * ideal


@jit
def count_sectors(
    traffic: np.ndarray,
    offsets: np.ndarray,
    size: int,
    writes: bool,
    weights: np.ndarray,
    cache: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`weights` says how many blocks each stands for. `cache[block]` holds the sectors that are in its L1."""
    traffic[0].size, traffic[0].writes = size, writes
    warps = len(offsets) // WARP_SIZE // len(weights)
    for warp in range(len(offsets) // WARP_SIZE):
        lanes, block = offsets[warp * WARP_SIZE : (warp + 1) * WARP_SIZE], warp // warps
        ordered, is_in_order = lanes, lanes[0] != NOWHERE
        for lane in range(1, WARP_SIZE):
            is_in_order &= lanes[lane - 1] <= lanes[lane]
        if not is_in_order:
            ordered = scratch[:WARP_SIZE]
            filled = _sorted_distinct(lanes, size, ordered)
            if not filled:
                continue
            for lane in range(filled, WARP_SIZE):
                ordered[lane] = ordered[filled - 1]
        # Two addresses are in one aligned piece if they differ only in the bits below its size.
        distinct = sectors = lines = 1
        for lane in range(1, WARP_SIZE):
            difference = ordered[lane - 1] ^ ordered[lane]
            distinct += difference >= size
            sectors += difference >= SECTOR_BYTES
            lines += difference >= LINE_BYTES
        first, misses = ordered[0] // SECTOR_BYTES, 0
        is_dense = ordered[WARP_SIZE - 1] // SECTOR_BYTES - first < sectors
        for at in range(sectors if is_dense else WARP_SIZE):
            tag = (first + at if is_dense else ordered[at] // SECTOR_BYTES) + 1 & 0x7FFFFFFF
            way = (tag * _SCRAMBLE >> 20) % CACHED_SECTORS
            misses += cache[block, way] != tag
            cache[block, way] = tag
        _tally(traffic, weights[block], sectors, -(-distinct * size // SECTOR_BYTES), lanes)
        traffic[0].lines += weights[block] * lines
        traffic[0].l2_sectors += weights[block] * (sectors if writes else misses)  # L1 writes through.


@jit
def count_wavefronts(
    traffic: np.ndarray,
    offsets: np.ndarray,
    size: int,
    writes: bool,
    weights: np.ndarray,
    scratch: np.ndarray,
    vector_size: int,
    vector_offset: int,
) -> None:
    """Lanes that read one word share it. Accesses of 8 or 16 bytes are served in parts of a warp.

    If this access is part of a vector that is aligned, the first part is counted for the whole.
    """
    is_aligned = vector_size > size
    for lane in range(len(offsets) if is_aligned else 0):
        is_aligned &= (offsets[lane] == NOWHERE) | (offsets[lane] - vector_offset & vector_size - 1 == 0)
    if is_aligned and vector_offset:
        return
    size = vector_size if is_aligned else size
    traffic[0].size, traffic[0].writes = size, writes
    warps, unit = len(offsets) // WARP_SIZE // len(weights), max(size, BANK_BYTES)
    words, in_bank = scratch[:WARP_SIZE], scratch[WARP_SIZE:]
    for warp in range(len(offsets) // WARP_SIZE):
        lanes = offsets[warp * WARP_SIZE : (warp + 1) * WARP_SIZE]
        phase = BANKS * BANK_BYTES // unit
        if phase < WARP_SIZE and (_in_pairs(lanes, 1) or _in_pairs(lanes, 2)):
            phase *= 2
        wavefronts = ideal = 0
        for start in range(0, WARP_SIZE, phase):
            in_bank[:] = 0
            deepest = 0
            for at in range(_sorted_distinct(lanes[start : start + phase], unit, words)):
                bank = words[at] // BANK_BYTES % BANKS
                in_bank[bank] += 1
                deepest = max(deepest, in_bank[bank])
            wavefronts += deepest
            ideal += deepest > 0
        if ideal:
            _tally(traffic, weights[warp // warps], wavefronts, ideal, lanes)


@inlined
def _in_pairs(lanes: np.ndarray, distance: int) -> bool:
    """Whether lanes `distance` apart want the same bytes, which lets the hardware serve twice as many."""
    paired = False
    for lane in range(WARP_SIZE):
        if min(lanes[lane], lanes[lane ^ distance]) != NOWHERE:
            if lanes[lane] != lanes[lane ^ distance]:
                return False
            paired = True
    return paired
