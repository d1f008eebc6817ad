"""Ops and kernels: what the parser makes, and what each later step fills in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from kernlab.numerics.formats import Format, get_format

Range: TypeAlias = tuple[int, int]  # Both ends included.

WARP = 32
DTYPES = {
    name: get_format(name)
    for name in "bool u8 u16 u32 u64 i8 i16 i32 i64 f8e4m3 f8e5m2 bf16 f16 f32 f64".split()  # noqa: SIM905
}
SPELLING = {dtype: name for name, dtype in DTYPES.items()}
BOOL, I64 = DTYPES["bool"], DTYPES["i64"]

COMPARISONS = frozenset({"lt", "gt", "ge", "eq", "ne"})
PREDICATES = COMPARISONS | {"and", "or"}
BINARY = PREDICATES | {
    "add",
    "sub",
    "mul",
    "div",
    "mod",
    "max",
    "pow",
    "bitand",
    "bitor",
    "xor",
    "shl",
    "shr",
}
FUNCTIONS = ("exp", "exp2", "log2", "sqrt", "rsqrt", "sin", "cos", "floor", "trunc", "abs")
UNARY = frozenset({"neg", "not", "bitnot", "reciprocal", *FUNCTIONS})
VIEWS = frozenset({"reshape", "expand", "permute", "flip", "pad", "narrow"})
BUFFERS = frozenset({"param", "storage"})
LAUNCH_AXES = frozenset({"group_index", "local_index"})
AXES = LAUNCH_AXES | {"for"}


class Layout(NamedTuple):
    """How many elements an access moves, and how far they reach from its index."""

    name: str
    elements: int = 1
    least_reach: int = 1  # The two differ only for a tile, whose text does not say which side is the row.
    most_reach: int = 1


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """One line of a kernel.

    `detail` is a constant's text, a buffer's scope, an access's `Layout`, an index's (axis, length), a
    lane, a view's axes, a cast's target, a wmma's (m, n, k), or the modulus of a `-` that is a remainder.
    """

    line: int
    kind: str
    name: str | None = None  # Such as `r7`.
    code: str = ""  # Without indentation or comment.
    uses: Sequence[str] = ()  # Operands by name. A store has buffer, index (if lowered) and value.
    detail: Any = None
    printed_dtype: Format | None = None
    printed_range: str | None = None
    gap: int = 0  # Empty lines above.

    args: Sequence["Op"] = ()
    block: "Op | None" = None  # The line that opened the innermost block around it.
    depth: int = 0

    dtype: Format | None = None
    width: int | None = 1  # Lanes of a vector, or elements of a tile.
    range: Range | None = None  # Never None for an integer or a bool.
    tracked: bool = False  # Its range follows from its operands' ranges.
    exact: bool = False  # A function of thread and loop indices alone, so that it can be evaluated.
    risky: bool = False  # Depends on a division or shift that may be undefined.

    @property
    def constant(self) -> int | None:
        return self.range[0] if self.range and self.range[0] == self.range[1] and not self.risky else None

    @property
    def length(self) -> int | None:
        """How many values an index or a loop runs through, if that is a constant."""
        length = self.args[0].constant if self.args else self.detail[1]
        return length and max(length, 0)


@dataclass(eq=False)
class Kernel:
    file: str
    ops: list[Op]
    terminated: bool = True  # Followed by something, so that the file was not cut inside it.
    number: int = 0
    lowers: "Kernel | None" = None  # The graph-form kernel that it came from.
    lengths: dict[Op, int | None] = field(default_factory=dict)  # Elements; None if set at run time.
    findings: list[tuple[int, str, str]] = field(default_factory=list)  # Line, code, message.

    def __post_init__(self) -> None:
        self.params = [op for op in self.ops if op.kind == "param" and op.detail != "var"]
        self.accesses = [op for op in self.ops if op.kind in ("load", "store")]
        self.opaque = [op for op in self.ops if op.kind == "opaque"]
        self.launch_axes = [op for op in self.ops if op.kind in LAUNCH_AXES]
        null_index = [op.kind == "store" and len(op.uses) == 2 for op in self.accesses]
        self.is_graph = all(null_index) if null_index else any(op.uses for op in self.params)

    def flag(self, op: Op, code: str, message: str) -> None:
        self.findings.append((op.line, code, message))


def nesting(block: Op | None) -> Iterator[Op]:
    """The lines that opened `block` and the blocks around it, innermost first."""
    while block:
        yield block
        block = block.block


def dependencies(roots: Sequence[Op], limit: float = float("inf")) -> list[Op] | None:
    """`roots` and the tracked ops that they are computed from, in order; None if more than `limit`."""
    seen, pending = dict.fromkeys(roots), list(roots)
    while pending:
        op = pending.pop()
        if op.tracked:
            for arg in op.args:
                if arg not in seen:
                    seen[arg] = None
                    pending.append(arg)
        if len(seen) > limit:
            return None
    return sorted(seen, key=attrgetter("line"))
