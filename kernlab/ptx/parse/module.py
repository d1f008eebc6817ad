"""One PTX module: its functions, their variables and directives, and their instructions as arrays."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from kernlab.core.errors import InputError
from kernlab.display.text import shorten
from kernlab.ptx.parse.flow import Flow, trace
from kernlab.ptx.parse.opcodes import traits_of, type_bytes, vector_length
from kernlab.ptx.parse.quoting import unescape
from kernlab.ptx.parse.tokens import NO_SYMBOL, Kind, Role, Tokens, tokenize

MAX_NESTING = 256  # Each brace is searched for its labels, so the time grows with the depth.
NO_CONSTANT = -1
_LARGEST = 1 << 40  # No size or count is meant past this, and sums of it still fit 64 bits.
_MOST_DIMENSIONS = 16  # Of an array; far more than any has.
_KINDS = list(Kind)  # Indexing is ten times as quick as `Kind(number)`.
_LINKAGES = (".visible", ".extern", ".weak", ".common")
_BOUNDS = (".maxntid", ".reqntid", ".minnctapersm", ".maxnreg")
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})U?")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Statement(NamedTuple):
    kind: Kind
    text: str  # Without comments, on one line.
    line: int
    depth: int  # 0 at module scope, 1 in a function's body, and one more for each brace in that.
    instruction: int | None  # Its position among the module's instructions, if it is one.


class Variable(NamedTuple):
    symbol: int
    size: int  # 0 if it is set at launch.
    alignment: int
    owner: int | None  # The function that declares it; None at module scope.
    linkage: str


@dataclass(eq=False)
class Function:
    name: str
    symbol: int
    is_kernel: bool
    linkage: str
    line: int
    header: int  # The statement that names it.
    opening: int = 0  # The statement that opens its body.
    bounds: dict[str, int] = field(default_factory=dict)  # By directive, such as `.maxntid`: the product.
    block_shape: tuple[int, ...] | None = None  # As `.reqntid` or `.maxntid` gives it.
    local_bytes: int = 0


def integer(word: str) -> int | None:
    """A PTX integer literal; None for any other word."""
    if not (match := _INTEGER.fullmatch(word)):
        return None
    digits = match[1]
    return min(int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0), _LARGEST)


def parse(text: bytes) -> Iterator["Module"]:
    """The modules of a file. `cuobjdump -ptx` prints several, one after another."""
    tokens = tokenize(text)
    headings = tokens.statements[:-1][tokens.statements["kind"][:-1] == Kind.HEADING]
    versions = headings[tokens.symbols[headings["first_token"]] == tokens.find(".version")]
    if len(versions) < 2:
        yield Module(tokens)
        return
    del tokens  # A library's dump is large, and one module at a time is enough.
    for version, end in zip(versions, [*versions["start"][1:], len(text)], strict=True):
        part = tokenize(text[version["start"] : end])
        part.statements["line"] += version["line"] - 1
        yield Module(part)


class Module:
    """A function or an instruction is named by its position in the module."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.target: str | None = None
        self.is_debug = False
        self.files: dict[int, str] = {}  # By the number in `.file`.
        self.functions: list[Function] = []  # Those with a body.
        self.shared: list[Variable] = []
        self.declared: dict[int, str] = {}  # Every function, by symbol.
        self.initialisers: dict[int, list[int]] = {}  # For each variable, the symbols that it is set to.

        statements = tokens.statements[:-1]
        kind, depth = statements["kind"], statements["depth"]
        self.owner = np.cumsum((kind == Kind.OPEN) & (depth == 0)) - 1  # For each statement in a body.
        leads = np.append(tokens.symbols, NO_SYMBOL)[statements["first_token"]]
        declares = (kind == Kind.DIRECTIVE) & np.isin(leads, tokens.find(".shared", ".local", *_LINKAGES))
        self._read_directives(np.flatnonzero((depth == 0) | declares))
        self._refuse_if_broken()

        # An element for each instruction.
        self.rows = np.flatnonzero(kind <= Kind.GUARDED)  # Its statement.
        self.function = self.owner[self.rows]
        self.lines = statements["line"][self.rows]
        self.opcodes = leads[self.rows]
        self.traits = self.by_opcode(traits_of)
        # The first instruction of each function, and then the number of instructions.
        self.starts = self.function.searchsorted(np.arange(len(self.functions) + 1))

    @cached_property
    def flow(self) -> Flow:
        return trace(self.tokens, self.rows, self.traits, self.function)

    @cached_property
    def directives(self) -> list[Statement]:
        """Those at module scope: variables, prototypes and the headers of functions."""
        kind, depth = self.tokens.statements["kind"], self.tokens.statements["depth"]
        return self.statements(np.flatnonzero(np.isin(kind, [Kind.DIRECTIVE, Kind.REGISTERS]) & (depth == 0)))

    def header(self, function: Function) -> Statement:
        """The directive that names a function and its parameters."""
        return self.statements(np.array([function.header]))[0]

    def body(self, function: Function) -> list[Statement]:
        """The statements between a function's outer braces, but for `.loc`."""
        end = self.owner.searchsorted(self.owner[function.opening], "right")
        inside = self.tokens.statements[function.opening : end]
        is_wanted = (inside["depth"] > 0) & (inside["kind"] != Kind.LOC)
        return self.statements(function.opening + np.flatnonzero(is_wanted))

    def statements(self, rows: np.ndarray) -> list[Statement]:
        found, positions = [], self.rows.searchsorted(rows).tolist()
        records = self.tokens.statements[rows].tolist()
        for position, (kind, _, start, end, line, depth) in zip(positions, records, strict=True):
            text = self.tokens.text[start:end].decode(errors="replace")
            if "/" in text:
                text = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", text)
            instruction = position if kind <= Kind.GUARDED else None
            found.append(Statement(_KINDS[kind], " ".join(text.split()), line, depth, instruction))
        return found

    def assembly(self) -> bytes:
        """The text for ptxas, without whatever a dump put around the PTX. It starts on `first_line`."""
        statements = self.tokens.statements[:-1]
        return self.tokens.text[statements["start"][0] : statements["end"][-1]] + b"\n"

    @property
    def first_line(self) -> int:
        return int(self.tokens.statements["line"][0])

    def by_opcode(self, value_of: Callable[[str], int]) -> np.ndarray:
        """For each instruction, a number that depends on its opcode alone."""
        values = np.zeros(len(self.tokens.vocabulary), np.int64)
        distinct = np.flatnonzero(np.bincount(self.opcodes))
        values[distinct] = [value_of(opcode) for opcode in self.tokens.spell(distinct)]
        return values[self.opcodes]

    def span(self, function: int) -> slice:
        """The instructions of a function."""
        return slice(*self.starts[function : function + 2].tolist())

    def having(self, traits: int) -> np.ndarray:
        """The instructions that have any of `traits`."""
        return np.flatnonzero(self.traits & int(traits))

    def peak(self, values: np.ndarray) -> list[float]:
        """For each function, the largest of its instructions' values; 0 if it has none."""
        peaks = np.maximum.reduceat(np.append(values, 0), self.starts)[:-1]
        return np.where(np.diff(self.starts) > 0, peaks, 0).tolist()

    def constants(self, instructions: np.ndarray, operand: np.ndarray | int) -> np.ndarray:
        """The value of an operand, counted from 0, of each instruction, or NO_CONSTANT."""
        first, rows = self.tokens.statements["first_token"], self.rows[instructions]
        token = np.minimum(first[rows] + 1 + operand, first[rows + 1] - 1)
        distinct, which = np.unique(self.tokens.symbols[token], return_inverse=True)
        values = [integer(word) for word in self.tokens.spell(distinct)]
        return np.array([NO_CONSTANT if value is None else value for value in values], np.int64)[which]

    def naming(self, symbols: np.ndarray | list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The instructions that name any of `symbols`, in order, and the symbol that each names."""
        wanted = np.zeros(len(self.tokens.vocabulary), np.bool_)
        wanted[symbols] = True
        wanted[NO_SYMBOL] = False
        if not wanted.any():
            return np.zeros(0, int), np.zeros(0, int)
        token = np.flatnonzero(wanted[self.tokens.symbols])
        row = self.tokens.statements["first_token"][:-1].searchsorted(token, "right") - 1
        kept = self.tokens.statements["kind"][row] <= Kind.GUARDED
        return self.rows.searchsorted(row[kept]), self.tokens.symbols[token[kept]]

    def _read_directives(self, rows: np.ndarray) -> None:
        pending = None  # The function whose header was read last.
        records = self.tokens.statements[["kind", "line", "depth"]][rows].tolist()
        for row, (kind, line, depth) in zip(rows.tolist(), records, strict=True):
            if kind == Kind.OPEN:
                if pending is None:
                    raise InputError("has a `{` that belongs to no `.entry` or `.func`", line=line)
                pending.opening = row
                self.functions.append(pending)
                pending = None
            elif kind == Kind.HEADING:
                self._read_heading(row)
            elif kind == Kind.DIRECTIVE:
                span = self.tokens.span(row)
                outer = self.tokens.symbols[span][self.tokens.roles[span] != Role.NESTED]
                words = self.tokens.spell(outer)
                keywords = list(takewhile(lambda word: word[0] == ".", words))
                linkage = words[0] if words[0] in _LINKAGES else ""
                if ".entry" in keywords or ".func" in keywords:
                    if len(keywords) == len(words):
                        raise InputError("has a function with no name", line=line)
                    name, symbol = words[len(keywords)], int(outer[len(keywords)])
                    pending = Function(name, symbol, ".entry" in keywords, linkage, line, header=row)
                    self.declared[symbol] = name
                if pending and not depth:  # A `.pragma` can split a header in two.
                    _read_bounds(pending, words)
                if ".shared" in words or ".local" in words:
                    self._declare(row, linkage, len(self.functions) - 1 if depth else None)
                elif ".global" in words or ".const" in words:
                    name_at = next((at for at, word in enumerate(words) if word[0] not in ".0123456789"), 0)
                    self.initialisers[int(outer[name_at])] = self.tokens.symbols[span].tolist()

    def _read_heading(self, row: int) -> None:
        directive, *words = self.tokens.words(row)
        if directive == ".target":
            self.target = next((word for word in words if word.startswith(("sm_", "compute_"))), self.target)
            self.is_debug |= "debug" in words
        elif directive == ".file" and words and (number := integer(words[0])) is not None:
            # A name, or a folder and a name.
            parts = re.findall(r'"((?:[^"\\]|\\.)*+)"?', self.tokens.source(row).partition('" //')[0])
            self.files[number] = "/".join(map(unescape, parts[:2]))

    def _declare(self, row: int, linkage: str, owner: int | None) -> None:
        """Read a declaration such as `.shared .align 16 .v4 .f32 grid[4][8], other;`."""
        words, symbols = self.tokens.words(row), self.tokens.symbols[self.tokens.span(row)].tolist()
        keywords = [word[1:] for word in words if word[0] == "."]
        element = max(type_bytes(word) or 1 for word in keywords) * max(map(vector_length, keywords))
        stated = [integer(value) for word, value in pairwise(words) if word == ".align"]
        alignment = (stated[0] if stated else None) or element
        is_unsized = linkage == ".extern" and "[" in self.tokens.source(row)
        for at, word in enumerate(words):
            if word[0] == "." or word[0].isdigit():
                continue
            extents = _numbers(words, at + 1)
            size = 0 if is_unsized and not extents else _product([element, *extents])
            if "shared" in keywords:
                self.shared.append(Variable(symbols[at], size, alignment, owner, linkage))
            elif owner is not None:
                function = self.functions[owner]
                function.local_bytes = round_up(function.local_bytes, alignment) + size

    def _refuse_if_broken(self) -> None:
        statements = self.tokens.statements
        if self.tokens.is_cut:
            inside = "a statement or comment"
            if statements["depth"][-1]:
                last = self.functions[-1]
                inside = f"{'kernel' if last.is_kernel else 'function'} {shorten(last.name, 80)}"
                inside += f", which starts on line {last.line}"
            raise InputError(f"is cut off inside {inside}", line=int(statements["line"][-1]))
        if (deep := statements["line"][statements["depth"] > MAX_NESTING]).size:
            raise InputError(f"nests braces past the limit of {MAX_NESTING}", line=int(deep[0]))


def round_up(size: int, alignment: int) -> int:
    return min(-(-size // alignment) * alignment, _LARGEST)


def _numbers(words: list[str], start: int) -> list[int]:
    """The integers in a row from `start` on."""
    numbers = []
    for word in words[start : start + _MOST_DIMENSIONS]:
        if (number := integer(word)) is None:
            break
        numbers.append(number)
    return numbers


def _product(numbers: list[int]) -> int:
    return min(math.prod(numbers), _LARGEST)


def _read_bounds(function: Function, words: list[str]) -> None:
    for at, word in enumerate(words):
        if word in _BOUNDS and (numbers := _numbers(words, at + 1)) and all(numbers):
            function.bounds[word] = _product(numbers)
            if word == ".reqntid" or (word == ".maxntid" and function.block_shape is None):
                function.block_shape = tuple(numbers)
