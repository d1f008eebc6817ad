"""The parts of a statement: declarations, operands and constants."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernlab.core.errors import InputError
from kernlab.ptx.emulator.instructions.table import DTYPES, TYPES

NAME = r"[A-Za-z_$%][\w$]*"
_VARIABLE = re.compile(rf"(?<![.\w$%])({NAME})\s*((?:\[\s*\w*\s*\]\s*)*)(?:<\s*(\d{{1,19}})\s*>)?")
_NAMED_OFFSET = re.compile(rf"({NAME})\s*([-+].*)?")
_HEX_FLOAT = re.compile(r"(-?)0([fFdD])([\da-fA-F]{8}|[\da-fA-F]{16})")
_DECIMAL_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")
_MOST_ELEMENTS = 1 << 40  # Far past any memory, and sizes still fit 64 bits.
_LONGEST_INTEGER = 200  # Characters in an expression.
_PLAIN_INTEGER = re.compile(r"(\+?|-)(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)")
_SPACES = ("global", "const", "shared", "local", "param", "reg")
_BINARY: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(Fraction(a, b)),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda value, count: value << count % 64,
    ast.RShift: lambda value, count: value >> count % 64,
}
_UNARY: dict[type, Callable[[int], int]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.inv,
}


class Declaration(NamedTuple):
    """A variable, a parameter or a register."""

    name: str
    space: str
    type: str
    length: int | None  # Of elements; None for an array whose size is left open.
    alignment: int = 1
    is_array: bool = False
    is_pointer: bool = False  # A parameter that is marked `.ptr`.
    range: int | None = None  # The 12 of `%r<12>`.
    initialiser: str = ""

    @property
    def item_size(self) -> int:
        return DTYPES[self.type].itemsize

    @property
    def size(self) -> int:
        return self.item_size * (self.length or 0)


@lru_cache(maxsize=4096)
def declarations(text: str) -> list[Declaration]:
    """What a directive declares; nothing if it is no declaration, or is of a type such as a texture."""
    text, _, initialiser = re.sub(r"\.attribute\s*\([^)]*\)", "", text).rstrip("; ").partition("=")
    keywords = re.findall(r"\.(\w+)", text)
    space = next((word for word in keywords if word in _SPACES), None)
    name = next((word for word in keywords if word in TYPES), None)
    if space is None or name is None or {"entry", "func", "callprototype"} & {*keywords}:
        return []
    vector = next((int(word[1]) for word in keywords if word in ("v2", "v4")), 1)
    stated = re.search(r"\.align\s+(\w+)", text)
    alignment = integer(stated[1]) if stated and "ptr" not in keywords else DTYPES[name].itemsize * vector
    found = []
    for variable, brackets, limit in _VARIABLE.findall(text):
        extents = re.findall(r"\[\s*(\w*)\s*\]", brackets)
        count = vector * math.prod(map(integer, extents)) if all(extents) else None
        if count is not None and not 0 <= count < _MOST_ELEMENTS:
            raise InputError(f"{variable[:60]} has too many elements")
        declared = Declaration(
            variable,
            space,
            name,
            count,
            max(alignment, 1),
            is_array=bool(extents) or vector > 1,
            is_pointer="ptr" in keywords,
            range=int(limit) if limit else None,
            initialiser=initialiser.strip(),
        )
        found.append(declared)
    return found


def parameters(header: str, name: str) -> tuple[list[Declaration], list[Declaration]]:
    """The results and the parameters in a function's header."""
    found = re.search(rf"(?<![\w$.]){re.escape(name)}(?![\w$])", header)
    if not found:
        raise InputError(f"the header of {name[:60]} cannot be read")

    def listed(text: str) -> list[Declaration]:
        inside = re.search(r"\(([^)]*)\)", re.sub(r"\.attribute\s*\([^)]*\)", "", text))
        each = [declarations(part) for part in split(inside[1])] if inside else []
        if not all(each):
            raise InputError(f"{name} has a parameter of a type that is not implemented")
        if len({declared[0].name for declared in each}) < len(each):
            raise InputError(f"{name} has two parameters of one name")
        return [declared[0] for declared in each]

    return listed(header[: found.start()]), listed(header[found.end() :])


def split(text: str) -> list[str]:
    """At the commas that are outside all brackets."""
    if "{" not in text and "(" not in text:
        return [part.strip() for part in text.split(",")] if text.strip() else []
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[,{}()\[\]]", text):
        depth += (mark[0] in "{([") - (mark[0] in "})]")
        if mark[0] == "," and not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]


def items(text: str) -> list[str]:
    """What is between braces or parentheses; or else the operand alone."""
    return split(text[1:-1]) if text.startswith("{") or (text.startswith("(") and "," in text) else [text]


def named_offset(text: str) -> tuple[str | None, int]:
    """`name+8`, `name` or `8`."""
    match = _NAMED_OFFSET.fullmatch(text.strip())
    if not match or match[1] == "WARP_SZ":
        return None, integer(text)
    return match[1], integer(match[2].replace(" ", "").replace("+-", "-")) if match[2] else 0


def integer(text: str) -> int:
    """The value of an integer expression."""
    if len(text) > _LONGEST_INTEGER:
        raise InputError(f"`{text[:60]}` is too long for a constant")
    if _PLAIN_INTEGER.fullmatch(text):
        return int(text, 0)
    as_python = re.sub(
        r"\b0(?=[0-7])", "0o", re.sub(r"(?<=[\da-fA-F])U\b", "", text.replace("WARP_SZ", "32"))
    )

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return node.value
        if isinstance(node, ast.UnaryOp):
            return _UNARY[type(node.op)](value(node.operand))
        if isinstance(node, ast.BinOp):
            return _BINARY[type(node.op)](value(node.left), value(node.right))
        raise KeyError(node)

    try:
        with warnings.catch_warnings(action="ignore"):  # Python has opinions about text such as `1or 2`.
            return value(ast.parse(as_python.strip(), mode="eval").body)
    except (SyntaxError, KeyError, ValueError, RecursionError, ZeroDivisionError):
        raise InputError(f"`{text[:60]}` is not a known name or a constant") from None


@lru_cache(maxsize=4096)
def constant(text: str, dtype: np.dtype) -> np.ndarray:
    """A literal as a value that is the same for all threads."""
    is_float = dtype in (np.float32, np.float64)
    if match := _HEX_FLOAT.fullmatch(text):
        sign, _, digits = match.groups()
        size = len(digits) // 2
        number = np.array([[int(digits, 16)]], f"u{size}").view(f"f{size}")
        number = -number if sign else number
    elif _DECIMAL_FLOAT.fullmatch(text):
        number = np.array([[float(text)]])
    elif dtype.kind == "b":
        return np.array([[integer(text) != 0]])
    elif is_float:
        number = np.array([[integer(text)]], object).astype(np.float64)
    else:
        bits = (integer(text) % 256**dtype.itemsize).to_bytes(dtype.itemsize, "little")
        return np.frombuffer(bytearray(bits), dtype).reshape(1, 1)
    if dtype.itemsize not in (2, 4, 8):
        raise InputError(f"`{text[:60]}` is a float, which the instruction does not take")
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":  # An operand of plain bits gets those of the float.
            return number.astype(f"f{dtype.itemsize}").view(dtype)
        return number.astype(dtype)
