"""A launch as it runs: the whole grid, a batch of its blocks, and a group of their threads."""

import math
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from kernlab.core.errors import InputError
from kernlab.hardware.architectures import WARP_SIZE
from kernlab.ptx.emulator.machine.counters import CACHED_SECTORS, TRAFFIC
from kernlab.ptx.emulator.machine.evidence import Evidence, Party, Poison
from kernlab.ptx.emulator.machine.ordering import ALL_LANES, Clocks, Graph, meet_in_warps, share_knowledge
from kernlab.ptx.emulator.machine.races import MAX_TIME, RACE
from kernlab.ptx.emulator.machine.spaces import LOCAL_START, NOWHERE, Buffer, Places, Space

Dim3: TypeAlias = tuple[int, int, int]
Registers: TypeAlias = dict[int, np.ndarray]
COUNTED_SPACES = ("global", "shared", "local")
# Flags in global memory that one block tells apart. Two that share a place can hide a race, but make none.
_FLAGS_OF_A_BLOCK = 4093


class Fusion(NamedTuple):
    """A scalar access of shared memory that ptxas makes part of one vector, if that is aligned."""

    size: int  # Of the vector, in bytes.
    offset: int  # Of this access in it.


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a run needs to know beforehand. Runs of one plan do exactly the same."""

    grid: Dim3
    block: Dim3
    block_numbers: Sequence[int]  # The blocks to run.
    weights: Sequence[int] | None  # How many blocks of the grid each of those stands for, if not 1.
    sms: int
    resident_blocks: int  # How many the GPU holds at once.
    buffers: Sequence[Buffer]  # Global and constant memory, parameters included.
    cell_sizes: Sequence[int]  # For each buffer.
    watched: frozenset[int]  # Buffers that are read before they are written.
    shared: Sequence[Buffer]
    dynamic_shared_bytes: int
    stack_bytes: int
    narrowest_writes: Mapping[str, int]  # By space.
    instructions: int  # How many the program has.
    basic_blocks: int
    publishes: bool  # Whether it has a fence or a release.
    has_block_scope: bool  # Whether any fence or access is scoped to its block.
    peeks: frozenset[int]  # Volatile loads of global memory that no loop waits on.
    fusions: Mapping[int, Fusion]
    guesses: frozenset[int]  # Loads that only fetch a first guess for an atomic.
    unpolled: frozenset[int]  # Volatile accesses that, in shared memory, are no part of a flag's protocol.
    grid_barrier: int  # The address of what cooperative groups count arrivals in.
    is_triton: bool
    is_sampled: bool = False  # Whether long loops may be cut short, as no result is kept.
    is_unbounded: bool = False  # Whether any address is valid, and nothing is checked.
    time_limit_s: float = math.inf  # Of CPU time in which no block ends.
    assumes_fences: bool = False  # Whether to act as if a fence stood before each atomic or volatile write.

    def with_stack(self, stack_bytes: int) -> "Plan":
        return replace(self, stack_bytes=stack_bytes)

    @cached_property
    def threads(self) -> int:
        return math.prod(self.block)

    @cached_property
    def padded_threads(self) -> int:
        return -(-self.threads // WARP_SIZE) * WARP_SIZE


class Replan(Exception):
    """The plan was too thrifty, and the launch must start again on this one."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class Run:
    """One pass over the grid, on copies of the arrays."""

    def __init__(self, plan: Plan, poison: Poison | None = None) -> None:
        self.plan, self.poison, self.evidence = plan, poison, Evidence()
        self.memory = Space("global", plan.buffers, plan.cell_sizes)
        self.memory.regions["watched"][list(plan.watched)] = True
        self.graph = Graph.empty()
        self.history = array("i", [0])  # The instruction that ran at each time.
        self.issued: dict[int, int] = {}  # By the time that an asynchronous access landed, when it began.
        self.traffic = np.zeros((plan.instructions, len(COUNTED_SPACES)), TRAFFIC)
        self.digests = [0] * plan.instructions  # Of addresses, and of values written to global memory.
        self.address_bits: dict[int, int] = {}  # On unbounded memory, the OR of each instruction's addresses.
        self.changes = 0  # Grows whenever memory does change, or a thread ends.
        self.threads, self.warps = [0] * plan.basic_blocks, [0] * plan.basic_blocks  # That ran each.
        self.bad_accesses = self.blocks_never_begun = 0
        self.evidence.is_closed = plan.is_unbounded
        self.work = 0  # Instructions run, each for a whole group.
        self.printed: list[str] = []

    @property
    def now(self) -> int:
        return len(self.history) - 1

    @property
    def is_checking(self) -> bool:
        return not self.evidence.is_closed

    def tick(self, instruction: int) -> int:
        self.history.append(instruction)
        if len(self.history) > MAX_TIME:
            raise InputError(f"the launch is too long to check: over {MAX_TIME:,} steps; use sample=True")
        return len(self.history) - 1

    def forget_private_events(self) -> None:
        """With no block resident, only what was published in global memory can still be learnt of."""
        if not self.memory.has_published:
            self.graph.state["size"] = self.graph.state["root"] = 0

    def digest(self, instruction: int, value: int) -> None:
        self.digests[instruction] = hash((self.digests[instruction], value))


