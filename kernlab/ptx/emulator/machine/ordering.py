"""Which earlier accesses happen before a thread's next one.

Time is the count of memory and synchronising instructions that have run. The common cases are two numbers:
when a thread last met its block, and when it last met lanes of its warp. All else (fences and flags, locks,
named barriers, mbarriers) goes into a graph of events, which costs one node to extend and is searched only
when two accesses would otherwise race.
"""

from typing import NamedTuple

import numpy as np

from kernlab.core.jit import helper, inlined, jit
from kernlab.hardware.architectures import WARP_SIZE

ALL_LANES = 0xFFFFFFFF
MAX_EVENTS = 1 << 22  # 160 MB.
NO_EVENT = 0
EVERYTHING = -1  # Stands for any event once the graph is full, so that nothing is blamed wrongly.

# What `lanes` of a `warp` did before `time` is over, as is what their block did before `block_time`, and
# whatever the two earlier events say. Nothing in it or behind it is later than `born`.
EVENT = np.dtype(
    [("warp", np.int64), ("lanes", np.uint32)]
    + [(name, np.int32) for name in ("time", "block_time", "born", "left", "right", "search")],
    align=True,
)
# A wide fence is one whose scope is the whole GPU, and not just the block.
_FENCES = ("fence_time", "wide_fence_time")
THREAD = np.dtype(
    [("warp_lanes", np.uint32)]
    + [(name, np.int32) for name in ("warp_time", *_FENCES, "known", "last_acquired")]
)
# `warps_time` is when every warp of the block last met as a whole.
BLOCK = np.dtype([(name, np.int32) for name in ("time", "warps_time", *_FENCES)])
# The last search that succeeded started at `root` and ended at `hit`. The next lane mostly asks the same.
GRAPH = np.dtype([(name, np.int64) for name in ("size", "searches", "root", "hit", "was_full")])


class Graph(NamedTuple):
    events: np.ndarray
    stack: np.ndarray
    state: np.ndarray  # One GRAPH.

    @classmethod
    def empty(cls) -> "Graph":
        return cls(np.zeros(MAX_EVENTS, EVENT), np.empty(MAX_EVENTS, np.int32), np.zeros(1, GRAPH))


class Clocks(NamedTuple):
    """What the threads of a batch know. `first` is the number in the grid of its first thread."""

    threads: np.ndarray
    blocks: np.ndarray
    events: np.ndarray
    stack: np.ndarray
    state: np.ndarray
    first: int
    block_size: int  # In whole warps.

    @classmethod
    def start(cls, graph: Graph, first_block: int, blocks: int, block_size: int) -> "Clocks":
        threads = np.zeros(blocks * block_size, THREAD)
        return cls(threads, np.zeros(blocks, BLOCK), *graph, first_block * block_size, block_size)


@inlined
def plainly_before(clocks: Clocks, other: int, time: int, block: int, lane: int) -> bool:
    """Whether what thread `other` did at `time` is over for `lane`, by the barriers that they shared."""
    me, block_start = clocks.first + lane, clocks.first + block * clocks.block_size
    if other == me:
        return True
    if not block_start <= other < block_start + clocks.block_size:
        return False
    if time < clocks.blocks[block].time:
        return True
    if other // WARP_SIZE != me // WARP_SIZE:
        return False
    mine = clocks.threads[lane]
    met_in_part = time < mine.warp_time and mine.warp_lanes >> (other % WARP_SIZE) & 1 == 1
    return met_in_part or time < clocks.blocks[block].warps_time


@helper
def known_before(clocks: Clocks, other: int, time: int, lane: int) -> bool:
    """The same, by the events that `lane` knows of."""
    root, state, events, stack = clocks.threads[lane].known, clocks.state[0], clocks.events, clocks.stack
    if root <= NO_EVENT:
        return root == EVERYTHING
    state.searches += 1
    stack[0], depth = root, 1
    if root == state.root:
        stack[1], depth = state.hit, 2
    while depth:
        depth -= 1
        at = stack[depth]
        event = events[at]
        in_lanes = event.warp == other // WARP_SIZE and event.lanes >> (other % WARP_SIZE) & 1 == 1
        in_block = event.warp * WARP_SIZE // clocks.block_size == other // clocks.block_size
        if (in_lanes and time < event.time) or (in_block and time < event.block_time):
            state.root, state.hit = root, at
            return True
        for earlier in (event.left, event.right):
            if events[earlier].born > time and events[earlier].search != state.searches:
                events[earlier].search = state.searches
                stack[depth] = earlier
                depth += 1
    return False


