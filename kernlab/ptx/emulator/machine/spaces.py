"""State spaces: where an address lies, and the bytes that are there.

A kernel never holds a host pointer. Each of its addresses is looked up in a table of regions, and what lies
in no region is a fault. Per-thread values are 2-D arrays over (blocks, threads), with an axis of length 1
wherever they are uniform. A lane is a thread's position in the flattened batch of blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernlab.core.jit import inlined, jit

# The generic address space. Constant and local addresses are generic ones too, and fit 32 bits.
FUNCTIONS_START = 0x5000_0000
CONST_START, CONST_SPACING = 0x6000_0000, 1 << 17  # Twice the most constant memory that there is.
LOCAL_START, LOCAL_WINDOW = 0x7800_0000, 1 << 27
SHARED_START, SHARED_WINDOW = 1 << 32, 1 << 32
GLOBAL_START, GLOBAL_SPACING = 1 << 42, 1 << 36  # No 32-bit index reaches from one array to the next.
ALLOCATION_ALIGNMENT = 256  # As cudaMalloc gives.
NOWHERE = -1  # The offset of a lane that accesses nothing, and the cell of one that is not watched.
SLOTS = 3  # Accesses that each cell of shadow memory remembers.

REGION = np.dtype(
    [
        ("start", np.int64),
        ("end", np.int64),
        ("to_offset", np.int64),  # Added to an address, it gives an offset in `Space.data`.
        ("to_cell", np.int64),  # Added to `offset >> cell_shift`, it gives a cell of `Space.shadow`.
        ("cell_shift", np.int64),
        ("read_only", np.bool_),
        ("watched", np.bool_),  # Whether reads are remembered. An input that is never written needs none.
        ("was_read", np.bool_),
        ("was_written", np.bool_),
    ],
    align=True,
)


class View(NamedTuple):
    """The bytes of a buffer that belong to a strided array. Its last axis runs over an element's bytes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array or a variable, as the kernel addresses it."""

    name: str
    address: int
    size: int
    item_size: int = 1
    content: np.ndarray | None = None  # Bytes; zeros if there are none.
    read_only: bool = False
    is_array: bool = False  # Whether it is the caller's, so that `item_size` is that of its elements.
    views: Sequence[View] = ()  # If there are any, what none of them covers is not the kernel's to write.


def nearest(buffers: Sequence[Buffer], address: int) -> Buffer:
    """The buffer that an address lies in, or lies closest to."""
    return min(buffers, key=lambda each: max(each.address - address, address - each.address - each.size + 1))


class Places(NamedTuple):
    """Where each lane's access lands."""

    offsets: np.ndarray
    cells: np.ndarray
    cell_shifts: np.ndarray
    size: int
    is_watched: bool  # Whether any has a cell.


class Located(NamedTuple):
    """What looking up the addresses of an access came upon. Each is NOWHERE if there was none."""

    outside: int  # A lane.
    misaligned: int  # A lane.
    surprised: int  # A region that is written, but is not watched closely enough for that.
    digest: int  # Of the addresses.


