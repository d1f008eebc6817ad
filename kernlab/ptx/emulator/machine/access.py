"""Loads, stores and atomics: each is located, counted, checked and then carried out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernlab.hardware.architectures import WARP_SIZE
from kernlab.ptx.emulator.machine import races
from kernlab.ptx.emulator.machine.atomics import Update, update_each, values_of
from kernlab.ptx.emulator.machine.counters import count_sectors, count_wavefronts
from kernlab.ptx.emulator.machine.evidence import Cause, Fault, Stopped
from kernlab.ptx.emulator.machine.ordering import pass_on
from kernlab.ptx.emulator.machine.spaces import (
    LOCAL_START,
    LOCAL_WINDOW,
    NOWHERE,
    SHARED_START,
    SHARED_WINDOW,
    Places,
    Space,
    gather,
    scatter,
)
from kernlab.ptx.emulator.machine.state import COUNTED_SPACES, InFlight, Replan, Site, select
from kernlab.ptx.emulator.machine.watch import NO_DOUBTS, Written, poisoned, watch, watch_peek

_MAX_BAD_ACCESSES = 2000  # A GPU stops at the first. Going on finds more, but a search may never end.
_LOCAL_WORD = 4  # Local memory interleaves the threads of a warp word by word.


class Manner(NamedTuple):
    """How an access is made."""

    space: str | None  # None for a generic address.
    is_strong: bool = False
    releases: bool = False
    queue: str | None = None  # Where it is waited for, if it is asynchronous.
    is_counted: bool = True
    is_block_scoped: bool = False


def load(site: Site, manner: Manner, addresses: np.ndarray, size: int, count: int = 1) -> np.ndarray:
    """`count` words of `size` bytes for each thread, as an array over (word, block, thread)."""
    if manner.space in ("param", "const") and addresses.size == 1 and addresses[0, 0] < LOCAL_START:
        constant = peek(site, int(addresses[0, 0]), 0)[: size * count]
        if len(constant) == size * count and addresses[0, 0] % len(constant) == 0:
            return constant.view(f"u{size}").reshape(count, 1, 1)
    run = site.batch.run
    if site.instruction in run.plan.guesses:
        manner = manner._replace(is_strong=True)
    result = None
    for space, part, places in _locate(site, manner, addresses, size * count, writes=False):
        values: np.ndarray = np.empty((count, len(places.offsets)), f"u{size}")
        gather(space.words[size], places.offsets, values)
        if site.instruction in run.plan.peeks and space is run.memory and places.is_watched:
            watch_peek(site, places)
        if manner.is_strong:
            _pass_on(site, manner, space, places.cells, acquires=True, writes=False)
        doubtful = _watch(site, manner, space, places, 0)
        if doubtful is not NO_DOUBTS:
            values = poisoned(site, values, doubtful)
        values = values.reshape(count, *site.batch.shape)
        result = values if result is None else select(part, values, result)
    assert result is not None
    return result


def store(site: Site, manner: Manner, addresses: np.ndarray, words: Sequence[np.ndarray]) -> None:
    run, size = site.batch.run, words[0].itemsize
    values = np.empty((len(words), *site.batch.shape), f"u{size}")
    for into, word in zip(values, words, strict=True):
        into[...] = word.view(values.dtype)
    for space, _, places in _locate(site, manner, addresses, size * len(words), writes=True):
        changed = np.empty(len(places.offsets), np.int64)
        digest = scatter(space.words[size], places.offsets, values.reshape(len(words), -1), changed)
        run.changes += bool(changed.any())
        if space is run.memory:
            run.digest(site.instruction, digest)
        _watch(site, manner, space, places, races.WRITE, Written(values.reshape(len(words), -1), changed))
        if manner.is_strong:
            _pass_on(site, manner, space, places.cells, acquires=False, writes=True)


def update(
    site: Site,
    manner: Manner,
    addresses: np.ndarray,
    how: Update,
    operands: Sequence[np.ndarray],
    second: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Update consecutive words atomically, one for each operand, and give their old values."""
    batch, size = site.batch, operands[0].itemsize
    halves = values_of(operands[0].dtype if how == Update.ADD_HALF else np.dtype(np.uint8))

    def as_bits(values: np.ndarray) -> np.ndarray:
        return batch.spread(values.view(f"u{values.itemsize}").astype(np.int64)).ravel()

    olds = np.zeros((len(operands), math.prod(batch.shape)), np.int64)
    for space, _, places in _locate(site, manner, addresses, size * len(operands), writes=True):
        is_here, is_global = places.offsets != NOWHERE, space is batch.run.memory
        _pass_on(site, manner, space, places.cells, acquires=True, writes=False)
        doubtful = _watch(site, manner, space, places, races.WRITE, reads=True)
        if doubtful is not NO_DOUBTS and (poison := batch.run.poison):
            space.data[places.offsets[doubtful != 0, None] + np.arange(places.size)] = poison.byte
        # Only the atomics of global memory flush subnormals.
        exactly = Update.ADD_F32_FLUSHED if how == Update.ADD_F32 and is_global else how
        old, changed = np.empty((2, len(is_here)), np.int64)
        for at, operand in enumerate(operands):
            offsets = np.where(is_here, places.offsets + at * size, NOWHERE)
            bits, more = as_bits(operand), as_bits(operand if second is None else second)
            digest = update_each(space.data, offsets, size, exactly.value, bits, more, halves, old, changed)
            olds[at] |= old
            batch.run.changes += bool(changed.any())
            if is_global:
                batch.run.digest(site.instruction, digest)
        # A compare-and-swap that fails writes nothing, and so publishes nothing.
        cells = np.where(changed, places.cells, NOWHERE) if how == Update.CAS else places.cells
        _pass_on(site, manner, space, cells, acquires=True, writes=True)
    return list(olds.astype(f"u{size}").reshape(-1, *batch.shape))


