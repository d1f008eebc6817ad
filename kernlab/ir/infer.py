"""Types, vector widths and ranges, worked out again from the ops, and the rules that a valid kernel keeps."""

import re

from kernlab.ir.ops import AXES, BINARY, BOOL, BUFFERS, I64, PREDICATES, SPELLING, VIEWS, Kernel, Op, Range
from kernlab.ir.ranges import RULES, inside, may_be_undefined, transfer
from kernlab.numerics.formats import Format

_LIMITS: dict[Format | None, Range] = {
    dtype: (int(dtype.lowest), int(dtype.highest)) for dtype in SPELLING if dtype.exact
}
_SAME_TYPES = BINARY | {"mad", "stack", "asm"}
_PARTIAL = frozenset({"div", "mod", "shl", "shr", "pow"})
_INTEGER = re.compile(r"-?\d{1,20}")
# Backends disagree on what the other ops do to a bool.
_ON_BOOLS = PREDICATES | VIEWS | {"not", "mul", "max", "bitand", "bitor", "xor", "cast", "stack", "lane"}


def infer(kernel: Kernel) -> None:
    """Fill in each op's `dtype`, `width`, `range`, `tracked`, `exact` and `risky`."""
    repeated = _repeated_axes(kernel)
    for op in kernel.ops:
        kind, args = op.kind, op.args
        if kind in BINARY:  # Nearly every op, so the well-typed scalar case comes first.
            a, b = args
            dtype = BOOL if kind in PREDICATES else a.dtype
            if a.dtype is b.dtype is not None and dtype is op.printed_dtype and a.width == 1 == b.width:
                op.dtype, op.range = dtype, _LIMITS.get(dtype)
                if kind == "sub" and b.kind == "mul":
                    op.detail = _modulus(a, b)
                if a.dtype is I64 and kind not in _PARTIAL:
                    op.range = transfer(op, (a.range, b.range))  # type: ignore[arg-type]
                    op.tracked, op.exact, op.risky = True, a.exact and b.exact, a.risky or b.risky
                elif a.range:
                    _track(op)
                continue
        complaint = _type(op, kernel)
        op.range = _LIMITS.get(op.dtype)
        if complaint:
            kernel.flag(op, "IR004", complaint)
        elif kind == "const":
            _read_constant(op, kernel)
        elif kind in AXES:
            _read_axis(op)
            op.exact &= op not in repeated  # It is not free to differ from the first.
        elif kind in RULES and op.dtype:
            _track(op)
    _check_stores(kernel)


def _modulus(x: Op, product: Op) -> Range | None:
    """The `n` of `x - x / n * n`. zyx's kernel builder has no `%`, and ranges alone lose that this is one."""
    for quotient, n in (product.args, product.args[::-1]) if product.tracked else ():
        if quotient.kind == "div" and quotient.tracked and quotient.args[0] is x and n.constant:
            return n.range if quotient.args[1].constant == n.constant else None
    return None


def _type(op: Op, kernel: Kernel) -> str | None:
    """Set the op's type and width, and say what is wrong with its operands' types."""
    kind, args = op.kind, op.args
    if kind in ("const", "opaque", *BUFFERS) or (kind == "asm" and not args):
        op.dtype, op.width = op.printed_dtype, None if kind in ("opaque", "asm") else 1
        return None
    if kind in ("load", "store"):
        complaint = _type_access(op)
    elif kind == "if":
        return _expect(args[0], BOOL, "The condition")
    elif kind in ("end", "barrier"):
        return None
    else:
        complaint = _type_value(op, kernel.is_graph)
    if op.dtype and op.printed_dtype and op.dtype is not op.printed_dtype:
        return complaint or f"{op.name} is printed as {SPELLING[op.printed_dtype]}, but is {_spelt(op)}."
    return complaint


def _type_access(op: Op) -> str | None:
    buffer, value, layout = op.args[0], op.args[-1], op.detail
    if op.kind == "load":
        op.dtype, op.width = buffer.dtype, layout.elements
    if buffer.kind in ("opaque", "undefined"):
        return None
    indexed = op.kind == "load" or len(op.args) == 3
    if _viewed(buffer).kind not in BUFFERS or buffer.detail == "var":
        return f"{buffer.name} is not a buffer."
    if indexed and (complaint := _expect(op.args[1], I64, "The index")):
        return complaint
    if op.kind == "store" and indexed and value.width not in (None, layout.elements) and value.dtype:
        return f"{value.name} has width {value.width}, but is stored as {layout.name}."
    return _expect(value, buffer.dtype, "The stored value") if op.kind == "store" else None


