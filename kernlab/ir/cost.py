"""What a kernel costs: FLOPs and bytes in all, and sectors or bank conflicts for each warp's access."""

from collections import defaultdict
from math import prod
from typing import NamedTuple

import numpy as np

from kernlab.ir.bounds import launch_axes
from kernlab.ir.evaluate import Guards, Values, box_of, grid, scatter, volume
from kernlab.ir.lengths import elements, shapes_of
from kernlab.ir.ops import BINARY, PREDICATES, UNARY, WARP, Kernel, Op, dependencies
from kernlab.ir.search import Searcher

SECTOR_BYTES, BANKS, BANK_BYTES = 32, 32, 4

_FLOPS = dict.fromkeys(BINARY - PREDICATES | UNARY, 1) | {"mad": 2, "reduce": 1, "reduce_tile": 1}
_TILE_PRODUCT = 2 * 32**3
_COUNTING_WORK = 1 << 23  # Ops times points, past which a guard is taken to hold everywhere.
_SAMPLES = [0, 1, *range(64, 70)]  # Of the points of `scatter`: the first, the last and six inside.
_BATCH = 512  # Accesses whose addresses are held at once.


class Totals(NamedTuple):
    flops: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    is_upper_bound: bool = False


def buffer_bytes(kernel: Kernel, buffers: list[Op]) -> int | None:
    sizes = [(kernel.lengths.get(op), op.dtype.bits // 8) for op in buffers if op.dtype]
    return None if any(length is None for length, _ in sizes) else sum(prod(size) for size in sizes)  # type: ignore[arg-type]


def totals(kernel: Kernel, searcher: Searcher) -> Totals:
    """Nothing is known of a kernel with an opaque op, or with a launch or loop of unknown length."""
    if kernel.opaque:
        return Totals()
    if kernel.is_graph:
        return _graph_totals(kernel)
    per_run: dict[Op | None, list[float]] = defaultdict(lambda: [0, 0, 0])  # By block.
    inner: dict[Op | None, Op] = {}
    for op in kernel.ops:
        kind, dtype = op.kind, op.dtype
        if kind in _FLOPS:
            column, amount = 0, _FLOPS[kind] * (op.width or 1) if dtype and not dtype.exact else 0
        elif kind in ("load", "store") and (buffer := op.args[0]).dtype:
            is_global = str(buffer.detail).startswith("global")
            column, amount = 1 + (kind == "store"), is_global * op.detail.elements * buffer.dtype.bits // 8
        elif kind == "wmma":
            column, amount = 0, 2 * prod(op.detail) // WARP
        else:
            column, amount = 0, _TILE_PRODUCT * (kind == "matmul_tile")
        if amount:
            per_run[op.block][column] += amount
            inner[op.block] = op
    sums: list[int | None] = [0, 0, 0]
    is_upper_bound = False
    for block, amounts in per_run.items():
        runs, is_exact = _runs(inner[block], kernel, searcher)
        is_upper_bound |= not is_exact
        for column, amount in enumerate(amounts):
            if amount and (total := sums[column]) is not None:
                sums[column] = None if runs is None else total + runs * int(amount)
    return Totals(sums[0], sums[1], sums[2], is_upper_bound)


def _graph_totals(kernel: Kernel) -> Totals:
    """The arithmetic that the graph states, and each buffer moved once."""
    shapes = shapes_of(kernel)
    counts = [
        (_FLOPS[op.kind], elements(shapes.get(op.args[0] if op.kind == "reduce" else op)))
        for op in kernel.ops
        if op.kind in _FLOPS and op.dtype and not op.dtype.exact
    ]
    flops = None if any(size is None for _, size in counts) else sum(prod(pair) for pair in counts)  # type: ignore[arg-type]
    sides = ([op for op in kernel.params if op.detail == side] for side in ("global", "global mut"))
    read, written = (buffer_bytes(kernel, buffers) for buffers in sides)
    return Totals(flops, read, written)


def _runs(op: Op, kernel: Kernel, searcher: Searcher) -> tuple[int | None, bool]:
    """How often `op` runs over all threads, and whether that is exact or only an upper bound."""
    loops = [loop for loop in op.enclosing() if loop.kind == "for"]
    if not all(loop.exact and (loop.args[0].exact or loop.length is not None) for loop in loops):
        return None, True
    if any(axis.length is None for axis in kernel.launch_axes):
        return None, True
    guards = searcher.guards(op)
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
    groups: dict[tuple[bool, int, int], list[tuple[Op, Guards]]] = defaultdict(list)
    for op in kernel.accesses:
        buffer, index = op.args[0], op.args[1]
        if (
            buffer.detail in ("global", "global mut", "local")
            and index.exact
            and not op.detail.name.startswith("Tile")
        ):
            item = buffer.dtype.bits // 8  # type: ignore[union-attr]
            if (size := item * op.detail.elements) <= BANKS * BANK_BYTES:
                groups[buffer.detail == "local", item, size].append((op, searcher.guards(op)))
    costs = {}
    for (is_local, item, size), accesses in groups.items():
        for start in range(0, len(accesses), _BATCH):
            batch = accesses[start : start + _BATCH]
            if sampled := _sample_warps(batch, threads, searcher):
                indices, active = sampled
                measure = _bank_passes if is_local else _sectors
                actual, least = measure(indices * item, size, active)
                warps = active.any(axis=-1).sum(axis=-1)
                for (op, _), cost, best, n in zip(batch, actual.sum(-1), least.sum(-1), warps, strict=True):
                    if n:
                        costs[op] = cost / n, best / n
    return costs


def _sample_warps(
    accesses: list[tuple[Op, Guards]], threads: list[Op], searcher: Searcher
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each access's index and whether it runs, by sample and lane. Axis 0 of the threads varies fastest."""
    conditions = {op.block: guards.exact for op, guards in accesses}
    roots = [op.args[1] for op, _ in accesses] + [each for exact in conditions.values() for each in exact]
    ops = dependencies(roots, 1 << 15)
    if ops is None or not searcher.afford(len(ops) << 10):
        return None
    points = {axis: values[_SAMPLES, None] for axis, values in scatter(box_of(ops)).items()}
    sizes = [axis.length or 1 for axis in threads]
    warps = np.linspace(0, (prod(sizes) - 1) // WARP, len(_SAMPLES)).round().astype(np.int64)
    thread = rest = warps[:, None] * WARP + np.arange(WARP)
    for axis, size in zip(threads, sizes, strict=True):
        rest, points[axis] = np.divmod(rest, size)
    values = Values(ops, points)
    running = {
        block: values.running(exact)[0] & (thread < prod(sizes)) for block, exact in conditions.items()
    }
    indices = np.empty((len(accesses), *thread.shape), np.int64)
    for row, (op, _) in zip(indices, accesses, strict=True):
        row[...] = values[op.args[1]]
    return indices, np.array([running[op.block] for op, _ in accesses])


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
