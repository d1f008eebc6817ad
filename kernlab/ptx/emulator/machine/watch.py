"""Turning what shadow memory finds into evidence, and into poisoned values when a run is repeated."""

from typing import NamedTuple

import numpy as np

from kernlab.hardware.architectures import WARP_SIZE
from kernlab.ptx.emulator.machine import races
from kernlab.ptx.emulator.machine.evidence import Cause, Fault, Party
from kernlab.ptx.emulator.machine.races import IN_FLIGHT, THREAD_MASK, TIME_SHIFT, WRITE
from kernlab.ptx.emulator.machine.spaces import NOWHERE, Places, Space
from kernlab.ptx.emulator.machine.state import Run, Site

NO_DOUBTS = np.zeros(0, np.int64)
_NEARLY_EQUAL = 2.0**-12  # Far more than rounding does to a float32 sum, and far less than data differs.
_MAX_KEPT_RACES = 1 << 20  # 48 MB. Past this, only the first races of each instruction are tried.


class Written(NamedTuple):
    values: np.ndarray  # Over (word, lane).
    changed: np.ndarray  # For each lane, a bit for each byte.


def watch(
    site: Site, space: Space, places: Places, flags: int, written: Written | None, reads: bool
) -> np.ndarray:
    """Check an access that has just been located. Returns, for each lane, a bit for each byte to poison."""
    batch, run = site.batch, site.batch.run
    raced, unwritten, found = batch.watch_scratch
    stamp = run.now << TIME_SHIFT | flags
    changed = written.changed if written else NO_DOUBTS
    count, lane = races.check(
        space.shadow, batch.clocks, *places[:-1], stamp, changed, raced, unwritten, found
    )
    reads_unwritten = reads and lane != NOWHERE and space is not run.memory
    if not run.poison:
        found = found[:count]
        if count and written:
            found = found[~_are_copies(site, space, found, written.values)]
        if len(found):
            _report(run, space, found)
        if reads_unwritten:
            bits = int(unwritten[lane])
            address = space.address_at(int(places.offsets[lane])) + (bits & -bits).bit_length() - 1
            party = batch.party(site.instruction, lane)
            # The padding of a struct is the same part of each lane's access.
            is_padding = bool((unwritten[places.offsets != NOWHERE] == bits).all())
            detail = "from its start" if bits & 1 else "after its start"
            place = space.name, address, places.size
            run.evidence.suspect(
                Fault(Cause.UNWRITTEN, party, run.now, *place, detail=detail, may_be_meant=is_padding)
            )
        return NO_DOUBTS
    doubtful = NO_DOUBTS
    if reads_unwritten and (Cause.UNWRITTEN, site.instruction) in run.poison.suspects:
        doubtful = unwritten
    if not flags & WRITE and (Cause.RACING_READ, site.instruction) in run.poison.suspects:
        raced |= _overwritten(site, places, run.poison.earlier.overwritten.get((run.now, space.name), []))
        doubtful = raced if doubtful is NO_DOUBTS else doubtful | raced
    return doubtful


def watch_peek(site: Site, places: Places) -> None:
    """Volatile accesses never race. Yet a flag orders them only with a fence, as it does any others."""
    run, key = site.batch.run, (Cause.EARLY_READ, site.instruction)
    if run.poison or not run.is_checking or key in run.evidence.early_reads:
        return
    lane, write = races.unordered_write(run.memory.shadow, site.batch.clocks, places.cells)
    if lane != NOWHERE:
        reader = site.batch.party(site.instruction, lane)
        writer = Party(run.history[write >> TIME_SHIFT], write & THREAD_MASK, writes=True)
        place = "global", run.memory.address_at(int(places.offsets[lane])), places.size
        run.evidence.early_reads[key] = Fault(
            Cause.EARLY_READ, reader, run.now, *place, writer, may_be_meant=True
        )