def _type_value(op: Op, in_graph: bool) -> str | None:
    kind, args = op.kind, op.args
    if kind.endswith("_index"):
        op.dtype = I64
        return None
    source = args[-1] if kind in ("matmul_tile", "reduce_tile") else args[0]
    op.dtype = BOOL if kind in PREDICATES else op.detail if kind in ("cast", "bitcast") else source.dtype
    widths = {arg.width for arg in args}
    op.width = source.width
    if kind == "stack":
        op.width = len(args) if widths == {1} else None
    elif kind == "asm":
        op.width = None
    elif kind == "lane":
        op.width = 1
        if source.dtype and source.width and op.detail >= source.width:
            return f"{source.name} has width {source.width}, and so no lane {op.detail}."
    elif kind == "for" and source.dtype and source.dtype.kind != "int":
        op.dtype = None
        return f"The loop's length {source.name} is {_spelt(source)}, not an integer."
    elif kind in _SAME_TYPES:
        op.width = None if None in widths else max(widths)  # type: ignore[type-var]
        if len(widths - {1, None}) > 1 and not in_graph:
            return f"Vectors of different widths meet: {', '.join(str(arg.width) for arg in args)}."
    alike = args if kind in _SAME_TYPES else args[1:] if kind == "wmma" else ()
    typed = [arg for arg in alike if arg.dtype]
    if odd := next((arg for arg in typed if arg.dtype is not typed[0].dtype), None):
        return f"{typed[0].name} is {_spelt(typed[0])}, but {odd.name} is {_spelt(odd)}."
    return None


def _expect(value: Op, dtype: Format | None, role: str) -> str | None:
    if dtype and value.dtype and value.dtype is not dtype:
        return f"{role} {value.name} is {_spelt(value)}, not {SPELLING[dtype]}."
    return None


def _spelt(op: Op) -> str:
    return SPELLING[op.dtype]  # type: ignore[index]


def _viewed(op: Op) -> Op:
    """The buffer behind a chain of views, through which a graph-form kernel may store."""
    while op.kind in VIEWS:
        op = op.args[0]
    return op


def _read_constant(op: Op, kernel: Kernel) -> None:
    if op.range:
        text = {"true": "1", "false": "0"}.get(op.detail, op.detail)
        if _INTEGER.fullmatch(text) and op.range[0] <= (value := int(text)) <= op.range[1]:
            op.range, op.exact = (value, value), True
        else:
            kernel.flag(op, "IR004", f"{op.detail[:40]} is not a value of type {_spelt(op)}.")


def _read_axis(op: Op) -> None:
    if op.range:
        longest = op.range[1]
        if not op.args:
            longest = min(longest, op.detail[1])
        elif (length := op.args[0]).range and not length.risky:
            longest = min(longest, length.range[1])
        op.range, op.exact = (0, max(0, longest - 1)), True


def _can_track(kind: str, source: Op, dtype: Format) -> bool:
    """Whether integer rules describe an op of this kind and type on `source`."""
    assert source.dtype is not None and source.range is not None
    if kind == "cast" and not dtype.exact:  # A float holds a small integer exactly, such as a mask.
        return max(-source.range[0], source.range[1]) <= 2 << dtype.fraction_bits
    if kind == "cast":
        return source.dtype.exact or inside(source.range, _LIMITS[dtype])
    if kind == "bitcast":
        return source.dtype.kind == dtype.kind == "int" and dtype.bits == source.dtype.bits
    return source.dtype.kind == "int" or (source.dtype is BOOL and kind in _ON_BOOLS)


def _track(op: Op) -> None:
    """Work out the range of an op from its operands, if they have ranges."""
    kind, source = op.kind, op.args[0]
    if kind == "lane" and source.kind == "stack" and source.tracked and source.width:
        op.args = [source := source.args[op.detail]]
    operands = [arg.range for arg in op.args]
    if not (all(operands) and op.dtype and _can_track(kind, source, op.dtype)):
        return
    undefined = kind in _PARTIAL and may_be_undefined(op, operands[-1])  # type: ignore[arg-type]
    if not undefined or kind in ("div", "mod"):
        op.range = transfer(op, operands)  # type: ignore[arg-type]
    op.tracked = True
    op.exact = op.width == 1 and kind not in VIEWS and all(arg.exact for arg in op.args)
    op.risky = undefined or any(arg.risky for arg in op.args)


def _repeated_axes(kernel: Kernel) -> set[Op]:
    """Flag each index of an axis that already has one, and leave it out of the launch."""
    first: dict[tuple[str, int], Op] = {}
    for op in kernel.launch_axes:
        other = first.setdefault((op.kind, op.detail[0]), op)
        if other is not op:
            kernel.flag(op, "IR007", f"Axis {op.detail[0]} already has its index on line {other.line}.")
    repeated = set(kernel.launch_axes) - set(first.values())
    kernel.launch_axes = list(first.values())
    return repeated


def _check_stores(kernel: Kernel) -> None:
    stores = [op for op in kernel.accesses if op.kind == "store"]
    for op in stores:
        if (buffer := _viewed(op.args[0])).kind == "param" and buffer.detail == "global":
            kernel.flag(op, "IR006", f"{buffer.name} is read-only (line {buffer.line}).")
    if not stores and not kernel.opaque:
        kernel.flag(kernel.ops[-1], "IR011", "The kernel ends here without storing anything.")
