"""The control-flow graph of a module's instructions, and its loops."""

from typing import NamedTuple

import numpy as np

from kernlab.core.jit import Deferred
from kernlab.ptx.parse.opcodes import Trait

NO_LOOP = -1


class Edges(NamedTuple):
    """The neighbours of block `n` are `members[starts[n] : starts[n + 1]]`."""

    starts: np.ndarray
    members: np.ndarray


class Graph(NamedTuple):
    block: np.ndarray  # For each instruction, its basic block.
    bounds: np.ndarray  # The first instruction of each block, and then the number of instructions.
    successors: Edges
    predecessors: Edges


class Loops(NamedTuple):
    """Arrays with an element for each block."""

    depth: np.ndarray  # How many loops are around it.
    innermost: np.ndarray  # The block that heads the innermost of them, or NO_LOOP.
    rank: np.ndarray  # In reverse postorder: but for loops, a block ranks after those that lead to it.
    steps: int  # What it took to find them.


def build_graph(jumps: np.ndarray, traits: np.ndarray, guarded: np.ndarray, function: np.ndarray) -> Graph:
    """`jumps` has a row of two instructions for each; the other arrays describe each instruction."""
    owner = np.append(function, -1)  # A label may stand after the last instruction.
    source, target = jumps[owner[jumps[:, 0]] == owner[jumps[:, 1]]].T
    ends_function = owner[:-1] != owner[1:]
    transfers = traits & (Trait.BRANCH | Trait.LEAVES) != 0
    starts_block = np.append(True, ends_function | transfers)
    starts_block[target] = True
    bounds, block = np.flatnonzero(starts_block), starts_block.cumsum()[:-1] - 1
    can_go_on = ~ends_function & (guarded | ~transfers)
    falls_through = np.flatnonzero(can_go_on[bounds[1:] - 1])
    tails, heads = np.append(falls_through, block[source]), np.append(falls_through + 1, block[target])
    blocks = len(bounds) - 1
    return Graph(block, bounds, _edges(tails, heads, blocks), _edges(heads, tails, blocks))


def _edges(tails: np.ndarray, heads: np.ndarray, blocks: int) -> Edges:
    order = np.lexsort([heads, tails])
    return Edges(tails[order].searchsorted(np.arange(blocks + 1)), heads[order])


def find_loops(graph: Graph, allowance: int) -> Loops:
    """A jump back in the text is often no loop, so the graph is searched. It stops past `allowance` steps."""
    blocks = len(graph.bounds) - 1
    entered, left, tried, depth, last_head = np.zeros((5, blocks), np.int64)
    stack, innermost = np.zeros(blocks + 1, np.int64), np.full(blocks, NO_LOOP, np.int64)
    _search_depth_first.run(blocks, graph.successors, entered, left, tried, stack)
    last_head[:] = NO_LOOP
    steps = _mark_loops.run(
        blocks * blocks // 8,
        graph.predecessors,
        entered,
        left,
        depth,
        innermost,
        last_head,
        stack,
        allowance,
    )
    return Loops(depth, innermost, left.max(initial=0) - left, steps)


@Deferred
def _search_depth_first(
    successors: Edges, entered: np.ndarray, left: np.ndarray, tried: np.ndarray, stack: np.ndarray
) -> None:
    """Note when each block is entered and left. `tried` counts the successors that it has looked at."""
    starts, members = successors
    clock = 0
    for root in range(len(entered)):
        if entered[root]:
            continue
        stack[0], height = root, 1
        while height:
            block = stack[height - 1]
            clock += 1
            if not entered[block]:
                entered[block] = clock
            edge = starts[block] + tried[block]
            tried[block] += 1
            if edge == starts[block + 1]:
                left[block] = clock
                height -= 1
            elif not entered[members[edge]]:
                stack[height] = members[edge]
                height += 1


@Deferred
def _mark_loops(
    predecessors: Edges,
    entered: np.ndarray,
    left: np.ndarray,
    depth: np.ndarray,
    innermost: np.ndarray,
    last_head: np.ndarray,
    stack: np.ndarray,
    allowance: int,
) -> int:
    """The loop that a block heads is whatever the search reached from it, and leads back to it."""
    starts, members = predecessors
    steps = 0
    for head in range(len(depth)):
        stack[0], height = head, 1
        while height and steps <= allowance:
            height -= 1
            block = stack[height]
            for edge in range(starts[block], starts[block + 1]):
                other = members[edge]
                steps += 1
                if last_head[other] != head and entered[head] <= entered[other] <= left[head]:
                    last_head[other] = head
                    depth[other] += 1
                    if innermost[other] == NO_LOOP or entered[head] > entered[innermost[other]]:
                        innermost[other] = head
                    stack[height] = other
                    height += 1
    return steps
