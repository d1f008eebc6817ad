"""Following one op: what it depends on, what uses it, and its value for each thread and iteration."""

from typing import NamedTuple

import numpy as np

from kernlab.display.text import join
from kernlab.ir.evaluate import Box, Points, Values, box_of, evenly_spaced, guards_of, volume
from kernlab.ir.ops import ACCESSES, I64, IrKernel, Op, Range, dependencies
from kernlab.ir.search import MAX_DEPENDENCIES, Searcher, Witness

_POINTS = 1024  # About one for each pixel of the chart's width.
_MOST_PASSES = 8  # Each follows a value once more round a loop. The cap keeps a widget's step short.


class Trace(NamedTuple):
    """A value at evenly spaced points of the threads and iterations that it depends on."""

    title: str
    extent: str = ""  # The axes and their ranges, in words.
    values: np.ndarray = np.empty(0)
    running: np.ndarray = np.empty(0, bool)
    limits: Range | None = None  # Of an index, for the access to stay in its buffer.


def upstream(kernel: IrKernel, chosen: Op) -> set[Op]:
    """What `chosen` depends on, through operands, blocks and buffers."""
    found = {chosen}
    read = {chosen.buffer} if chosen.kind == "load" else set()
    for _ in range(_MOST_PASSES):
        known = len(found)
        for op in reversed(kernel.ops):
            if op in found or (op.kind == "store" and op.buffer in read):
                found.update([op, *op.args, op.block or op])
                if op.kind == "load":
                    read.add(op.buffer)
        if len(found) == known:
            break
    return {op for op in found if op.kind != "undefined"} - {chosen}


def downstream(kernel: IrKernel, chosen: Op) -> set[Op]:
    """What depends on `chosen`, through operands, guards and buffers."""
    found = {chosen}
    written = {chosen.buffer} if chosen.kind == "store" else set()
    for _ in range(_MOST_PASSES):
        known = len(found)
        for op in kernel.ops:
            is_guarded = op.block is not None and op.block.kind == "if" and op.block in found
            if is_guarded or not found.isdisjoint(op.args) or (op.kind == "load" and op.buffer in written):
                found.add(op)
                if op.kind == "store":
                    written.add(op.buffer)
        if len(found) == known:
            break
    return found - {chosen}


def trace(kernel: IrKernel, op: Op, is_out_of_bounds: bool = False) -> Trace:
    """The values of `op`; of an access, its index; of an `if`, its condition.

    For an access that is known to go out of bounds, one of the points is a thread that does.
    """
    value, limits, title = op, None, f"{op.name}"
    if op.kind == "if":
        value, title = op.args[0], f"The condition {op.args[0].name}"
    elif op.kind in ACCESSES and not kernel.is_graph:
        value, title = op.index, f"The index {op.index.name} into {op.buffer.name}"
        if (length := kernel.lengths.get(op.buffer)) is not None:
            limits = 0, length - op.layout.most_reach
    conditions = guards_of(op.block).exact
    ops = dependencies([value, *conditions], MAX_DEPENDENCIES) if value.exact else None
    if not ops:
        return Trace("Not computed from indices alone")
    box = box_of(ops)
    points = evenly_spaced(box, _POINTS)
    # With no length, only an index below 0 is known to be out of bounds.
    allowed = limits or (0, int(I64.highest))
    if is_out_of_bounds and (witness := Searcher(kernel).within(value, allowed, op).witness):
        _put_among(points, box, witness)
    values = Values(ops, points)
    is_computed = values.running(conditions).surely & ~values.undefined(value)
    shown, running = np.broadcast_arrays(values[value], is_computed)
    if is_out_of_bounds and not limits:
        limits = 0, max(int(shown.max()), 0)
    if shown.dtype == bool:
        shown = shown.astype(np.uint8)
    if not running.all():
        title += ": grey where it does not run"
    return Trace(title, _extent(box), shown, running, limits)


def _put_among(points: Points, box: Box, witness: Witness) -> None:
    """Let a witness replace the nearest of evenly spaced points, which can well miss a single thread."""
    at = {axis: witness.point.get(axis, low) for axis, (low, _) in box.items()}
    place = 0
    for axis, (low, high) in box.items():
        place = place * (high - low + 1) + at[axis] - low
    for axis, values in points.items():
        values[place * (len(values) - 1) // max(volume(box) - 1, 1)] = at[axis]


def _extent(box: Box) -> str:
    if not box:
        return ""
    spans = join(f"{axis.name} in {low}..={high}" for axis, (low, high) in box.items())
    sample = f" ({_POINTS} of {volume(box):,} points)" if volume(box) > _POINTS else ""
    return f"Drawn over {spans}{sample}."
