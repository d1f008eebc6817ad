"""Where each instruction stands in the flow of control, and which registers are live after it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernlab.core.errors import InputError
from kernlab.core.jit import Deferred
from kernlab.ptx.parse.graph import Graph, Loops, build_graph, find_loops
from kernlab.ptx.parse.names import NO_REGISTER, THREAD_REGISTER, bind_names
from kernlab.ptx.parse.opcodes import Trait
from kernlab.ptx.parse.tokens import Kind, Role, Tokens

# How a value varies. ptxas can read a UNIFORM one (from parameters and constants) from constant memory,
# and compute an INDEX (from those and thread ids) again, instead of keeping it in a register.
UNIFORM, INDEX, VARYING = range(3)

STEPS_PER_INSTRUCTION = 500  # Compilers' output needs about 5.
_FREE_STEPS = 20_000_000  # A fraction of a second, which any module may take.
_PURE = int(Trait.PURE)


class Mentions(NamedTuple):
    """An element for each register that an instruction names, in the order of the text."""

    instruction: np.ndarray
    register: np.ndarray
    writes: np.ndarray
    merges: np.ndarray  # A write that may leave the old value: it is guarded, or accumulates.


class _Registers(NamedTuple):
    """An element for each register."""

    slots: np.ndarray  # 0 if it is never written.
    variation: np.ndarray
    first_rank: np.ndarray  # The lowest rank of a block that writes it.


@dataclass(frozen=True, eq=False)
class Flow:
    """Arrays with an element for each instruction, and the registers that they mention."""

    block: np.ndarray
    loop: np.ndarray  # Names the innermost loop around it; NO_LOOP outside any.
    loop_depth: np.ndarray
    live: np.ndarray  # A row each for UNIFORM, INDEX and VARYING: the 32-bit slots in use after it.
    written: np.ndarray  # The slots of its results.
    mentions: Mentions


def trace(tokens: Tokens, rows: np.ndarray, traits: np.ndarray, function: np.ndarray) -> Flow:
    """`rows` are the statements that are instructions; `traits` and `function` describe each of them."""
    bindings = bind_names(tokens, rows, traits)
    guarded = tokens.statements["kind"][rows] == Kind.GUARDED
    graph = build_graph(rows.searchsorted(bindings.jumps), traits, guarded, function)
    allowance = STEPS_PER_INSTRUCTION * len(rows) + _FREE_STEPS
    loops = find_loops(graph, allowance)

    token = np.flatnonzero(bindings.register)
    at = tokens.statements["first_token"][rows].searchsorted(token, "right") - 1
    writes = (tokens.roles[token] == Role.FIRST_OPERAND) & (traits[at] & Trait.NO_RESULT == 0)
    merges = writes & (guarded[at] | (traits[at] & Trait.ACCUMULATES != 0))
    mentions = Mentions(at, bindings.register[token], writes, merges)

    live, steps = _live_slots(mentions, bindings.slots, traits, graph, loops, allowance)
    if loops.steps + steps > allowance:
        raise InputError(f"has control flow that takes over {STEPS_PER_INSTRUCTION} steps an instruction")
    written = np.bincount(at[writes], bindings.slots[mentions.register[writes]], len(rows)).astype(np.int32)
    return Flow(graph.block, loops.innermost[graph.block], loops.depth[graph.block], live, written, mentions)


def _live_slots(
    mentions: Mentions, slots: np.ndarray, traits: np.ndarray, graph: Graph, loops: Loops, allowance: int
) -> tuple[np.ndarray, int]:
    """`Flow.live`, and the steps that it took."""
    written = mentions.register[mentions.writes]
    times_written = np.bincount(written, minlength=len(slots))
    variation = np.where(times_written == 1, UNIFORM, VARYING)
    variation[THREAD_REGISTER] = INDEX
    _spread_variation.run(len(written), mentions, traits, variation)

    # Before its first write a register holds nothing, though a path may lead from there to a read.
    last_rank = loops.rank.max(initial=0)
    first_rank = np.full(len(slots), last_rank)
    np.minimum.at(first_rank, written, loops.rank[graph.block[mentions.instruction[mentions.writes]]])
    rank = np.where(loops.depth > 0, last_rank, loops.rank)  # In a loop, any write may have come before.
    registers = _Registers(np.where(times_written > 0, slots, 0), variation, first_rank)

    # By register, and within an instruction its reads before its write.
    order = np.lexsort([mentions.writes, mentions.instruction, mentions.register])
    ordered = Mentions(*(column[order] for column in mentions))
    starts = ordered.register.searchsorted(np.arange(len(slots) + 1))
    changes = np.zeros((VARYING + 1, len(traits) + 1), np.int64)
    scratch = np.full((4, len(graph.bounds)), NO_REGISTER, np.int64)
    turns = len(order) + len(slots) * len(graph.bounds) // 8  # A register crosses few of the blocks.
    steps = _mark_live.run(turns, ordered, starts, registers, graph, rank, changes, *scratch, allowance)
    return changes.cumsum(axis=1, dtype=np.int32)[:, :-1], steps


@Deferred
def _spread_variation(mentions: Mentions, traits: np.ndarray, variation: np.ndarray) -> None:
    """Make each register that is written once vary as much as what it is computed from."""
    instruction, register, writes, _ = mentions
    start = 0
    while start < len(instruction):
        most = UNIFORM if traits[instruction[start]] & _PURE else VARYING
        stop = start
        while stop < len(instruction) and instruction[stop] == instruction[start]:
            if not writes[stop]:
                most = max(most, variation[register[stop]])
            stop += 1
        for mention in range(start, stop):
            if writes[mention]:
                variation[register[mention]] = max(variation[register[mention]], most)
        start = stop


@Deferred
def _mark_live(
    mentions: Mentions,
    starts: np.ndarray,
    registers: _Registers,
    graph: Graph,
    rank: np.ndarray,
    changes: np.ndarray,
    mentioned: np.ndarray,
    live_out: np.ndarray,
    marked_to: np.ndarray,
    stack: np.ndarray,
    allowance: int,
) -> int:
    """Walk back from each register's reads to its writes. `changes` rises and falls as it lives.

    For each block, `mentioned` and `live_out` hold the last register of which that is true, and `marked_to`
    that register's last mention in it. Unlike bit sets, this needs no memory per block and register.
    """
    instruction, _, writes, merges = mentions
    block_of, bounds, _, (edge_starts, predecessors) = graph
    steps = 0
    for register in range(len(registers.slots)):
        width, row = registers.slots[register], registers.variation[register]
        if not width or steps > allowance:
            continue
        height, has_value = 0, False  # The stack holds blocks at whose start it is live.
        for mention in range(starts[register], starts[register + 1]):
            at = instruction[mention]
            block = block_of[at]
            needs_value = not writes[mention] or (merges[mention] and has_value)
            if mentioned[block] != register:
                mentioned[block], marked_to[block] = register, bounds[block]
                if needs_value:
                    stack[height] = block
                    height += 1
            if needs_value:
                changes[row, marked_to[block]] += width
                changes[row, at] -= width
            marked_to[block] = at
            has_value |= writes[mention]
        while height:
            height -= 1
            block = stack[height]
            for edge in range(edge_starts[block], edge_starts[block + 1]):
                other = predecessors[edge]
                steps += 1
                if live_out[other] == register or rank[other] < registers.first_rank[register]:
                    continue
                live_out[other] = register
                changes[row, bounds[other + 1]] -= width
                if mentioned[other] == register:
                    changes[row, marked_to[other]] += width
                else:
                    changes[row, bounds[other]] += width
                    stack[height] = other
                    height += 1
    return steps
