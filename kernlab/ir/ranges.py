"""Interval arithmetic for integers that wrap, and its narrowing by conditions that are known to hold."""

from collections.abc import Callable, Mapping, Sequence

from kernlab.ir.ops import BOOL, COMPARISONS, VIEWS, WARP, Op, Range

TRUE, FALSE, EITHER = (1, 1), (0, 0), (0, 1)
_ORDERS = ("lt", "gt", "ge")
_ANY = (-(1 << 200), 1 << 200)  # Wider than every type, so that it wraps to the whole of each.


def hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def inside(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _corners(function: Callable[[int, int], int], a: Range, b: Range) -> Range:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _add(a: Range, b: Range) -> Range:
    return a[0] + b[0], a[1] + b[1]


def _sub(a: Range, b: Range) -> Range:
    return a[0] - b[1], a[1] - b[0]


def _mul(a: Range, b: Range) -> Range:
    return (a[0] * b[0], a[1] * b[1]) if a[0] >= 0 and b[0] >= 0 else _corners(int.__mul__, a, b)


def _truncating(x: int, y: int) -> int:
    return x // y if (x < 0) == (y < 0) else -(-x // y)


def _div(a: Range, b: Range) -> Range:
    if a[0] >= 0 and b[0] > 0:
        return a[0] // b[1], a[1] // b[0]
    sides = [side for side in ((b[0], min(b[1], -1)), (max(b[0], 1), b[1])) if side[0] <= side[1]]
    return hull(*(_corners(_truncating, a, side) for side in sides)) if sides else _ANY


def _mod(a: Range, b: Range) -> Range:
    largest = max(-b[0], b[1])
    if not largest:
        return _ANY
    if b[0] == b[1] and (quotient := _truncating(a[0], largest)) == _truncating(a[1], largest):
        return a[0] - quotient * largest, a[1] - quotient * largest
    return min(0, max(a[0], 1 - largest)), max(0, min(a[1], largest - 1))


def _abs(a: Range) -> Range:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _pow(a: Range, b: Range) -> Range:
    if b[0] < 0 or b[1] > 64:
        return _ANY
    largest = max(_abs(a)[1], 1) ** b[1]
    return _corners(pow, a, b) if a[0] >= 0 else (-largest, largest)


def _ones(a: Range, b: Range) -> int:
    """The least 2**n - 1 such that both ranges fit in n bits and a sign."""
    return (1 << max(a[1], b[1], ~a[0], ~b[0]).bit_length()) - 1


def _bitand(a: Range, b: Range) -> Range:
    caps = [high for low, high in (a, b) if low >= 0]
    return (0, min(caps)) if caps else (~_ones(a, b), max(a[1], b[1]))


def _bitor(a: Range, b: Range) -> Range:
    if a[0] >= 0 and b[0] >= 0:
        return max(a[0], b[0]), min(_ones(a, b), a[1] + b[1])
    return min(a[0], b[0]), _ones(a, b)


def _xor(a: Range, b: Range) -> Range:
    return (0, _bitor(a, b)[1]) if a[0] >= 0 and b[0] >= 0 else (~_ones(a, b), _ones(a, b))


def _bitwise(rule: Callable[[Range, Range], Range], on_points: Callable[[int, int], int]) -> Callable:
    return lambda a, b: _corners(on_points, a, b) if a[0] == a[1] and b[0] == b[1] else rule(a, b)


def _shift(shift: Callable[[int, int], int]) -> Callable:
    return lambda a, b: _corners(shift, a, b) if inside(b, (0, 63)) else _ANY


def _truth(a: Range) -> Range:
    return int(a[0] > 0 or a[1] < 0), int(a != FALSE)


def _not(a: Range) -> Range:
    return _sub(TRUE, _truth(a))


def _lt(a: Range, b: Range) -> Range:
    return int(a[1] < b[0]), int(a[0] < b[1])


RULES: dict[str, Callable[..., Range]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "mod": _mod,
    "mad": lambda a, b, c: _add(_mul(a, b), c),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "pow": _pow,
    "bitand": _bitwise(_bitand, int.__and__),
    "bitor": _bitwise(_bitor, int.__or__),
    "xor": _bitwise(_xor, int.__xor__),
    "shl": _shift(int.__lshift__),
    "shr": _shift(int.__rshift__),
    "lt": _lt,
    "gt": lambda a, b: _lt(b, a),
    "ge": lambda a, b: _not(_lt(a, b)),
    "eq": lambda a, b: _not(_sub(a, b)),
    "ne": lambda a, b: _truth(_sub(a, b)),
    "and": lambda a, b: _mul(_truth(a), _truth(b)),
    "or": lambda a, b: _truth(_add(_truth(a), _truth(b))),
    "not": _not,
    "neg": lambda a: _sub(FALSE, a),
    "bitnot": lambda a: (~a[1], ~a[0]),
    "abs": _abs,
    "warp_index": lambda a: _mod(a, (WARP, WARP)),
    "stack": hull,
    **dict.fromkeys(["cast", "bitcast", "lane", *VIEWS], lambda a, *_: a),
    "pad": lambda a, *_: hull(a, FALSE),
}


def may_be_undefined(op: Op, last: Range) -> bool:
    """Whether `op` may have no defined result, given the range of its last operand."""
    if op.kind in ("div", "mod"):
        return last[0] <= 0 <= last[1]
    if op.kind in ("shl", "shr"):
        return not inside(last, (0, op.dtype.bits - 1))  # type: ignore[union-attr]
    return op.kind == "pow" and last[0] < 0


def transfer(op: Op, operands: Sequence[Range]) -> Range:
    """The range of a tracked op, over the runs in which it is defined."""
    is_remainder = op.kind == "sub" and op.detail
    low, high = _mod(operands[0], op.detail) if is_remainder else RULES[op.kind](*operands)
    dtype = op.dtype
    assert dtype is not None
    if dtype.lowest <= low and high <= dtype.highest:
        return low, high
    if dtype is BOOL:
        return _truth((low, high))
    lowest, modulus = int(dtype.lowest), 1 << dtype.bits
    shift = (low - lowest) // modulus * modulus
    return (low - shift, high - shift) if high - shift <= dtype.highest else (lowest, int(dtype.highest))


def narrow(ops: Sequence[Op], facts: Mapping[Op, Range]) -> dict[Op, Range] | None:
    """Ranges of `ops`, a list from `dependencies`, where `facts` hold; None if they never do.

    Each round carries what is known of results back to their operands, and then forward again.
    """
    ranges: dict[Op, Range] = {op: _whole(op) if op.risky else op.range or _ANY for op in ops}
    stale = {op for op in ops if op.risky}  # Here an undefined result counts as any value.
    changed: set[Op] = set()

    def learn(op: Op, low: int, high: int) -> bool:
        old = ranges[op]
        if low > old[0] or high < old[1]:
            ranges[op] = max(low, old[0]), min(high, old[1])
            changed.add(op)
        return low <= old[1] and high >= old[0] and low <= high

    if not all(learn(op, *fact) for op, fact in facts.items()):
        return None
    constrained = set(changed)
    differences: dict[tuple[Op, ...], Range] = {}
    for _ in range(2):
        for op in reversed(ops):
            if op in constrained and op.tracked:
                for arg, implied in _implied(op, ranges):
                    if not learn(arg, *implied):
                        return None
                    if arg in changed:
                        constrained.add(arg)
                if op.kind in _ORDERS and op.width == 1 and ranges[op] != EITHER:
                    _note_difference(op, ranges[op] == TRUE, differences)
        for op in ops:
            if (
                differences
                and (difference := _difference(op, differences, ranges))
                and not learn(op, *difference)
            ):
                return None
            if op.tracked and (op in stale or not changed.isdisjoint(op.args)):
                operands = [ranges[arg] for arg in op.args]
                if not (op.risky and may_be_undefined(op, operands[-1])) and not learn(
                    op, *transfer(op, operands)
                ):
                    return None
        changed.clear()
    return ranges


def _note_difference(test: Op, holds: bool, differences: dict[tuple[Op, ...], Range]) -> None:
    """A comparison bounds `x - y`, as the ranges of `x` and `y` cannot."""
    x, y = test.args if test.kind != "gt" else test.args[::-1]
    difference = (0, _ANY[1]) if holds == (test.kind == "ge") else (_ANY[0], -1)
    differences[x, y], differences[y, x] = difference, _sub(FALSE, difference)


def _difference(
    op: Op, differences: Mapping[tuple[Op, ...], Range], ranges: Mapping[Op, Range]
) -> Range | None:
    return (
        differences.get(tuple(op.args))
        if op.kind == "sub" and op.tracked and _never_wraps(op, ranges)
        else None
    )


def _never_wraps(op: Op, ranges: Mapping[Op, Range]) -> bool:
    return inside(RULES[op.kind](*(ranges[arg] for arg in op.args)), _whole(op))


def _whole(op: Op) -> Range:
    return (int(op.dtype.lowest), int(op.dtype.highest)) if op.dtype and op.dtype.exact else _ANY


def _implied(op: Op, ranges: Mapping[Op, Range]) -> list[tuple[Op, Range]]:
    """What the range of `op` says of its operands. One lane's range says nothing of a vector."""
    kind, result, x, y = op.kind, ranges[op], op.args[0], op.args[-1]
    a, b = ranges[x], ranges[y]
    if op.width != 1 or any(arg.width != 1 for arg in op.args):
        return []
    if kind in COMPARISONS:
        return [] if result == EITHER else _ordered(kind, result == TRUE, x, y, a, b)
    if (kind, result) in (("or", FALSE), ("not", TRUE)):
        return [(x, FALSE), (y, FALSE)]
    if (kind, result) in (("and", TRUE), ("not", FALSE)) or (kind in ("mul", "bitand") and result == TRUE):
        return [(arg, (1, own[1])) for arg, own in ((x, a), (y, b)) if own[0] >= 0]
    if kind not in ("add", "sub", "mul", "mad", "div", "cast") or not _never_wraps(op, ranges):
        return []
    if kind == "add":
        return [(x, _sub(result, b)), (y, _sub(result, a))]
    if kind == "sub":
        return [(x, _add(result, b)), (y, _sub(a, result))]
    if kind == "mul":
        return _factors(x, y, result, ranges)
    if kind == "mad":
        return [
            (y, _sub(result, _mul(a, ranges[op.args[1]]))),
            *_factors(x, op.args[1], _sub(result, b), ranges),
        ]
    if kind == "div":
        return [(x, (result[0] * b[0], (result[1] + 1) * b[1] - 1))] if a[0] >= 0 and b[0] > 0 else []
    return [(x, result)]


def _factors(x: Op, y: Op, product: Range, ranges: Mapping[Op, Range]) -> list[tuple[Op, Range]]:
    """What a product says of one factor when the other is a positive constant."""
    sides = [(x, ranges[y]), (y, ranges[x])]
    return [(op, (-(-product[0] // low), product[1] // low)) for op, (low, high) in sides if 0 < low == high]


def _ordered(kind: str, holds: bool, x: Op, y: Op, a: Range, b: Range) -> list[tuple[Op, Range]]:
    if kind == "gt":
        return _ordered("lt", holds, y, x, b, a)
    if kind in ("ge", "ne"):
        return _ordered("lt" if kind == "ge" else "eq", not holds, x, y, a, b)
    if kind == "lt":
        less = [(x, (a[0], b[1] - 1)), (y, (a[0] + 1, b[1]))]
        return less if holds else [(x, (b[0], a[1])), (y, (b[0], a[1]))]
    if holds:
        return [(x, b), (y, a)]
    sides = [(x, a, b), (y, b, a)]
    return [(op, (lo + (lo == at[0]), hi - (hi == at[0]))) for op, (lo, hi), at in sides if at[0] == at[1]]