class Space:
    """Global memory; or the shared memory of each block, or the local memory of each thread, of a batch.

    `cell_sizes` gives each buffer's bytes per cell of shadow memory, and no write may be narrower.
    """

    def __init__(
        self, name: str, buffers: Sequence[Buffer], cell_sizes: Sequence[int], copies: int = 1
    ) -> None:
        self.name, self.buffers = name, buffers
        self.regions = np.zeros(len(buffers), REGION)
        offset = cell = 0
        for at, (buffer, cell_size) in enumerate(zip(buffers, cell_sizes, strict=True)):
            # An offset keeps the alignment of its address, so that both fall in the same bank and sector.
            lead, shift = buffer.address % ALLOCATION_ALIGNMENT, cell_size.bit_length() - 1
            start, to_offset = buffer.address, offset + lead - buffer.address
            place = (start, start + buffer.size, to_offset, cell - (offset >> shift), shift)
            self.regions[at] = (*place, buffer.read_only, name != "global", False, False)
            room = -(-(lead + buffer.size) // ALLOCATION_ALIGNMENT) * ALLOCATION_ALIGNMENT
            offset, cell = offset + room, cell + (room >> shift)
        self.stride = offset
        # The system backs zeros with memory only once they are written.
        self.data = np.zeros(max(offset, ALLOCATION_ALIGNMENT) * copies, np.uint8)
        self.shadow = np.zeros((SLOTS, cell * copies), np.int64)
        self.words = {size: self.data.view(f"u{size}") for size in (1, 2, 4, 8)}
        for at, buffer in enumerate(buffers):
            if buffer.content is not None:
                self.bytes_of(at)[:] = buffer.content

    @cached_property
    def published(self) -> np.ndarray:
        """For each cell, the synchronisation event that a thread learns of by reading it."""
        return np.zeros(self.shadow.shape[1], np.int32)

    @property
    def has_published(self) -> bool:
        return "published" in vars(self)

    @cached_property
    def gaps(self) -> np.ndarray | None:
        """For each byte of `data`, whether it lies between the elements of a strided array."""
        strided = [(at, buffer) for at, buffer in enumerate(self.buffers) if buffer.views]
        if not strided:
            return None
        gaps = np.zeros(len(self.data), bool)
        for at, buffer in strided:
            own = gaps[self._span(at)]
            own[:] = True
            for offset, shape, strides in buffer.views:
                np.ndarray(shape, bool, own, offset, strides)[...] = False
        return gaps

    def drop_shadow(self) -> None:
        """Free it, once the run is over."""
        del self.shadow
        vars(self).pop("published", None)

    def bytes_of(self, region: int) -> np.ndarray:
        return self.data[self._span(region)]

    def _span(self, region: int) -> slice:
        start = self.buffers[region].address + int(self.regions[region]["to_offset"])
        return slice(start, start + self.buffers[region].size)

    def address_at(self, offset: int) -> int:
        starts = self.regions["start"] + self.regions["to_offset"]
        offset %= self.stride
        return offset - int(self.regions["to_offset"][starts.searchsorted(offset, "right") - 1])

    def locate(
        self, addresses: np.ndarray, mask: np.ndarray, blocks: int, size: int, writes: bool
    ) -> tuple[Places, Located]:
        threads = mask.shape[1]
        lanes = blocks * threads
        arrays = np.empty(lanes, np.int64), np.empty(lanes, np.int64), np.empty(lanes, np.uint8)
        if addresses.shape[1] != threads:
            addresses = addresses.repeat(threads, axis=1)
        per_thread = self.stride if self.name == "local" else 0
        per_block = self.stride if self.name == "shared" else per_thread * threads
        *found, is_watched = _locate(
            addresses, mask, self.regions, per_block, per_thread, writes, *arrays, size
        )
        return Places(*arrays, size, is_watched), Located(*found)


@jit
def _locate(
    addresses: np.ndarray,
    mask: np.ndarray,
    regions: np.ndarray,
    per_block: int,
    per_thread: int,
    writes: bool,
    offsets: np.ndarray,
    cells: np.ndarray,
    cell_shifts: np.ndarray,
    size: int,
) -> tuple[int, int, int, int, bool]:
    """A block's lanes mostly share a region, so each region that turns up claims all of its own at once."""
    outside = misaligned = surprised = NOWHERE
    digest, is_watched, threads = 0, False, mask.shape[1]
    for block in range(len(offsets) // threads):
        first_lane = block * threads
        row, active = addresses[block % len(addresses)], mask[block % len(mask)]
        found, waiting = offsets[first_lane : first_lane + threads], 0
        for thread in range(threads):
            found[thread], cells[first_lane + thread] = NOWHERE, NOWHERE
            waiting += active[thread]
            digest += active[thread] * row[thread] * (2 * (first_lane + thread) + 1)
        for thread in range(threads):
            if not waiting:
                break
            if not active[thread] or found[thread] != NOWHERE:
                continue
            at = _region_of(regions, row[thread], size, writes)
            if at == NOWHERE or row[thread] & (size - 1):
                if at == outside == NOWHERE:
                    outside = first_lane + thread
                if at != NOWHERE and misaligned == NOWHERE:
                    misaligned = first_lane + thread
                continue
            region = regions[at]
            if writes and (size < 1 << region.cell_shift or region.was_read > region.watched):
                surprised = at
            region.was_written |= writes
            region.was_read |= not writes
            region.watched |= writes
            start, last, to_offset = region.start, region.end - size, region.to_offset + block * per_block
            for other in range(threads):
                is_its = (
                    active[other]
                    & (start <= row[other])
                    & (row[other] <= last)
                    & (row[other] & (size - 1) == 0)
                )
                found[other] = row[other] + to_offset + other * per_thread if is_its else found[other]
                waiting -= is_its
            if region.watched:
                is_watched, shift, to_cell = True, region.cell_shift, region.to_cell
                own_cells, own_shifts = (
                    cells[first_lane : first_lane + threads],
                    cell_shifts[first_lane : first_lane + threads],
                )
                for other in range(threads):
                    is_its = (found[other] != NOWHERE) & (start <= row[other]) & (row[other] <= last)
                    own_cells[other] = (found[other] >> shift) + to_cell if is_its else own_cells[other]
                    own_shifts[other] = shift if is_its else own_shifts[other]
    return outside, misaligned, surprised, digest, is_watched


@inlined
def _region_of(regions: np.ndarray, address: int, size: int, writes: bool) -> int:
    for at in range(len(regions)):
        if regions[at].start <= address <= regions[at].end - size and not (writes and regions[at].read_only):
            return at
    return NOWHERE


@jit
def gather(words: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> None:
    """Fill `values[element, lane]`. A lane that accesses nothing gets 0."""
    shift = _log2(words.itemsize)
    for element in range(len(values)):
        into = values[element]
        for lane in range(len(offsets)):
            is_active = offsets[lane] != NOWHERE
            into[lane] = words[np.uint64(is_active * ((offsets[lane] >> shift) + element))] * is_active


@jit
def scatter(words: np.ndarray, offsets: np.ndarray, values: np.ndarray, changed: np.ndarray) -> int:
    """Write `values[element, lane]`, and give a digest of them. `changed` gets a bit for each byte."""
    shift, digest = _log2(words.itemsize), 0
    element_bits = (1 << words.itemsize) - 1
    for lane in range(len(offsets)):
        changed[lane] = 0
        if offsets[lane] == NOWHERE:
            continue
        for element in range(len(values)):
            at, value = (offsets[lane] >> shift) + element, values[element, lane]
            if words[at] != value:
                changed[lane] |= element_bits << (element << shift)
            words[at] = value
            digest = (digest ^ digest >> 32) * 31 + np.int64(value)  # type: ignore[assignment]
    return digest


@inlined
def _log2(size: int) -> int:
    return (size > 1) + (size > 2) + (size > 4)
