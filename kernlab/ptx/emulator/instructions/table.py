"""The table of instructions. An opcode runs only if one entry accounts for its every part.

    define("mul.hi", "s32|u32", "T = T, T", lambda op, a, b: ...)

The first argument is the name with the modifiers that must be there, and `optional` has those that may be.
In both, and in the types that follow, `|` separates choices.

The signature gives the results, `=`, and the operands. Each is a type, or `T` for the opcode's last type,
`D` for its first, `wide` for twice `T`, `raw` for a register's own width, or `part` for a share of `T`.
`{T}` is a list, `[]` is an address, `T|pred` is a pair, and `?` marks one that may be left out. A `constant`
is a Python integer, a `label` is where to branch, and `members` is a mask of lanes. Three have no text in
PTX: the `carry` flag, the `count` of results, and `results`, which is what those registers held before.

The function gets the opcode and an array for each operand, and returns an array, or a list of them, for the
results. Unless its role is COMPUTE, it gets the `Site` after the opcode.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from kernlab.numerics.formats import get_format

Results: TypeAlias = np.ndarray | Sequence[np.ndarray] | None
Meaning: TypeAlias = Callable[..., Results]
# For each operand as it is written, the bytes in each of its registers; None for what is no register.
Widths: TypeAlias = Sequence[Sequence[int | None]]

TYPES = {
    "pred": "bool",
    **{f"{kind}{8 * size}": f"{code}{size}" for kind, code in ("bu", "uu", "si") for size in (1, 2, 4, 8)},
    "b128": "complex128",  # Only ever copied, and NumPy has no other number so wide.
    "f16": "float16",
    "tf32": "float32",
    "f32": "float32",
    "f64": "float64",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    # Packed, and so held as bits.
    "f16x2": "u4",
    "bf16x2": "u4",
    "s16x2": "u4",
    "u16x2": "u4",
    "f32x2": "u8",
    "e4m3x2": "u2",
    "e5m2x2": "u2",
    "s4": "u1",
    "u4": "u1",
    "b1": "u1",
}


class _Dtypes(dict[str, np.dtype]):
    """Filled as types are met, since those that NumPy lacks take a second to import."""

    def __missing__(self, name: str) -> np.dtype:
        spelling = TYPES[name]
        self[name] = get_format(spelling).dtype if "float" in spelling else np.dtype(spelling)
        return self[name]


DTYPES = _Dtypes()
SIGNED, UNSIGNED, BITS = "s16|s32|s64", "u16|u32|u64", "b16|b32|b64"
INTEGERS = f"{SIGNED}|{UNSIGNED}"
ROUNDINGS = "rn|rz|rm|rp"
SPACES = "global|shared|local|const|param"
_UNWRITTEN_KINDS = ("carry", "count", "results")
# A block is alone in its cluster, so these qualifiers of a space change nothing.
_QUALIFIED_SPACE = re.compile(r"(?<=\.shared)::(cta|cluster)\b|(?<=\.param)::(entry|func)\b")


class Role(Enum):
    COMPUTE = auto()  # Its results depend on its operands alone.
    EFFECT = auto()  # It touches memory or the state of the machine.
    WARP = auto()  # The lanes of a warp wait for each other. A last operand named `members` says which.
    WARPGROUP = auto()  # Four warps do.
    # The scheduler carries out the rest.
    BARRIER = auto()
    BRANCH = auto()
    CALL = auto()
    RETURN = auto()
    EXIT = auto()


@dataclass(frozen=True)
class Opcode:
    text: str
    name: str = field(compare=False)
    types: tuple[str, ...] = field(compare=False)
    modifiers: tuple[str, ...] = field(compare=False)

    def __contains__(self, modifier: str) -> bool:
        return modifier in self.modifiers

    @cached_property
    def type(self) -> str:
        return self.types[-1]

    @cached_property
    def dtype(self) -> np.dtype:
        return DTYPES[self.type]

    @cached_property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @cached_property
    def vector_length(self) -> int:
        return int((self.choice("v2|v4|v8") or "v1")[1:])

    @cached_property
    def is_block_scoped(self) -> bool:
        """Of a fence or an access. A block is alone in its cluster."""
        return self.name in ("ld", "st", "atom", "red", "fence", "membar") and bool(
            self.choice("cta|cluster")
        )

    def choice(self, choices: str) -> str | None:
        """The first of its modifiers that is one of `a|b|c`."""
        return _first_among(self.modifiers, choices)


@lru_cache(maxsize=4096)
def _first_among(modifiers: tuple[str, ...], choices: str) -> str | None:
    return next((modifier for modifier in modifiers if modifier in choices.split("|")), None)


@dataclass(frozen=True)
class Entry:
    required: tuple[frozenset[str], ...]
    optional: tuple[frozenset[str], ...]
    types: tuple[frozenset[str], ...]
    results: tuple[str, ...]
    operands: tuple[str, ...]
    meaning: Meaning | None
    role: Role
    flops: Callable[[Opcode], float]  # For each thread.
    pipe: str | None  # The unit that runs it, where its type does not say.
    check: Callable[[Opcode, Widths], None] | None  # Raises InputError for lists of the wrong shape.

    @cached_property
    def fewest_operands(self) -> int:
        """That are written out, not counting results."""
        return sum(not kind.endswith("?") and kind not in _UNWRITTEN_KINDS for kind in self.operands)

    def accepts(self, opcode: Opcode) -> bool:
        if len(opcode.types) != len(self.types):
            return False
        if any(name not in choices for name, choices in zip(opcode.types, self.types, strict=True)):
            return False
        unused = [*self.required, *self.optional]
        for modifier in opcode.modifiers:
            choices = next((choices for choices in unused if modifier in choices), None)
            if choices is None:
                return False
            unused.remove(choices)
        return not any(choices in unused for choices in self.required)


TABLE: dict[str, list[Entry]] = defaultdict(list)


def define(
    pattern: str,
    types: str,
    signature: str,
    meaning: Meaning | None,
    optional: str = "",
    role: Role = Role.COMPUTE,
    flops: float | Callable[[Opcode], float] = 0,
    pipe: str | None = None,
    check: Callable[[Opcode, Widths], None] | None = None,
) -> None:
    def choices(words: Sequence[str]) -> tuple[frozenset[str], ...]:
        return tuple(frozenset(word.split("|")) for word in words)

    def per_element(op: Opcode) -> float:
        assert not callable(flops)
        return flops * 2 if flops and op.type.endswith("x2") else flops

    names, *required = pattern.split(".")
    results, _, operands = (tuple(side.replace(",", " ").split()) for side in signature.rpartition("="))
    counted = flops if callable(flops) else per_element
    parts = choices(required), choices(optional.split()), choices(types.split())
    for name in names.split("|"):
        TABLE[name].append(Entry(*parts, results, operands, meaning, role, counted, pipe, check))


@lru_cache(maxsize=4096)
def look_up(text: str) -> tuple[Opcode, Entry | None]:
    name, *parts = _QUALIFIED_SPACE.sub("", text).split(".")
    types = tuple(part for part in parts if part in TYPES)
    opcode = Opcode(text, name, types, tuple(part for part in parts if part not in TYPES))
    return opcode, next((entry for entry in TABLE.get(name, ()) if entry.accepts(opcode)), None)


def unsigned(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def signed(values: np.ndarray) -> np.ndarray:
    return values.view(f"i{values.itemsize}")


def unpack(values: np.ndarray, dtype: np.dtype | str) -> list[np.ndarray]:
    """The narrower values in each word, lowest first."""
    parts = values.view(dtype).reshape(*values.shape, -1)
    return [parts[..., at].copy() for at in range(parts.shape[-1])]


def pack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One word from narrower values, lowest first."""
    size = parts[0].itemsize
    shape = max(part.shape[0] for part in parts), max(part.shape[1] for part in parts)
    joined = np.empty((*shape, len(parts)), f"u{size}")
    for at, part in enumerate(parts):
        joined[..., at] = unsigned(part)
    return joined.view(DTYPES[f"b{8 * size * len(parts)}"]).reshape(shape)
