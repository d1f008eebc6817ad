"""Read-modify-write, one lane after another."""

from enum import IntEnum
from functools import cache

import numpy as np

from kernlab.core.jit import helper, inlined, jit
from kernlab.ptx.emulator.machine.spaces import NOWHERE

# An mbarrier is opaque, so the layout is ours: the phase in bit 0, two counts of arrivals, and one of bytes.
MBARRIER_PENDING_SHIFT, MBARRIER_EXPECTED_SHIFT, MBARRIER_BYTES_SHIFT = 1, 21, 41
MBARRIER_COUNT_MASK = (1 << 20) - 1


class Update(IntEnum):
    ADD = 0
    MIN_SIGNED = 1
    MAX_SIGNED = 2
    MIN_UNSIGNED = 3
    MAX_UNSIGNED = 4
    AND = 5
    OR = 6
    XOR = 7
    INC = 8
    DEC = 9
    EXCH = 10
    CAS = 11
    ADD_F32 = 12
    ADD_F32_FLUSHED = 13
    ADD_F64 = 14
    ADD_HALF = 15
    ARRIVE = 16


@cache
def values_of(dtype: np.dtype) -> np.ndarray:
    """The float32 value of every bit pattern of a type of one or two bytes."""
    with np.errstate(invalid="ignore"):
        return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float32)


@jit
def update_each(
    data: np.ndarray,
    offsets: np.ndarray,
    size: int,
    update: int,
    operands: np.ndarray,
    seconds: np.ndarray,
    halves: np.ndarray,
    olds: np.ndarray,
    changed: np.ndarray,
) -> int:
    """Values are bits, in int64. `halves` is `values_of` the type, for ADD_HALF. Returns a digest."""
    spare, digest = 64 - 8 * size, 0
    for lane in range(len(offsets)):
        olds[lane] = changed[lane] = 0
        if offsets[lane] == NOWHERE:
            continue
        old, value = 0, operands[lane]
        for byte in range(size):
            old |= data[offsets[lane] + byte] << 8 * byte
        is_less_signed = value << spare < old << spare
        is_less, is_more = np.uint64(value) < np.uint64(old), np.uint64(value) > np.uint64(old)
        if update == Update.ADD.value:
            new = old + value
        elif update in (Update.MIN_SIGNED.value, Update.MAX_SIGNED.value):
            new = value if is_less_signed == (update == Update.MIN_SIGNED.value) else old
        elif update in (Update.MIN_UNSIGNED.value, Update.MAX_UNSIGNED.value):
            new = value if is_less == (update == Update.MIN_UNSIGNED.value) else old
        elif update == Update.AND.value:
            new = old & value
        elif update == Update.OR.value:
            new = old | value
        elif update == Update.XOR.value:
            new = old ^ value
        elif update == Update.INC.value:
            new = old + 1 if is_more else 0
        elif update == Update.DEC.value:
            new = value if old == 0 or is_less else old - 1
        elif update == Update.EXCH.value:
            new = value
        elif update == Update.CAS.value:
            new = seconds[lane] if old == value else old
        elif update == Update.ADD_F32.value:
            new = _add_f32(old, value)
        elif update == Update.ADD_F32_FLUSHED.value:
            new = _flushed(_add_f32(_flushed(old), _flushed(value)))
        elif update == Update.ADD_F64.value:
            new = np.float64(np.int64(old).view(np.float64) + np.int64(value).view(np.float64)).view(np.int64)
        elif update == Update.ADD_HALF.value:
            new = _nearest_half(np.float64(halves[old]) + np.float64(halves[value]), halves)
        else:
            new = _arrive(old, value, seconds[lane])
        for byte in range(size):
            data[offsets[lane] + byte] = new >> 8 * byte & 0xFF
        olds[lane], changed[lane] = old, (new ^ old) << spare != 0
        digest = (digest ^ digest >> 32) * 31 + new
    return digest


@inlined
def _add_f32(a: int, b: int) -> int:
    return int(np.float32(np.uint32(a).view(np.float32) + np.uint32(b).view(np.float32)).view(np.uint32))


@inlined
def _flushed(bits: int) -> int:
    return bits if bits & 0x7F800000 else bits & 0x80000000


@helper
def _nearest_half(value: float, halves: np.ndarray) -> int:
    """Round to nearest, ties to even. The patterns from 0 up to infinity ascend, so this is a search."""
    if np.isnan(value):
        return 0x7FFF
    size, below = abs(value), 0
    for bit in range(14, -1, -1):
        if halves[below | 1 << bit] <= size:
            below |= 1 << bit
    if halves[below] < size:
        low = np.float64(halves[below])
        step = halves[below + 1] - low if np.isfinite(halves[below + 1]) else low - halves[below - 1]
        below += size - low > step / 2 or (size - low == step / 2 and below % 2 == 1)
    return below | (0x8000 if np.signbit(value) else 0)


@inlined
def _arrive(barrier: int, arrivals: int, dropped: int) -> int:
    """Above its count, `arrivals` may hold bytes to wait for, in their place in the barrier."""
    expected = (barrier >> MBARRIER_EXPECTED_SHIFT & MBARRIER_COUNT_MASK) - dropped
    pending = (barrier >> MBARRIER_PENDING_SHIFT & MBARRIER_COUNT_MASK) - (arrivals & MBARRIER_COUNT_MASK)
    awaited, phase = (barrier >> MBARRIER_BYTES_SHIFT) + (arrivals >> MBARRIER_BYTES_SHIFT), barrier & 1
    if pending <= 0 and awaited == 0:
        pending, phase = expected, phase ^ 1
    counts = expected << MBARRIER_EXPECTED_SHIFT | max(pending, 0) << MBARRIER_PENDING_SHIFT
    return awaited << MBARRIER_BYTES_SHIFT | counts | phase