def peek(site: Site, address: int, lane: int) -> np.ndarray:
    """The bytes from a generic address to the end of its buffer, unchecked and uncounted."""
    batch = site.batch
    space, copy = batch.run.memory, 0
    if 0 <= address - SHARED_START < SHARED_WINDOW:
        space, copy, address = batch.shared, lane // batch.shape[1], address - SHARED_START
    elif 0 <= address - LOCAL_START < LOCAL_WINDOW:
        space, copy = batch.local, lane
    for buffer, to_offset in zip(space.buffers, space.regions["to_offset"].tolist(), strict=True):
        if buffer.address <= address < buffer.address + buffer.size:
            shift = to_offset + copy * space.stride
            return space.data[address + shift : buffer.address + buffer.size + shift]
    return space.data[:0]


def wait(site: Site, queue_name: str, pending: int | None) -> None:
    """Complete each thread's asynchronous accesses, but for its last `pending` groups. With None, all."""
    batch = site.batch
    queue = batch.queues[queue_name]
    for access in list(queue.accesses):
        is_due = site.mask if pending is None else site.mask & (queue.committed - access.group > pending)
        if not is_due.any():
            continue
        _, cells, cell_shifts, size, _ = access.places
        landing, now = batch.spread(is_due).ravel(), batch.run.tick(site.instruction)
        batch.run.issued[now] = access.time
        races.land(
            batch.shared.shadow, np.where(landing, cells, NOWHERE), cell_shifts, size, access.time, now
        )
        cells[landing] = NOWHERE
        if cells.max() == NOWHERE:
            queue.accesses.remove(access)