def poisoned(site: Site, values: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """`values[word, lane]`, with the poison in place of the bytes that `doubtful` marks."""
    assert site.batch.run.poison
    each_byte = values.view(np.uint8).reshape(*values.shape, -1)
    positions = np.arange(len(values) * values.itemsize).reshape(len(values), 1, -1)
    each_byte[doubtful[:, None] >> positions & 1 == 1] = site.batch.run.poison.byte
    return values


def _are_copies(site: Site, space: Space, found: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which races are between threads that store one result with this one instruction, rounded differently.

    After a butterfly of shuffles every lane holds the sum, but a fused multiply-add rounds each lane's in its
    own way. Triton's shared memory is its compiler's, which stores only such copies.
    """
    first, plan = site.batch.clocks.first, site.batch.run.plan
    are_together = (found["other"] >> TIME_SHIFT == site.batch.run.now) & (found["other"] & WRITE != 0)
    if plan.is_triton and space.name == "shared":
        return are_together
    if values.itemsize < 4:
        return np.zeros_like(are_together)
    lanes = ((found[side][are_together] & THREAD_MASK) - first for side in ("access", "other"))
    mine, theirs = (values[:, each].view(f"f{values.itemsize}") for each in lanes)
    # A small integer, taken for a float, is subnormal or NaN.
    are_floats = np.abs(mine) >= np.finfo(mine.dtype).smallest_normal
    are_near = (mine == theirs) | are_floats & (np.abs(mine - theirs) <= _NEARLY_EQUAL * np.abs(mine))
    are_together[are_together] = are_near.all(axis=0)
    return are_together


def _report(run: Run, space: Space, found: np.ndarray) -> None:
    def began(time: int) -> int:
        return run.issued.get(time, time)

    def party(access: int) -> Party:
        instruction = run.history[began(access >> TIME_SHIFT)]
        return Party(instruction, access & THREAD_MASK, bool(access & WRITE), bool(access & IN_FLIGHT))

    def fault(cause: Cause, race: np.void, side: str, other_side: str) -> Fault:
        address, size = space.address_at(int(race["offset"])), int(race["size"])
        time = began(int(race[side]) >> TIME_SHIFT)
        mine, theirs = party(int(race[side])), party(int(race[other_side]))
        # Before Volta a warp ran in step, and older code relies on that with `volatile`.
        is_old_idiom = (
            mine.thread // WARP_SIZE == theirs.thread // WARP_SIZE
            and {mine.instruction, theirs.instruction} <= run.plan.unpolled
        )
        return Fault(cause, mine, time, space.name, address, size, theirs, may_be_meant=is_old_idiom)

    # The farthest pair is shown. A near one is more often a spare thread's, and harmless.
    evidence = run.evidence
    threads, others = found["access"] & THREAD_MASK, found["other"] & THREAD_MASK
    found = found[
        np.lexsort([threads // size == others // size for size in (WARP_SIZE, run.plan.padded_threads)])
    ]
    if not found["access"][0] & WRITE:
        evidence.suspect(fault(Cause.RACING_READ, found[0], "access", "other"))
        return
    with_writes = found["other"] & WRITE != 0
    if with_writes.any():
        evidence.add(fault(Cause.RACING_WRITE, found[with_writes.argmax()], "access", "other"))
    with_reads = found[~with_writes]
    times = with_reads["other"] >> TIME_SHIFT
    for time in np.unique(times).tolist():
        is_new = (Cause.RACING_READ, run.history[began(time)]) not in evidence.suspects
        if is_new or evidence.kept_races < _MAX_KEPT_RACES:
            same_read = with_reads[times == time]
            evidence.suspect(fault(Cause.RACING_READ, same_read[0], "other", "access"))
            evidence.overwritten[began(time), space.name].append(same_read)
            evidence.kept_races += len(same_read)


def _overwritten(site: Site, places: Places, later: list[np.ndarray]) -> np.ndarray:
    """A bit for each byte of this read that a later write races with.

    Shadow memory kept only some of the threads that read a cell. All of them are in doubt, but for those
    that the writer was synchronised with.
    """
    bits = np.zeros(len(places.offsets), np.int64)
    if not later:
        return bits
    found = np.sort(np.concatenate(later), order="offset")
    threads = site.batch.clocks.first + np.arange(len(bits))
    width = min(int(found["size"].min()), places.size)
    for byte in range(0, places.size, width):
        race = found[found["offset"].searchsorted(places.offsets + byte, "right") - 1]
        is_hit = (race["offset"] <= places.offsets + byte) & (
            places.offsets + byte < race["offset"] + race["size"]
        )
        is_safe = (race["safe_from"] <= threads) & (threads < race["safe_to"])
        bits[is_hit & ~is_safe] |= ((1 << width) - 1) << byte
    return bits
