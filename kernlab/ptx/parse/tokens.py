"""PTX text as arrays of statements and words, in one pass.

A token is one word in one place, and a symbol is the number of a distinct word. Only punctuation has a
meaning here, so an opcode or directive that does not exist yet scans too.
"""

import string
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from kernlab.core.jit import Deferred, portable


class Kind(IntEnum):
    """Of a statement."""

    INSTRUCTION = 0
    GUARDED = 1  # An instruction after `@%p`.
    LABEL = 2
    OPEN = 3  # `{`
    CLOSE = 4  # `}`
    GUARD = 5  # `@%p` with no instruction after it.
    DIRECTIVE = 6  # Any that has no kind of its own.
    REGISTERS = 7  # `.reg`
    SECTION = 8  # `.section` with its debugging data, whose words are not kept.
    LOC = 9  # `.loc`, which ends with its line.
    HEADING = 10  # `.version`, `.target`, `.address_size` and `.file`, which end with their line too.
    NONE = 11  # Between two statements.


class Role(IntEnum):
    """Of a token in its statement."""

    LEAD = 0  # The opcode, directive or label.
    FIRST_OPERAND = 1  # All of it, if it is a vector.
    OPERAND = 2
    NESTED = 3  # Inside brackets or parentheses.


# `start` and `end` are offsets in the text, and `depth` counts the braces around the statement.
STATEMENT = np.dtype([(name, np.int32) for name in ("kind", "first_token", "start", "end", "line", "depth")])
# The stem is the word without its last digits. `start` and `end` are where the word first stands.
WORD = np.dtype([(name, np.int64) for name in ("hash", "stem_hash", "start", "end")])
NO_SYMBOL = 0

_DIGIT, _LETTER, _DOT, _PERCENT, _BLANK, _PUNCTUATION = range(6)  # The first four can start a word.
_CLASSES = np.full(256, _PUNCTUATION, np.uint8)
for _class, _members in enumerate([string.digits, string.ascii_letters + "_$", ".", "%", " \t\r\f\v\0"]):
    _CLASSES[list(_members.encode())] = _class
_NEWLINE, _SLASH, _STAR, _QUOTE, _POUND, _COLON, _SEMICOLON, _COMMA, _AT, _EQUALS = b'\n/*"#:;,@='
_LEFT_BRACE, _RIGHT_BRACE, _LEFT_BRACKET, _RIGHT_BRACKET, _LEFT_PAREN, _RIGHT_PAREN, _BACKSLASH = b"{}[]()\\"

# The published constants of 64-bit FNV-1a. Unsigned, since only unsigned products may wrap.
_FNV_PRIME, _FNV_BASIS = np.uint64(0x100000001B3), np.uint64(0xCBF29CE484222325)
_FOLD = 29  # FNV's low bits are poorly mixed, so a slot is chosen by high bits as well.
# Compilers' output is sparser than this, so it is scanned once. Denser text is scanned again with more room.
_BYTES_PER_STATEMENT, _BYTES_PER_TOKEN, _BYTES_PER_WORD = 12, 4, 48
_LEAST_ROOM = 2048  # Bytes. A short text has more than its share of distinct words.


def _hash(word: str) -> int:
    """At 64 bits the hash stands for the word, which spares comparing their bytes."""
    value = int(_FNV_BASIS)
    for byte in word.encode():
        value = (value ^ byte) * int(_FNV_PRIME) % 2**64
    return value - 2**64 if value >= 2**63 else value


_REG, _SECTION, _LOC, _VERSION, _TARGET, _ADDRESS_SIZE, _FILE = map(
    _hash, [".reg", ".section", ".loc", ".version", ".target", ".address_size", ".file"]
)


@dataclass(frozen=True, eq=False)
class Tokens:
    text: bytes
    statements: np.ndarray  # Of STATEMENT, with one more at the end for the state at the end of the text.
    symbols: np.ndarray  # For each token.
    roles: np.ndarray  # For each token.
    vocabulary: np.ndarray  # Of WORD, for each symbol.

    @property
    def is_cut(self) -> bool:
        """Whether the text ends inside a statement, a comment or braces."""
        end = self.statements[-1]
        return bool(end["kind"] != Kind.NONE or end["depth"])

    def spell(self, symbols: np.ndarray | list[int]) -> list[str]:
        places = self.vocabulary[symbols].tolist()
        return [self.text[start:end].decode() for _, _, start, end in places]

    def span(self, statement: int) -> slice:
        """The tokens of a statement."""
        return slice(*self.statements["first_token"][statement : statement + 2].tolist())

    def words(self, statement: int) -> list[str]:
        return self.spell(self.symbols[self.span(statement)])

    def source(self, statement: int) -> str:
        found = self.statements[statement]
        return self.text[found["start"] : found["end"]].decode(errors="replace")

    def find(self, *words: str) -> np.ndarray:
        """The symbol of each word, or NO_SYMBOL if the text lacks it."""
        return self._with_hash(np.array([_hash(word) for word in words]))

    def stems(self) -> np.ndarray:
        """For each symbol, that of the word without its last digits: `%r` for `%r12`."""
        return self._with_hash(self.vocabulary["stem_hash"])

    def initials(self) -> np.ndarray:
        """For each symbol, the first byte of its word."""
        return np.frombuffer(self.text, np.uint8)[self.vocabulary["start"]]

    @cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.vocabulary["hash"])
        return order, self.vocabulary["hash"][order]

    def _with_hash(self, hashes: np.ndarray) -> np.ndarray:
        order, ordered = self._by_hash
        at = np.minimum(ordered.searchsorted(hashes), len(order) - 1)
        return np.where(ordered[at] == hashes, order[at], NO_SYMBOL)