def _route(
    site: Site, name: str | None, addresses: np.ndarray
) -> Iterator[tuple[Space, np.ndarray, np.ndarray]]:
    """Each space that the addresses point into, with the addresses in it and the threads that use them."""
    batch, mask = site.batch, site.mask
    if name in ("global", "const"):
        yield batch.run.memory, addresses, mask
    elif name == "shared":
        yield batch.shared, addresses & (SHARED_WINDOW - 1), mask
    elif name == "local":
        yield batch.local, addresses, mask
    else:
        in_shared = mask & (addresses // SHARED_WINDOW == SHARED_START // SHARED_WINDOW)
        in_local = mask & (addresses // LOCAL_WINDOW == LOCAL_START // LOCAL_WINDOW)
        elsewhere = mask & ~(in_shared | in_local)
        if in_shared.any():
            yield batch.shared, addresses - SHARED_START, in_shared
        if in_local.any():
            yield batch.local, addresses, in_local
        if elsewhere.any() or not mask.any():
            yield batch.run.memory, addresses, elsewhere


def _locate(
    site: Site, manner: Manner, addresses: np.ndarray, size: int, writes: bool
) -> Iterator[tuple[Space, np.ndarray, Places]]:
    batch, run = site.batch, site.batch.run
    for space, own, mask in _route(site, manner.space, addresses):
        now = run.tick(site.instruction)
        if space.name == "local":
            space.regions["end"] = site.stack_end
        places, found = space.locate(own, mask, batch.shape[0], size, writes)
        run.digest(site.instruction, found.digest)
        if found.surprised != NOWHERE and run.is_checking and not run.poison:
            cell_sizes = list(run.plan.cell_sizes)
            cell_sizes[found.surprised] = min(cell_sizes[found.surprised], size)
            raise Replan(
                replace(run.plan, cell_sizes=cell_sizes, watched=run.plan.watched | {found.surprised})
            )
        counted = places.offsets
        if run.plan.is_unbounded:
            counted = np.where(mask, batch.spread(own) & (1 << 62) - 1, NOWHERE).ravel()
            bits = int(np.bitwise_or.reduce(counted[counted != NOWHERE]))
            run.address_bits[site.instruction] = run.address_bits.get(site.instruction, 0) | bits
        elif run.is_checking:
            for cause, lane in ((Cause.OUTSIDE, found.outside), (Cause.MISALIGNED, found.misaligned)):
                if lane != NOWHERE:
                    party, address = batch.party(site.instruction, lane, writes), batch.spread(own).flat[lane]
                    run.evidence.add(Fault(cause, party, now, space.name, int(address), size))
                    run.bad_accesses += 1
            if writes and space.gaps is not None:
                _drop_writes_to_gaps(site, space, space.gaps, places)
            if run.bad_accesses > _MAX_BAD_ACCESSES:
                raise Stopped
        if manner.is_counted:
            _count(site, space, counted, size, writes, is_uniform=len(own) == len(mask) == 1)
        yield space, mask, places


def _drop_writes_to_gaps(site: Site, space: Space, gaps: np.ndarray, places: Places) -> None:
    run, offsets = site.batch.run, places.offsets
    strays = (offsets != NOWHERE) & (gaps[offsets] | gaps[offsets + places.size - 1])
    if strays.any():
        lane = int(strays.argmax())
        party, address = site.batch.party(site.instruction, lane, True), space.address_at(int(offsets[lane]))
        run.evidence.add(Fault(Cause.OUTSIDE, party, run.now, space.name, address, places.size, detail="gap"))
        run.bad_accesses += 1
        offsets[strays] = places.cells[strays] = NOWHERE


def _count(site: Site, space: Space, offsets: np.ndarray, size: int, writes: bool, is_uniform: bool) -> None:
    batch, at = site.batch, COUNTED_SPACES.index(space.name)
    traffic, weights = batch.run.traffic[site.instruction, at : at + 1], batch.weights
    if is_uniform and space.name != "global":  # Every block does the same, so one is counted for all.
        offsets, weights = offsets[: batch.shape[1]], batch.total_weight
    if space.name == "shared":
        fusion = batch.run.plan.fusions.get(site.instruction, (size, 0))
        count_wavefronts(traffic, offsets, size, writes, weights, batch.scratch, *fusion)
        return
    if space.name == "local":
        word, lane = offsets % space.stride // _LOCAL_WORD, np.arange(len(offsets))
        interleaved = (
            lane // WARP_SIZE * space.stride + word * _LOCAL_WORD
        ) * WARP_SIZE + lane % WARP_SIZE * size
        offsets = np.where(offsets == NOWHERE, NOWHERE, interleaved)
    count_sectors(traffic, offsets, size, writes, weights, batch.l1, batch.scratch)


def _watch(
    site: Site,
    manner: Manner,
    space: Space,
    places: Places,
    flags: int,
    written: Written | None = None,
    reads: bool = False,
) -> np.ndarray:
    batch = site.batch
    if not (places.is_watched and batch.run.is_checking):
        return NO_DOUBTS
    if manner.is_strong and not (space.name == "shared" and site.instruction in batch.run.plan.unpolled):
        flags |= races.STRONG | (races.BLOCK_SCOPED if manner.is_block_scoped else 0)
    if manner.queue:
        flags |= races.IN_FLIGHT
        queue = batch.queues[manner.queue]
        queue.accesses.append(InFlight(places, batch.run.now, queue.committed))
    return watch(site, space, places, flags, written, reads or not flags & races.WRITE)


def _pass_on(
    site: Site, manner: Manner, space: Space, cells: np.ndarray, acquires: bool, writes: bool
) -> None:
    batch, run = site.batch, site.batch.run
    if not (run.plan.publishes or run.plan.assumes_fences):
        return
    released = run.now + 1 if writes and (manner.releases or run.plan.assumes_fences) else 0
    is_global = space is run.memory
    if is_global and run.plan.has_block_scope:
        pass_on(
            batch.clocks, batch.published, batch.published_cells(cells), acquires, writes, released, False
        )
    if not (is_global and manner.is_block_scoped):
        pass_on(batch.clocks, space.published, cells, acquires, writes, released, is_global)