@dataclass(eq=False)
class InFlight:
    """An asynchronous access of shared memory."""

    places: Places
    time: int
    group: np.ndarray  # For each thread, how many groups it had committed before.


@dataclass(eq=False)
class Queue:
    """The asynchronous accesses of one kind that have not been waited for."""

    committed: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    accesses: list[InFlight] = field(default_factory=list)


class Batch:
    """Blocks that run in lock-step, so that one NumPy call serves all of their threads."""

    def __init__(self, run: Run, first: int, blocks: int) -> None:
        plan = run.plan
        self.run, self.shape = run, (blocks, plan.padded_threads)
        self.block_numbers = np.array(plan.block_numbers[first : first + blocks])
        self.weights = np.array(plan.weights[first : first + blocks] if plan.weights else [1] * blocks)
        self.total_weight = self.weights.sum(keepdims=True)
        self.clocks = Clocks.start(run.graph, first, *self.shape)
        self.live = np.arange(plan.padded_threads)[None] < plan.threads
        self.live_count = blocks * plan.threads
        self.queues = {"cp": Queue(), "wgmma": Queue()}
        self.specials: dict[str, np.ndarray] = {}
        self.scratch = np.zeros(2 * WARP_SIZE, np.int64)

    @cached_property
    def shared(self) -> Space:
        plan = self.run.plan
        return Space(
            "shared", plan.shared, [plan.narrowest_writes["shared"]] * len(plan.shared), self.shape[0]
        )

    @cached_property
    def local(self) -> Space:
        stack = Buffer("local memory", LOCAL_START, self.run.plan.stack_bytes)
        return Space("local", [stack], [self.run.plan.narrowest_writes["local"]], math.prod(self.shape))

    @cached_property
    def l1(self) -> np.ndarray:
        return np.zeros((self.shape[0], CACHED_SECTORS), np.int32)

    @cached_property
    def published(self) -> np.ndarray:
        """As `Space.published`, for what goes through global memory but is ordered only within a block."""
        return np.zeros(self.shape[0] * _FLAGS_OF_A_BLOCK, np.int32)

    def published_cells(self, cells: np.ndarray) -> np.ndarray:
        """For each lane, the place in `published` of its cell of global memory."""
        blocks = np.arange(len(cells)) // self.shape[1]
        return np.where(cells == NOWHERE, NOWHERE, blocks * _FLAGS_OF_A_BLOCK + cells % _FLAGS_OF_A_BLOCK)

    @property
    def live_blocks(self) -> int:
        return int(self.spread(self.live).any(axis=1).sum())

    @cached_property
    def watch_scratch(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Room for what a check of shadow memory finds: two masks for each lane, and races."""
        lanes = math.prod(self.shape)
        return np.empty(lanes, np.int64), np.empty(lanes, np.int64), np.empty(2 * lanes, RACE)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """`values` with an element for every thread."""
        if values.shape == self.shape:
            return values
        whole = np.empty(self.shape, values.dtype)
        whole[...] = values
        return whole

    def first_lane(self, mask: np.ndarray) -> int:
        return int(self.spread(mask).argmax())

    def party(self, instruction: int, lane: int, writes: bool = False) -> Party:
        return Party(instruction, self.clocks.first + lane, writes)

    def meet_in_blocks(self, meeting: np.ndarray, instruction: int) -> None:
        """The threads of each block for which `meeting` is true pass a barrier together."""
        self.clocks.blocks["time"][meeting] = self.run.tick(instruction)
        if self.run.graph.state["size"][0]:
            share_knowledge(self.clocks, meeting)

    def meet_in_warps(self, mask: np.ndarray, members: np.ndarray, instruction: int) -> None:
        """Each thread of `mask` synchronises with the lanes of its warp that `members` names."""
        now = self.run.tick(instruction)
        is_everyone = mask is self.live and members.size == 1 and members[0, 0] == ALL_LANES
        if is_everyone and not self.run.graph.state["size"][0]:
            self.clocks.blocks["warps_time"] = now
        else:
            meet_in_warps(self.clocks, self.spread(members * mask).ravel(), now)


def ballots(flags: np.ndarray) -> np.ndarray:
    """For each warp, a bit for each lane."""
    return np.packbits(flags, axis=1, bitorder="little").view(np.uint32)


def to_lanes(of_warps: np.ndarray) -> np.ndarray:
    return of_warps.repeat(WARP_SIZE, axis=1)


def select(mask: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """As `np.where`, for two values of one register, which may be of different types."""
    return np.where(mask, new, old if old.dtype == new.dtype else old.view(new.dtype))


class Caller(NamedTuple):
    position: int  # The basic block that ends in the call.
    registers: Registers
    frame: range


class Group:
    """Threads of a batch that are at the same instruction.

    A register's array is never changed, only replaced. What it holds for other threads means nothing.
    """

    def __init__(
        self,
        batch: Batch,
        mask: np.ndarray,
        position: int,
        registers: Registers,
        frame: range,  # The local addresses of the current function.
        callers: tuple[Caller, ...] = (),
    ) -> None:
        self.batch, self.position, self.registers = batch, position, registers
        self.frame, self.callers = frame, callers
        lanes = np.bitwise_count(ballots(mask))
        weights = batch.weights if len(mask) > 1 else batch.total_weight
        self.count = int(np.count_nonzero(mask)) * (batch.shape[0] // len(mask))
        self.mask = batch.live if self.count == batch.live_count else mask
        # For the whole grid, if only a sample of it runs.
        self.threads = int(lanes.sum(axis=1, dtype=np.int64) @ weights)
        self.warps = int((lanes > 0).sum(axis=1) @ weights)

    @property
    def place(self) -> tuple[int, ...]:
        """Where it is, through every call. The group with the least runs first."""
        if not self.callers:
            return (self.position,)
        return (*(caller.position for caller in self.callers), self.position)

    def split(self, condition: np.ndarray) -> "tuple[Group | None, Group | None]":
        """The threads for which `condition` holds, and the others."""
        if condition.size == 1:
            return (self, None) if condition[0, 0] else (None, self)
        chosen = self.mask & condition
        count = np.count_nonzero(chosen) * (self.batch.shape[0] // len(chosen))
        if count in (0, self.count):
            return (self, None) if count else (None, self)
        return self._part(chosen), self._part(self.mask & ~condition)

    def merge(self, other: "Group", live: frozenset[int]) -> "Group":
        """Reconverge with a group at the same place. Only `live` registers are kept."""
        registers = self._merged(self.registers, other.registers, live)
        callers = tuple(
            mine._replace(registers=self._merged(mine.registers, theirs.registers, frozenset(mine.registers)))
            for mine, theirs in zip(self.callers, other.callers, strict=True)
        )
        return Group(self.batch, self.mask | other.mask, self.position, registers, self.frame, callers)

    def _merged(self, mine: Registers, theirs: Registers, live: frozenset[int]) -> Registers:
        return {
            key: value if value is theirs[key] else select(self.mask, value, theirs[key])
            for key, value in mine.items()
            if key in live and key in theirs
        }

    def _part(self, mask: np.ndarray) -> "Group":
        return Group(self.batch, mask, self.position, dict(self.registers), self.frame, self.callers)


class Site(NamedTuple):
    """One execution of an instruction that does more than compute."""

    batch: Batch
    mask: np.ndarray  # The threads that take part.
    instruction: int
    stack_end: int


Reader: TypeAlias = Callable[[Group], np.ndarray]
