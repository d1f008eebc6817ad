"""Which register or label each name in an instruction means, by the scopes that braces open."""

from typing import NamedTuple

import numpy as np

from kernlab.core.jit import Deferred, portable
from kernlab.ptx.parse.opcodes import Trait, type_bytes, vector_length
from kernlab.ptx.parse.tokens import Kind, Role, Tokens

NO_REGISTER = 0
THREAD_REGISTER = 1  # Stands for all of `_PER_THREAD`, and takes no room.
_PER_THREAD = ("%tid", "%laneid", "%warpid", "%clock", "%clock64", "%globaltimer")
_SLOT_BYTES = 4  # A slot is one of the hardware's 32-bit registers.
_MOST_SLOTS = 32  # Of one register: eight elements of 128 bits.
_NO_RANGE = -1

_NAME = np.dtype(
    [
        ("stem", np.int64),  # The symbol `%r`, for `%r12`.
        ("is_number", np.bool_),
        ("is_keyword", np.bool_),
        ("keyword_slots", np.int64),  # What it multiplies a register's slots by: 2 for `.b64`, 4 for `.v4`.
        ("register", np.int64),  # In the scope at hand, if it is declared there by this very name.
        ("label", np.int64),  # Likewise, the statement that is this label; 0 if there is none.
        ("range_slots", np.int64),  # Of each register, if this is the `%r` of a declaration of `%r<12>`.
        ("range_member", np.int64),  # The register last given to this name as one of a range.
    ],
    align=True,
)
# What a name meant outside the braces, at `depth`, that gave it a new meaning.
_HIDDEN = np.dtype([(field, np.int64) for field in ("symbol", "register", "label", "depth")])


class Bindings(NamedTuple):
    register: np.ndarray  # For each token.
    slots: np.ndarray  # For each register.
    jumps: np.ndarray  # A row for each: the statement that jumps, and the label that it jumps to.


def bind_names(tokens: Tokens, rows: np.ndarray, traits: np.ndarray) -> Bindings:
    """`rows` are the statements that are instructions, and `traits` describes each of them."""
    names, initials = np.zeros(len(tokens.vocabulary), _NAME), tokens.initials()
    names["stem"], names["range_slots"] = tokens.stems(), _NO_RANGE
    names["is_number"] = (initials >= ord("0")) & (initials <= ord("9"))
    names["is_keyword"] = initials == ord(".")
    keywords = np.flatnonzero(names["is_keyword"])
    names["keyword_slots"][keywords] = [_slots_of(word[1:]) for word in tokens.spell(keywords)]
    names["register"][tokens.find(*_PER_THREAD)] = THREAD_REGISTER
    is_branch = np.zeros(len(tokens.statements), np.bool_)
    is_branch[rows] = traits & Trait.BRANCH != 0

    room = len(tokens.symbols) + THREAD_REGISTER + 1  # A token makes at most one register, or one jump.
    register, slots = np.zeros(len(tokens.symbols), np.int64), np.zeros(room, np.int64)
    hidden, jumps = np.empty(room, _HIDDEN), np.empty((room, 2), np.int64)
    used, found = _bind.run(
        4 * room, tokens.statements, tokens.symbols, is_branch, names, hidden, register, slots, jumps
    )
    register[tokens.roles == Role.LEAD] = NO_REGISTER
    return Bindings(register, slots[:used], jumps[:found])


def _slots_of(keyword: str) -> int:
    if keyword == "pred":  # Predicates have a register file of their own.
        return 0
    return vector_length(keyword) * max((type_bytes(keyword) or 0) // _SLOT_BYTES, 1)


@Deferred
def _bind(
    statements: np.ndarray,
    symbols: np.ndarray,
    is_branch: np.ndarray,
    names: np.ndarray,
    hidden: np.ndarray,
    register: np.ndarray,
    slots: np.ndarray,
    jumps: np.ndarray,
) -> tuple[int, int]:
    """Fill `register`, `slots` and `jumps`, and count the registers and jumps. `hidden` is a stack."""
    registers = first_of_function = THREAD_REGISTER + 1
    height = found = 0
    for row in range(len(statements) - 1):
        kind, depth = statements[row]["kind"], statements[row]["depth"]
        first, last = statements[row]["first_token"], statements[row + 1]["first_token"]
        if kind == Kind.OPEN:
            if depth == 0:
                first_of_function = registers
            inner = row + 1
            while statements[inner]["depth"] > depth:  # A label is known before it is reached.
                if statements[inner]["kind"] == Kind.LABEL and statements[inner]["depth"] == depth + 1:
                    symbol = symbols[statements[inner]["first_token"]]
                    _rebind(names[symbol], hidden[height], symbol, depth + 1, NO_REGISTER, inner)
                    height += 1
                inner += 1
        elif kind == Kind.CLOSE:
            while height and hidden[height - 1]["depth"] > depth:
                height -= 1
                outer = hidden[height]
                name = names[outer["symbol"]]
                name["register"], name["label"] = outer["register"], outer["label"]
        elif kind == Kind.REGISTERS:
            width = 1
            for token in range(first, last):
                name = names[symbols[token]]
                if name["is_keyword"]:
                    width = min(width * name["keyword_slots"], _MOST_SLOTS)
                elif token + 1 < last and names[symbols[token + 1]]["is_number"]:
                    name["range_slots"] = width
                elif not name["is_number"]:
                    _rebind(name, hidden[height], symbols[token], depth, registers, 0)
                    slots[registers] = width
                    height += 1
                    registers += 1
        elif kind <= Kind.GUARDED:
            for token in range(first + 1, last):
                name = names[symbols[token]]
                range_slots = names[name["stem"]]["range_slots"]
                if name["register"] != NO_REGISTER:
                    register[token] = name["register"]
                elif name["label"] and is_branch[row]:
                    start, stop = token, token + 1
                    if token > first + 1:  # The second operand of `brx` labels a list of labels.
                        start = statements[name["label"] + 1]["first_token"] + 1
                        stop = statements[name["label"] + 2]["first_token"]
                    for target in range(start, min(stop, start + len(jumps) - found)):
                        if names[symbols[target]]["label"]:
                            jumps[found, 0], jumps[found, 1] = row, names[symbols[target]]["label"]
                            found += 1
                elif range_slots != _NO_RANGE:
                    if name["range_member"] < first_of_function:  # Its first mention in this function.
                        name["range_member"], slots[registers] = registers, range_slots
                        registers += 1
                    register[token] = name["range_member"]
    return registers, found


@portable
def _rebind(name: np.ndarray, outer: np.ndarray, symbol: int, depth: int, register: int, label: int) -> None:
    """Give a name a new meaning, and keep the old one in `outer`."""
    outer["symbol"], outer["depth"] = symbol, depth
    outer["register"], outer["label"] = name["register"], name["label"]
    name["register"], name["label"] = register, label
