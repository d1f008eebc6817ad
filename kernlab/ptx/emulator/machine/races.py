"""Shadow memory: who touched each cell, and whether the next access races with them.

Two accesses conflict if one writes and they are not both strong (atomic, volatile, relaxed) in a scope
that holds both threads. They race if neither happens before the other, whatever values they happened to see.
Slot 0 of a cell holds its last plain write, or else its first access. The other two hold accesses since then,
from threads that are far apart.
"""

import numpy as np

from kernlab.core.jit import inlined, jit
from kernlab.hardware.architectures import WARP_SIZE
from kernlab.ptx.emulator.machine.ordering import Clocks, known_before, plainly_before
from kernlab.ptx.emulator.machine.spaces import NOWHERE, SLOTS

# A remembered access is one integer: its time, these flags, and its thread's number in the grid.
THREAD_MASK = (1 << 31) - 1
BLOCK_SCOPED = 1 << 31  # Strong only toward the threads of its own block.
WRITE, STRONG = 1 << 32, 1 << 33
IN_FLIGHT = 1 << 34  # Asynchronous, and not yet waited for: nothing comes after it, even in its own thread.
REPEATED = 1 << 35  # Several threads wrote this same value, so any of them may read it back.
TIME_SHIFT = 36
MAX_TIME = (1 << 27) - 1

# `access` races with the earlier `other` on `size` bytes. Readers from `safe_from` to `safe_to` would not.
RACE = np.dtype([(name, np.int64) for name in ("access", "other", "offset", "size", "safe_from", "safe_to")])


@jit
def check(
    shadow: np.ndarray,
    clocks: Clocks,
    offsets: np.ndarray,
    cells: np.ndarray,
    cell_shifts: np.ndarray,
    size: int,
    stamp: int,
    changed: np.ndarray,
    raced: np.ndarray,
    unwritten: np.ndarray,
    races: np.ndarray,
) -> tuple[int, int]:
    """Remember an access, whose time and flags are in `stamp`. Returns the races, and an unwritten lane.

    `changed` (given for a plain write), `raced` and `unwritten` (filled in) have a bit for each byte of each
    lane's access.
    """
    found, unwritten_lane = 0, NOWHERE
    is_plain_write = stamp & (WRITE | STRONG) == WRITE
    for block in range(len(clocks.blocks)):
        block_start, barrier = clocks.first + block * clocks.block_size, clocks.blocks[block].time
        for lane in range(block * clocks.block_size, (block + 1) * clocks.block_size):
            raced[lane] = unwritten[lane] = 0
            if cells[lane] == NOWHERE:
                continue
            width = min(size, 1 << cell_shifts[lane])
            for part in range(max(size >> cell_shifts[lane], 1)):
                cell, access = cells[lane] + part, stamp + clocks.first + lane
                # Most reads are of what the block wrote before its last barrier, and need no more than this.
                first, second, third = shadow[0, cell], shadow[1, cell], shadow[2, cell]
                is_settled = _is_settled(first, block_start, clocks.block_size, barrier)
                if is_settled and first & WRITE and not (stamp | second | third) & WRITE:
                    if not second or _is_settled(second, block_start, clocks.block_size, barrier):
                        shadow[1, cell] = access
                    elif (
                        not third
                        or _is_settled(third, block_start, clocks.block_size, barrier)
                        or _is_farther(access, third, second)
                    ):
                        shadow[2, cell] = access
                    continue
                bits = ((1 << width) - 1) << (part * width)
                if not shadow[0, cell] & WRITE:
                    unwritten[lane] |= bits
                    unwritten_lane = lane if unwritten_lane == NOWHERE else unwritten_lane
                # The second slot is filled before the third, and the first before both.
                slot = 0
                while slot < SLOTS and shadow[slot, cell]:
                    other = shadow[slot, cell]
                    slot += 1
                    is_near = _is_in_block(other, block_start, clocks.block_size)
                    is_in_scope = is_near | ((other | stamp) & BLOCK_SCOPED == 0)
                    if ((other | stamp) & WRITE == 0) | (other & stamp & STRONG != 0) & is_in_scope:
                        continue
                    is_over = _is_over(clocks, other, block, lane)
                    is_same_value = is_plain_write and other & WRITE != 0 and changed[lane] & bits == 0
                    if is_same_value and (not is_over or other & REPEATED):
                        access |= REPEATED
                        break
                    if is_over or (other & REPEATED and not stamp & WRITE):
                        continue
                    raced[lane] |= bits
                    if found < len(races):
                        race = races[found]
                        race.access, race.other = access, other
                        race.offset, race.size = offsets[lane] + part * width, width
                        race.safe_from, race.safe_to = _safe_readers(clocks, other, block, lane)
                        found += 1
                if is_plain_write or not slot:
                    shadow[0, cell] = access
                    if slot and shadow[1, cell]:  # An untouched page of shadow memory costs nothing.
                        shadow[1, cell] = shadow[2, cell] = 0
                else:
                    _remember(shadow, cell, access, clocks, block, lane)
    return found, unwritten_lane


