"""A verdict on each access, and the other findings that need a thread to show them."""

from typing import NamedTuple

import numpy as np

from kernlab.display.text import count
from kernlab.ir.evaluate import Values, box_of, scatter
from kernlab.ir.ops import BOOL, BUFFERS, I64, SPELLING, Kernel, Op, Range, nesting
from kernlab.ir.ranges import TRUE, inside
from kernlab.ir.search import Answer, Searcher, Witness

_ANY_INDEX = int(I64.lowest), int(I64.highest)


class Verdict(NamedTuple):
    verdict: str
    reason: str
    indices: Range | None = None  # Of the first element, wherever the access runs.
    witness: str | None = None


_REASONS = {
    "intervals": "the index's range fits",
    "guards": "the index's range fits under its guards and masks",
    "evaluation": "no thread and iteration leaves the buffer",
    "unreachable": "no thread reaches it",
}


def judge(access: Op, kernel: Kernel, searcher: Searcher) -> Verdict:
    """Whether an access of a lowered kernel stays inside its buffer."""
    buffer, index, layout = access.args[0], access.args[1], access.detail
    if buffer.kind not in BUFFERS or buffer.detail == "var":
        return Verdict("unknown", f"{buffer.name} is not known to be a buffer")
    if len(access.args) == 2 and access.kind == "store":
        return Verdict("unknown", "it has no index")
    if index.dtype is None or index.dtype.kind != "int":
        return Verdict("unknown", f"its index {index.name} is not known to be an integer")
    length = kernel.lengths.get(buffer)
    # No buffer, however long, has an element below 0.
    limits = (0, _ANY_INDEX[1] if length is None else length - layout.most_reach)
    answer = searcher.within(index, limits, access)
    if answer.witness and length is not None and layout.least_reach < layout.most_reach:
        found = searcher.within(index, (0, length - layout.least_reach), access).witness
        answer = Answer(None, found, "it depends on which side of the tile is its row", answer.range)
    if answer.witness:
        first = answer.witness.value
        element = first if first < 0 else first + layout.least_reach - 1
        who = describe(answer.witness, access, kernel)
        size = "" if length is None else f", which has {count(length, 'element')}"
        deed = f"{'reads' if access.kind == 'load' else 'writes'} element {element} of {buffer.name}{size}"
        lanes = f" ({layout.name} from element {first})" if element != first else ""
        kernel.flag(access, "IR001", f"{who[0].upper()}{who[1:]} {deed}{lanes}.")
        return Verdict("out_of_bounds", f"it {deed}{lanes}", answer.range, who)
    if length is None and answer.method != "unreachable":
        why = "is set at run time" if buffer in kernel.lengths else "is not in the dump; pass it in lengths="
        return Verdict("unknown", f"the length of {buffer.name} {why}", answer.range)
    if answer.method:
        return Verdict("safe", _REASONS[answer.method], answer.range)
    return Verdict("unknown", str(answer.doubt), answer.range)


def describe(witness: Witness, op: Op, kernel: Kernel) -> str:
    """A point in words, such as "thread 63 of group (2, 0) at iteration r5 = 3"."""
    places = []
    for kind, word in (("local_index", "thread"), ("group_index", "group")):
        at = [str(witness.point.get(axis, 0)) for axis in launch_axes(kernel, kind)]
        if at:
            places.append(f"{word} {at[0]}" if len(at) == 1 else f"{word} ({', '.join(at)})")
    loops = [
        f"{loop.name} = {witness.point.get(loop, 0)}" for loop in nesting(op.block) if loop.kind == "for"
    ]
    iteration = f" at iteration {', '.join(reversed(loops))}" if loops else ""
    return (" of ".join(places) or "thread 0") + iteration


def launch_axes(kernel: Kernel, kind: str) -> list[Op]:
    return sorted((axis for axis in kernel.launch_axes if axis.kind == kind), key=lambda axis: axis.detail[0])


def check_values(kernel: Kernel, searcher: Searcher) -> None:
    """Flag printed ranges that are wrong, divisions by zero and vectors that are not aligned."""
    for op in kernel.ops:
        if printed := op.printed_range:
            if op.kind not in ("load", "store"):
                if op.range and (op.risky or printed != f"{op.range[0]}..={op.range[1]}"):
                    _check_printed(op, op, kernel, searcher)
            elif printed != "0..=0" and len(op.args) > 1 + (op.kind == "store"):  # `0..=0` is also "unknown".
                _check_printed(op, op.args[1], kernel, searcher)
        if op.risky and op.kind in ("div", "mod"):
            _check_divisor(op, kernel, searcher)
    for op in kernel.accesses:
        if op.detail.name.startswith("Vec") and op.args[1].exact and op.args[1].dtype is I64:
            _check_alignment(op, kernel, searcher)


def _check_printed(op: Op, value: Op, kernel: Kernel, searcher: Searcher) -> None:
    low, high = map(int, op.printed_range.split("..="))  # type: ignore[union-attr]
    if not value.range or not value.dtype:
        return
    claim = f"The printed range {op.printed_range} is wrong"
    if not inside(value.range, (low, high)) or value.risky:
        for item in value.args if value.kind == "stack" and value.tracked else [value]:
            if item.exact and (witness := searcher.within(item, (low, high), op).witness):
                who = describe(witness, op, kernel)
                kernel.flag(op, "IR008", f"{claim}: {item.name} is {witness.value} for {who}.")
                return
    if op is value and op.dtype.exact and not op.dtype.lowest <= low <= high <= op.dtype.highest:  # type: ignore[union-attr]
        kernel.flag(op, "IR008", f"{claim}: it is not a range of type {SPELLING[value.dtype]}.")


def _check_divisor(op: Op, kernel: Kernel, searcher: Searcher) -> None:
    divisor = op.args[1]
    if divisor.exact:
        nonzero = Op(op.line, "cast", args=[divisor], dtype=BOOL, range=(0, 1), tracked=True, exact=True)
        nonzero.risky = divisor.risky
        if witness := searcher.within(nonzero, TRUE, op).witness:
            kernel.flag(op, "IR009", f"The divisor {divisor.name} is 0 for {describe(witness, op, kernel)}.")


def _check_alignment(access: Op, kernel: Kernel, searcher: Searcher) -> None:
    """Misalignment repeats with a short period, so a sample of points finds it."""
    index, lanes, guards = access.args[1], access.detail.elements, searcher.guards(access.block)
    if access.args[0].detail == "reg" or lanes & (lanes - 1) or searcher.doubt_of_running(guards):
        return
    if ops := searcher.dependencies([index, *guards.exact]):
        points = scatter(box_of(ops))
        values = Values(ops, points)
        odd = (values[index] % lanes != 0) & values.running(guards.exact)[0] & ~values.undefined(index)
        if odd.any():
            starts = np.broadcast_to(values[index], odd.shape)
            at = np.flatnonzero(odd)[starts[odd].argmin()]
            witness = Witness(int(starts[at]), {axis: int(array[at]) for axis, array in points.items()})
            message = f"starts at element {witness.value} for {describe(witness, access, kernel)}"
            kernel.flag(access, "IR010", f"This {access.detail.name} {message}.")
