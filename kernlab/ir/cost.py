"""What a kernel costs: FLOPs and bytes in all, and sectors or bank conflicts for each warp's access."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from kernlab.ir.bounds import launch_axes
from kernlab.ir.evaluate import Points, Values, box_of, grid, scatter, volume
from kernlab.ir.lengths import elements, shapes_of
from kernlab.ir.ops import BINARY, PREDICATES, UNARY, WARP, Kernel, Op, dependencies, nesting
from kernlab.ir.search import Searcher

SECTOR_BYTES, BANKS, BANK_BYTES = 32, 32, 4

_FLOPS = dict.fromkeys(BINARY - PREDICATES | UNARY, 1) | {"mad": 2, "reduce": 1, "reduce_tile": 1}
_GLOBAL = ("global", "global mut")
_TILE_PRODUCT = 2 * 32**3
_COUNTING_WORK = 1 << 23  # Ops times points, past which a guard is taken to hold everywhere.
_SAMPLES = [0, 1, *range(64, 70)]  # Of the points of `scatter`: the first, the last and six inside.
_SAMPLED_OPS = 1 << 16  # Index arithmetic past which warps are not sampled, which bounds the memory.
_BATCH = 512  # Accesses whose addresses are held at once.


class Totals(NamedTuple):
    flops: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    is_upper_bound: bool = False


def _weighted_sum(terms: Iterable[tuple[int, int | None]]) -> int | None:
    """The sum of weight times count; unknown if a count is."""
    products = [None if n is None else weight * n for weight, n in terms if weight]
    return None if None in products else sum(filter(None, products))


def buffer_bytes(kernel: Kernel, buffers: list[Op]) -> int | None:
    return _weighted_sum((op.dtype.bits // 8, kernel.lengths.get(op)) for op in buffers if op.dtype)


def totals(kernel: Kernel, searcher: Searcher) -> Totals:
    """Nothing is known of a kernel with an opaque op, or with a launch or loop of unknown length."""
    if kernel.opaque:
        return Totals()
    if kernel.is_graph:
        return _graph_totals(kernel)
    per_run: dict[Op | None, list[int]] = defaultdict(lambda: [0, 0, 0])  # FLOPs, reads and writes, by block.
    for op in kernel.ops:
        kind = op.kind
        if kind in _FLOPS and op.dtype and not op.dtype.exact:
            per_run[op.block][0] += _FLOPS[kind] * (op.width or 1)
        elif kind in ("wmma", "matmul_tile"):
            per_run[op.block][0] += 2 * prod(op.detail) // WARP if kind == "wmma" else _TILE_PRODUCT
    for op in kernel.accesses:
        if (buffer := op.args[0]).detail in _GLOBAL and buffer.dtype:
            per_run[op.block][1 + (op.kind == "store")] += op.detail.elements * buffer.dtype.bits // 8
    runs = {block: _runs(block, kernel, searcher) for block in per_run}
    flops, read, written = (
        _weighted_sum((amounts[column], runs[block][0]) for block, amounts in per_run.items())
        for column in range(3)
    )
    return Totals(flops, read, written, not all(is_exact for _, is_exact in runs.values()))


def _graph_totals(kernel: Kernel) -> Totals:
    """The arithmetic that the graph states, and each buffer moved once."""
    shapes = shapes_of(kernel)
    flops = _weighted_sum(
        (_FLOPS[op.kind], elements(shapes.get(op.args[0] if op.kind == "reduce" else op)))
        for op in kernel.ops
        if op.kind in _FLOPS and op.dtype and not op.dtype.exact
    )
    sides = ([op for op in kernel.params if op.detail == side] for side in _GLOBAL)
    read, written = (buffer_bytes(kernel, buffers) for buffers in sides)
    return Totals(flops, read, written)


def _runs(block: Op | None, kernel: Kernel, searcher: Searcher) -> tuple[int | None, bool]:
    """How often `block` runs over all threads, and whether that is exact or only an upper bound."""
    loops = [loop for loop in nesting(block) if loop.kind == "for"]
    if not all(loop.exact and (loop.args[0].exact or loop.length is not None) for loop in loops):
        return None, True
    if any(axis.length is None for axis in kernel.launch_axes):
        return None, True
    guards = searcher.guards(block)
    runs = prod(axis.length or 0 for axis in kernel.launch_axes) * volume(box_of(loops))
    if not guards.exact:
        return runs, guards.complete
    ops = searcher.dependencies(guards.exact)
    if (
        ops is None
        or (work := volume(box := box_of(ops)) * len(ops)) > _COUNTING_WORK
        or not searcher.afford(work)
    ):
        return runs, False
    running = Values(ops, grid(box)).running(guards.exact)[1]
    return runs * int(np.count_nonzero(running)) // running.size, guards.complete


def warp_costs(kernel: Kernel, searcher: Searcher) -> dict[Op, tuple[float, float]]:
    """For each access to global or local memory, its mean cost over sampled warps, and the least possible.

    The cost is in sectors for global memory, and in passes through the banks for local memory.
    """
    threads = launch_axes(kernel, "local_index")
    if not threads or not 0 < prod(axis.length or 0 for axis in threads) < 1 << 32:
        return {}
    groups: dict[tuple[bool, int, int], list[Op]] = defaultdict(list)
    for op in kernel.accesses:
        buffer, layout = op.args[0], op.detail
        if buffer.detail in (*_GLOBAL, "local") and buffer.dtype and op.args[1].exact:
            item = buffer.dtype.bits // 8
            if (size := item * layout.elements) <= BANKS * BANK_BYTES and not layout.name.startswith("Tile"):
                groups[buffer.detail == "local", item, size].append(op)
    accesses = [op for group in groups.values() for op in group]
    guards = {op.block: searcher.guards(op.block).exact for op in accesses}
    ops = dependencies([*(op.args[1] for op in accesses), *chain(*guards.values())], _SAMPLED_OPS)
    if not ops:
        return {}
    points, exists = _sample_warps(ops, threads)
    values = Values(ops, points)
    costs: dict[Op, tuple[float, float]] = {}
    for (is_local, item, size), group in groups.items():
        for start in range(0, len(group), _BATCH):
            batch = group[start : start + _BATCH]
            indices = np.empty((len(batch), *exists.shape), np.int64)
            active = np.empty(indices.shape, bool)
            for at, op in enumerate(batch):
                indices[at], active[at] = values[op.args[1]], values.running(guards[op.block])[0] & exists
            actual, least = (_bank_passes if is_local else _sectors)(indices * item, size, active)
            sums = (counts.sum(-1).tolist() for counts in (actual, least, active.any(-1)))
            costs |= {op: (cost / n, best / n) for op, cost, best, n in zip(batch, *sums, strict=True) if n}
    return costs


def _sample_warps(ops: list[Op], threads: list[Op]) -> tuple[Points, np.ndarray]:
    """Points by sample and lane, and which of those lanes exist. Axis 0 of the threads varies fastest."""
    points = {axis: values[_SAMPLES, None] for axis, values in scatter(box_of(ops)).items()}
    sizes = [axis.length or 1 for axis in threads]
    warps = np.linspace(0, (prod(sizes) - 1) // WARP, len(_SAMPLES)).round().astype(np.int64)
    thread = rest = warps[:, None] * WARP + np.arange(WARP)
    for axis, size in zip(threads, sizes, strict=True):
        rest, points[axis] = np.divmod(rest, size)
    return points, thread < prod(sizes)


def _distinct(
    addresses: np.ndarray, size: int, active: np.ndarray, unit: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `unit`-byte pieces that the lanes touch, sorted along the last axis, and the first of each."""
    offsets = np.unique([*range(0, size, unit), size - 1])
    if size <= unit and not size & (size - 1) and not np.any(addresses % size):
        offsets = offsets[:1]
    idle = np.iinfo(np.int64).max
    pieces = np.where(active[..., None], (addresses[..., None] + offsets) // unit, idle)
    pieces = np.sort(pieces.reshape(*addresses.shape[:-1], -1))
    return pieces, np.diff(pieces, append=idle) != 0


def _sectors(addresses: np.ndarray, size: int, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    wanted = _distinct(addresses, 1, active, 1)[1].sum(-1) * size
    sectors = _distinct(addresses, size, active, SECTOR_BYTES)[1].sum(-1)
    return sectors, np.minimum(sectors, -(-wanted // SECTOR_BYTES))


def _bank_passes(addresses: np.ndarray, size: int, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lanes that want one word share it. Wide accesses are served half or a quarter of a warp at a time."""
    phases = min(WARP, 1 << ((size - 1) // BANK_BYTES).bit_length())
    addresses, active = (array.reshape(*array.shape[:-1], phases, -1) for array in (addresses, active))
    words, first = _distinct(addresses, size, active, BANK_BYTES)
    rows = np.arange(first[..., 0].size).reshape(*first.shape[:-1], 1)
    per_bank = np.bincount((rows * BANKS + words % BANKS)[first], minlength=rows.size * BANKS)
    return per_bank.reshape(*rows.shape[:-1], BANKS).max(-1).sum(-1), active.any(-1).sum(-1)