@helper
def _add(clocks: Clocks, left: int, right: int, lane: int, lanes: int, time: int, block_time: int) -> int:
    state, events, warp = clocks.state[0], clocks.events, (clocks.first + lane) // WARP_SIZE
    if min(left, right) == EVERYTHING or state.size + 2 >= len(events):
        state.was_full = 1
        return EVERYTHING
    before = events[left]
    if left and (before.warp, before.time, before.block_time, before.right) == (
        warp,
        time,
        block_time,
        right,
    ):
        before.lanes |= lanes  # The lanes of one instruction share a node.
        return left
    state.size += 1
    event = events[state.size]
    event.warp, event.lanes, event.time, event.block_time = warp, lanes, time, block_time
    event.left, event.right, event.search = left, right, 0
    event.born = max(time, block_time, before.born, events[right].born)
    return state.size


@inlined
def _join(clocks: Clocks, left: int, right: int) -> int:
    if left == NO_EVENT or right in (NO_EVENT, left):
        return left or right
    nothing = np.int64(0)
    return _add(clocks, np.int64(left), np.int64(right), nothing, nothing, nothing, nothing)


@jit
def pass_on(
    clocks: Clocks,
    published: np.ndarray,
    cells: np.ndarray,
    acquires: bool,
    writes: bool,
    released: int,
    is_wide: bool,
) -> None:
    """Lane by lane, learn what was published at a cell, and publish there. A negative cell is skipped.

    A release publishes all that came before the time `released`. Any other write, with `released` 0,
    publishes only what came before a fence: a wide one, if other blocks can see `published`.
    """
    for lane in range(len(cells)):
        if cells[lane] < 0:
            continue
        mine, block = clocks.threads[lane], clocks.blocks[lane // clocks.block_size]
        event = np.int64(published[cells[lane]])
        own = max(released, mine.wide_fence_time if is_wide else mine.fence_time)
        fenced = max(released, block.wide_fence_time if is_wide else block.fence_time)
        # Another thread's fence serves only if the two have met since.
        if writes and (own or 0 < fenced < max(block.time, block.warps_time, mine.warp_time)):
            known, block_time = np.int64(mine.known), min(block.time, fenced)
            whole_warp = np.int64(ALL_LANES), block.warps_time
            for lanes, met in (whole_warp, (np.int64(mine.warp_lanes), mine.warp_time)):
                if min(met, fenced) > block_time:
                    event = _add(clocks, event, known, lane, lanes, min(met, fenced), block_time)
            event = _add(clocks, event, known, lane, 1 << lane % WARP_SIZE, own, block_time)
            published[cells[lane]] = event
            if acquires:
                mine.known = mine.last_acquired = event
        elif acquires and event and event != mine.last_acquired:
            mine.known, mine.last_acquired = _join(clocks, np.int64(mine.known), event), event


@jit
def share_knowledge(clocks: Clocks, meeting: np.ndarray) -> None:
    """At a block's barrier, every thread learns of the events that any of them knew."""
    for block in range(len(meeting)):
        if not meeting[block]:
            continue
        threads = clocks.threads[block * clocks.block_size : (block + 1) * clocks.block_size]
        joined = last = np.int64(NO_EVENT)
        for at in range(len(threads)):
            if threads[at].known != last:
                last = np.int64(threads[at].known)
                joined = _join(clocks, joined, last)
        for at in range(len(threads)):
            threads[at].known = joined


@jit
def meet_in_warps(clocks: Clocks, members: np.ndarray, now: int) -> None:
    """Each lane meets the lanes of its warp that `members` names; 0 if it takes no part."""
    for start in range(0, len(members), WARP_SIZE):
        waiting = np.int64(ALL_LANES)
        for leader in range(WARP_SIZE):
            lanes = np.int64(members[start + leader])
            if not (lanes and waiting >> leader & 1):
                continue
            waiting &= ~lanes
            joined = last = last_lanes = np.int64(NO_EVENT)
            for at in range(WARP_SIZE):
                mine = clocks.threads[start + at]
                if lanes >> at & 1 and mine.known != last:
                    last = np.int64(mine.known)
                    joined = _join(clocks, joined, last)
                # A thread keeps one set of lanes. If the new set does not hold it, it moves to the graph.
                if lanes >> at & 1 and mine.warp_lanes & ~lanes and mine.warp_lanes != last_lanes:
                    last_lanes, nothing = np.int64(mine.warp_lanes), np.int64(0)
                    joined = _add(
                        clocks, nothing, joined, start, last_lanes, np.int64(mine.warp_time), nothing
                    )
            for at in range(WARP_SIZE):
                if lanes >> at & 1:
                    mine = clocks.threads[start + at]
                    mine.known, mine.warp_lanes, mine.warp_time = joined, lanes, now