@jit
def unordered_write(shadow: np.ndarray, clocks: Clocks, cells: np.ndarray) -> tuple[int, int]:
    """A lane whose cell holds a strong write that need not have reached it yet, and that write."""
    for lane in range(len(cells)):
        for slot in range(SLOTS if cells[lane] != NOWHERE else 0):
            other = shadow[slot, cells[lane]]
            is_strong_write = other & (WRITE | STRONG) == WRITE | STRONG
            if is_strong_write and not _is_over(clocks, other, lane // clocks.block_size, lane):
                return lane, other
    return NOWHERE, 0


@inlined
def _is_over(clocks: Clocks, access: int, block: int, lane: int) -> bool:
    thread, time = access & THREAD_MASK, access >> TIME_SHIFT
    return not access & IN_FLIGHT and (
        plainly_before(clocks, thread, time, block, lane)
        or (clocks.threads[lane].known != 0 and known_before(clocks, thread, time, lane))
    )


@inlined
def _safe_readers(clocks: Clocks, read: int, block: int, lane: int) -> tuple[int, int]:
    """The threads that could have made `read` with no race against `lane`: itself, or its warp."""
    me, time, mine = clocks.first + lane, read >> TIME_SHIFT, clocks.threads[lane]
    if read & IN_FLIGHT:
        return 0, 0
    if time < clocks.blocks[block].time:
        return me - lane % clocks.block_size, me - lane % clocks.block_size + clocks.block_size
    if time < max(clocks.blocks[block].warps_time, mine.warp_time):
        return me - me % WARP_SIZE, me - me % WARP_SIZE + WARP_SIZE
    return me, me + 1


@inlined
def _remember(shadow: np.ndarray, cell: int, access: int, clocks: Clocks, block: int, lane: int) -> None:
    """Keep a read or a strong write, in place of the access that is least likely to race with a later one."""
    if access & WRITE and shadow[0, cell] & (WRITE | STRONG) != WRITE:
        # Strong writes to one cell are in one order, so the last stands for all.
        shadow[0, cell], access = access, shadow[0, cell]
        if access & WRITE:
            return
    for slot in range(1, SLOTS):
        other = shadow[slot, cell]
        is_superseded = other & (WRITE | IN_FLIGHT) <= access & (WRITE | IN_FLIGHT) and plainly_before(
            clocks, other & THREAD_MASK, other >> TIME_SHIFT, block, lane
        )
        if not other or other & access & WRITE or is_superseded:
            shadow[slot, cell] = access
            return
    if access & WRITE or (
        not shadow[2, cell] & WRITE and _is_farther(access, shadow[2, cell], shadow[1, cell])
    ):
        shadow[2, cell] = access


@inlined
def _is_farther(access: int, other: int, origin: int) -> bool:
    """Threads whose numbers differ in higher bits are in other warps or blocks. A tie goes to the later."""
    return (access ^ origin) & THREAD_MASK >= (other ^ origin) & THREAD_MASK


@inlined
def _is_settled(access: int, block_start: int, block_size: int, barrier: int) -> bool:
    """Whether a thread of this block made it before the time of the last barrier."""
    is_ours = _is_in_block(access, block_start, block_size)
    return is_ours & (access >> TIME_SHIFT < barrier) & (access & IN_FLIGHT == 0)


@inlined
def _is_in_block(access: int, block_start: int, block_size: int) -> bool:
    return bool(np.uint64((access & THREAD_MASK) - block_start) < np.uint64(block_size))


@jit
def land(
    shadow: np.ndarray, cells: np.ndarray, cell_shifts: np.ndarray, size: int, issued: int, now: int
) -> None:
    """The asynchronous access of time `issued` is complete, as if its threads had made it `now`."""
    for lane in range(len(cells)):
        if cells[lane] == NOWHERE:
            continue
        for cell in range(cells[lane], cells[lane] + max(size >> cell_shifts[lane], 1)):
            for slot in range(SLOTS):
                if shadow[slot, cell] >> TIME_SHIFT == issued:
                    shadow[slot, cell] += ((now - issued) << TIME_SHIFT) - IN_FLIGHT