def tokenize(text: bytes) -> Tokens:
    text = text if text.endswith(b"\n") else text + b"\n"  # No word or look-ahead can pass the end.
    room = len(text) + _LEAST_ROOM
    while True:
        statements = np.empty(room // _BYTES_PER_STATEMENT, STATEMENT)
        symbols = np.empty(room // _BYTES_PER_TOKEN, np.int32)
        roles = np.empty(len(symbols), np.uint8)
        vocabulary = np.zeros(room // _BYTES_PER_WORD, WORD)
        slots = np.zeros(2 ** (2 * len(vocabulary)).bit_length(), np.int32)  # Never half full.
        data = np.frombuffer(text, np.uint8)
        rows, tokens, words = _scan.run(len(data), data, statements, symbols, roles, vocabulary, slots)
        if rows:
            return Tokens(text, statements[:rows], symbols[:tokens], roles[:tokens], vocabulary[:words])
        room *= 2


@Deferred
def _scan(
    text: np.ndarray,
    statements: np.ndarray,
    symbols: np.ndarray,
    roles: np.ndarray,
    vocabulary: np.ndarray,
    slots: np.ndarray,
) -> tuple[int, int, int]:
    """Fill the arrays, and count the statements, tokens and symbols. Zeros if there is no room.

    `slots` is a hash table of symbols. Each turn of the loop takes what stands from `at` to `after`.
    """
    # Numba would compile each helper once more for a bare literal.
    at = rows = tokens = depth = first_token = start = start_line = np.int64(0)
    line, words = at + 1, NO_SYMBOL + 1
    # The statement in hand.
    kind, role, in_initialiser = Kind.NONE, Role.LEAD, False
    open_braces = open_brackets = 0
    while at < len(text):
        byte = text[at]
        byte_class = _CLASSES[byte]
        if byte_class == _BLANK:
            at += 1
            continue
        if rows + 2 >= len(statements) or tokens == len(symbols) or words == len(vocabulary):
            return 0, 0, 0
        if kind == Kind.NONE:
            first_token, start, start_line = tokens, at, line
            role, open_braces, open_brackets, in_initialiser = Role.LEAD, 0, 0, False
        has_ended, after = False, at + 1
        is_directive = byte_class == _DOT and _CLASSES[text[after]] == _LETTER
        # Such as the lines that cuobjdump prints around a module.
        is_outside_ptx = (
            kind == Kind.NONE and depth == 0 and not is_directive and byte != _NEWLINE and byte != _LEFT_BRACE
        )

        if byte == _SLASH and text[after] == _STAR:
            after, newlines = _end_of_comment(text, at)
            line += newlines
            if after > len(text):  # A comment that never ends is a cut.
                kind = Kind.DIRECTIVE
        elif is_outside_ptx or byte == _POUND or (byte == _SLASH and text[after] == _SLASH):
            while text[after] != _NEWLINE:
                after += 1
        elif kind == Kind.HEADING and is_directive:
            has_ended, after = True, at
        elif byte_class < _BLANK:
            can_be_opcode = (kind == Kind.NONE) | (kind == Kind.GUARDED)
            is_opcode = can_be_opcode & (role == Role.LEAD) & (byte_class != _DOT)
            after, word_hash, stem_hash = _read_word(text, at, is_opcode)
            if kind == Kind.NONE:
                kind = Kind.INSTRUCTION if is_opcode else _kind_of_directive(word_hash)
            if kind == Kind.GUARD:  # The guard's predicate is not kept.
                kind = Kind.GUARDED
            elif kind != Kind.SECTION and not (in_initialiser and byte_class == _DIGIT):
                slot = (word_hash ^ (word_hash >> _FOLD)) & (len(slots) - 1)
                while slots[slot] != NO_SYMBOL and vocabulary[slots[slot]]["hash"] != word_hash:
                    slot = (slot + 1) & (len(slots) - 1)
                if slots[slot] == NO_SYMBOL:
                    slots[slot], word = words, vocabulary[words]
                    word["hash"], word["stem_hash"] = word_hash, stem_hash
                    word["start"], word["end"] = at, after
                    words += 1
                symbols[tokens] = slots[slot]
                roles[tokens] = Role.NESTED if open_brackets and role != Role.LEAD else role
                tokens += 1
                if role == Role.LEAD:
                    role = Role.FIRST_OPERAND
        elif byte == _NEWLINE:
            line += 1
            has_ended = (kind == Kind.LOC) | (kind == Kind.HEADING)
        elif byte == _COMMA:
            if role == Role.FIRST_OPERAND and not open_braces and not open_brackets:
                role = Role.OPERAND
        elif byte == _SEMICOLON:
            has_ended = kind != Kind.NONE
        elif (byte == _LEFT_BRACKET) | (byte == _LEFT_PAREN):
            open_brackets += 1
        elif (byte == _RIGHT_BRACKET) | (byte == _RIGHT_PAREN):
            open_brackets = max(open_brackets - 1, 0)
        elif (byte == _LEFT_BRACE) | (byte == _RIGHT_BRACE):
            opens = byte == _LEFT_BRACE
            if kind == Kind.NONE:
                kind, has_ended = Kind.OPEN if opens else Kind.CLOSE, True
            elif opens and (kind != Kind.DIRECTIVE or in_initialiser):  # A vector, or data.
                open_braces += 1
            elif open_braces:
                open_braces -= 1
                has_ended = kind == Kind.SECTION
            else:  # The brace opens the body of this function, or closes the block around this statement.
                has_ended, after = True, at
        elif byte == _QUOTE:
            after = _end_of_string(text, at)
        elif byte == _COLON and kind == Kind.INSTRUCTION and tokens == first_token + 1:
            kind, has_ended = Kind.LABEL, True
        elif byte == _AT and kind == Kind.NONE:
            kind = Kind.GUARD
        elif byte == _EQUALS:
            in_initialiser = True

        if has_ended:
            if kind == Kind.CLOSE:
                depth -= 1
            if kind == Kind.GUARDED and tokens == first_token:
                kind = Kind.GUARD
            _record(statements[rows], kind, first_token, start, after, start_line, depth)
            if kind == Kind.OPEN:
                depth += 1
            rows += 1
            kind = Kind.NONE
        at = after
    _record(statements[rows], kind, tokens, start, len(text), line - 1, depth)
    return int(rows + 1), int(tokens), words


@portable
def _record(
    statement: np.ndarray, kind: Kind, first_token: int, start: int, end: int, line: int, depth: int
) -> None:
    statement["kind"], statement["first_token"] = kind.value, first_token
    statement["start"], statement["end"] = start, end
    statement["line"], statement["depth"] = line, depth


@portable
def _read_word(text: np.ndarray, at: int, is_opcode: bool) -> tuple[int, np.int64, np.int64]:
    """Where it ends, its hash and that of its stem. An opcode, as `ld.shared::cta.u32`, is one word."""
    after = at + 1
    whole = stem = (_FNV_BASIS ^ np.uint64(text[at])) * _FNV_PRIME
    while True:
        byte_class = _CLASSES[text[after]]
        if byte_class > _LETTER:
            is_scope = text[after] == _COLON and (text[after + 1] == _COLON or text[after - 1] == _COLON)
            if not (is_opcode and (byte_class == _DOT or is_scope)):
                break
        whole = (whole ^ np.uint64(text[after])) * _FNV_PRIME
        if byte_class != _DIGIT:
            stem = whole
        after += 1
    return after, np.int64(whole), np.int64(stem)


@portable
def _kind_of_directive(word_hash: int) -> Kind:
    if word_hash == _REG:
        return Kind.REGISTERS
    if word_hash == _LOC:
        return Kind.LOC
    if word_hash == _SECTION:
        return Kind.SECTION
    if (word_hash == _VERSION) | (word_hash == _TARGET) | (word_hash == _ADDRESS_SIZE) | (word_hash == _FILE):
        return Kind.HEADING
    return Kind.DIRECTIVE


@portable
def _end_of_comment(text: np.ndarray, at: int) -> tuple[int, int]:
    """The offset after its `*/`, which is past the text if it has none; and the newlines inside it."""
    after, newlines = at + 2, 0
    while after < len(text) and not (text[after] == _STAR and text[after + 1] == _SLASH):
        newlines += text[after] == _NEWLINE
        after += 1
    return after + 2, newlines


@portable
def _end_of_string(text: np.ndarray, at: int) -> int:
    """The offset after its closing quote, or that of the end of its line."""
    after = at + 1
    while text[after] != _QUOTE and text[after] != _NEWLINE:
        is_escape = text[after] == _BACKSLASH and text[after + 1] != _NEWLINE
        after += 2 if is_escape else 1
    return after + 1 if text[after] == _QUOTE else after
