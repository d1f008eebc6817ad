"""Faults in words: the findings RUN001 to RUN006."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kernlab.display.text import count
from kernlab.hardware.architectures import WARP_SIZE
from kernlab.ptx.analysis.source_text import source_text
from kernlab.ptx.emulator.analysis.elements import Elements, elements_of
from kernlab.ptx.emulator.code.instruction import Instruction
from kernlab.ptx.emulator.code.program import Program
from kernlab.ptx.emulator.launch.plan import is_triton
from kernlab.ptx.emulator.launch.record import Record
from kernlab.ptx.emulator.machine.evidence import Cause, Fault, Party
from kernlab.ptx.emulator.machine.spaces import GLOBAL_SPACING, LOCAL_START, Buffer, nearest
from kernlab.ptx.emulator.machine.state import Dim3
from kernlab.ptx.names import source_place

CODES = {
    Cause.OUTSIDE: "RUN001",
    Cause.MISALIGNED: "RUN002",
    Cause.RACING_READ: "RUN003",
    Cause.RACING_WRITE: "RUN003",
    Cause.EARLY_READ: "RUN003",
    Cause.UNWRITTEN: "RUN004",
    Cause.DEADLOCK: "RUN005",
    Cause.SKIPPED_BARRIER: "RUN005",
    Cause.ABSENT_LANE: "RUN005",
    Cause.TRAP: "RUN006",
}
_TITLES = {
    Cause.OUTSIDE: "goes out of bounds",
    Cause.MISALIGNED: "makes a misaligned access",
    Cause.RACING_READ: "has a data race",
    Cause.RACING_WRITE: "has a data race",
    Cause.UNWRITTEN: "uses unwritten memory",
    Cause.DEADLOCK: "never ends",
    Cause.SKIPPED_BARRIER: "has a barrier that some threads skip",
    Cause.ABSENT_LANE: "shuffles from an absent lane",
    Cause.TRAP: "traps",
}
_MATTERS = "and the value reaches an output, an address or a branch"
_NEAR_A_CONSTANT = 4096  # Bytes. Constants lie low, where a null pointer with an index also points.
_NEAR_NULL = 1 << 28


class Finding(NamedTuple):
    code: str
    severity: str
    instruction: int
    message: str
    help: str
    cost: float = math.nan  # About how many times slower it makes the kernel.
    other: int | None = None  # The instruction on the other side of a race or a deadlock.
    title: str = ""  # Of a fault: what follows the kernel's name in a headline.

    @property
    def is_fault(self) -> bool:
        return self.code in CODES.values()


class _Advice(NamedTuple):
    """What differs from one language to another."""

    bounds: str
    atomic: str
    barrier: str


_CUDA = _Advice(
    "Check the index, and guard the threads that lie past the edge.", "atomicAdd", "__syncthreads()"
)
_TRITON = _Advice(
    "Check the offsets, and pass a mask= that is false past the edge.", "tl.atomic_add", "tl.debug_barrier()"
)


def place_of(program: Program, instruction: int) -> str:
    origin = program.origins[instruction]
    return source_place(*origin) if origin else f"PTX line {program.instructions[instruction].line}"


def fault_findings(record: Record) -> Iterator[Finding]:
    """One for each kind of fault on each line, in the order that they happened."""
    seen = set()
    for fault in record.faults:
        parties = (fault.party, fault.other or fault.party)
        key = (
            CODES[fault.cause],
            _is_certain(record, fault),
            *((place_of(record.program, each.instruction), each.writes) for each in parties),
        )
        if key not in seen:
            seen.add(key)
            yield _Wording(record, fault).finding()


def _is_certain(record: Record, fault: Fault) -> bool:
    if fault.cause is Cause.DEADLOCK:
        return not (fault.detail == "loop" and record.is_sampled)
    if fault.cause is Cause.SKIPPED_BARRIER and fault.other:
        # Compilers merge the store of an early return with a later one, and give the result no line.
        program, passed_to = record.program, fault.other.instruction
        return bool(program.origins[passed_to]) or not program.instructions[passed_to].writes_memory
    if fault.cause is Cause.UNWRITTEN and fault.may_be_meant:
        return not _may_be_padding(record.program, fault)
    return not fault.may_be_meant


def _may_be_padding(program: Program, fault: Fault) -> bool:
    """Whether the bytes follow a member that is loaded with them, and go nowhere but to a store."""
    load = program.instructions[fault.party.instruction]
    block = next(block for block in program.blocks if load in block.instructions)
    routine, (base, offset) = program.routine_at[block.position], load.addresses[0]
    loads = (each for each in block.instructions if each.opcode.name == "ld")
    follows_a_member = fault.detail == "after its start" or any(
        each.addresses[0] == (base, offset - each.opcode.dtype.itemsize * each.opcode.vector_length)
        for each in loads
    )
    own = (each for each in program.blocks if program.routine_at[each.position] is routine)
    last = load.targets[-1] if load.targets else None
    users = [each for inner in own for each in inner.instructions if last and last.register in each.uses]
    return follows_a_member and bool(users) and all(each.opcode.name == "st" for each in users)


class _Wording:
    """Each method that is named for a cause gives the message, and the advice."""

    def __init__(self, record: Record, fault: Fault) -> None:
        self._record, self._plan, self._fault = record, record.plan, fault
        self._who, self._verb = self._thread(fault.party), self._verb_of(fault.party)
        self._is_certain = _is_certain(record, fault)
        file, _ = record.program.origins[fault.party.instruction] or ("", 0)
        self._advice = _TRITON if is_triton(record.program) else _CUDA
        if fault.space == "local":
            self._elements = Elements(Buffer("its local memory", LOCAL_START, 0), None, None)
        else:
            buffer = nearest(
                self._plan.shared if fault.space == "shared" else self._plan.buffers, fault.address
            )
            source = source_text(record.unit, file, None) if file else ""
            self._elements = elements_of(buffer, self._instruction(fault.party).opcode, source)
        self._element = self._elements.at(fault.address)

    def finding(self) -> Finding:
        """A warning, where right and wrong cannot be told apart."""
        fault = self._fault
        message, advice = {
            Cause.OUTSIDE: self._outside,
            Cause.MISALIGNED: self._misaligned,
            Cause.RACING_READ: self._race,
            Cause.RACING_WRITE: self._race,
            Cause.EARLY_READ: self._early_read,
            Cause.UNWRITTEN: self._unwritten,
            Cause.DEADLOCK: self._deadlock,
            Cause.SKIPPED_BARRIER: self._skipped_barrier,
            Cause.ABSENT_LANE: self._absent_lane,
            Cause.TRAP: self._trap,
        }[fault.cause]()
        return Finding(
            CODES[fault.cause],
            "error" if self._is_certain else "warning",
            fault.party.instruction,
            message,
            advice,
            other=fault.other.instruction if fault.other else None,
            title=_TITLES[fault.cause] if self._is_certain else "may have a fault",
        )

    def _outside(self) -> tuple[str, str]:
        fault, buffer, access = self._fault, self._elements.buffer, f"{self._who} {self._verb}"
        offset = fault.address - buffer.address
        if fault.space == "local":
            return f"{access} {self._element}, outside its own arrays", "Check the index of the local array."
        if fault.detail == "gap":
            message = f"{access} {self._vector()}{self._element}, counted in memory, and this view skips that"
            return message, "The array is not contiguous. Use its strides, or pass a contiguous one."
        is_constant = fault.space != "shared" and buffer.address < LOCAL_START
        if abs(offset) > (buffer.size + _NEAR_A_CONSTANT if is_constant else GLOBAL_SPACING // 2):
            address = f"the address {fault.address % 2**64:#x}"
            if abs(fault.address) < _NEAR_NULL:
                return f"{access} through a null pointer, at {address}", "Pass an array, or test the pointer."
            advice = "Check where the pointer comes from. One that is stored in an array is not followed."
            return f"{access} {address}, which is in no array that it was given", advice
        if buffer.read_only and fault.party.writes:
            return f"{access} {self._element}, which is constant", "Write to global memory."
        is_partly_inside = 0 <= offset < buffer.size
        extent = f"only {self._elements.extent}" if is_partly_inside else self._elements.extent
        return f"{access} {self._vector()}{self._element}, which has {extent}", self._bounds_advice(offset)

    def _vector(self) -> str:
        item_size = self._elements.item_size
        if not item_size:
            return f"{count(self._fault.size, 'byte')} at "
        items = self._fault.size // item_size
        return f"a vector of {items} at " if items > 1 else ""

    def _bounds_advice(self, offset: int) -> str:
        if offset < 0:
            return "The index is negative. Guard the first threads, or check it for overflow."
        if self._elements.buffer is not self._plan.shared[-1] or self._advice is _TRITON:
            return self._advice.bounds
        if given := self._plan.dynamic_shared_bytes:
            return f"Check the index, and that dynamic_shared_bytes={given} is the whole size, in bytes."
        return "The launch has no dynamic shared memory; give its size as dynamic_shared_bytes."

    def _misaligned(self) -> tuple[str, str]:
        fault, buffer, item_size = self._fault, self._elements.buffer, self._elements.item_size
        inside = (fault.address - buffer.address) % (item_size or 1)
        start = f"byte {inside} of {self._element}" if inside else self._element
        past = f"{count(fault.address % fault.size, 'byte')} past a multiple of {fault.size}"
        advice = "Align the offset or the pitch, or use a narrower access."
        if buffer.is_array and buffer.address % fault.size:
            advice = "This array is a view that starts at such an address. Pass a copy, or narrow the access."
        message = f"{self._who} {self._verb} {fault.size} bytes at {start}, whose address is {past}"
        return message, f"An access must be aligned to its size. {advice}"

    def _race(self) -> tuple[str, str]:
        mine, other = self._fault.party, self._fault.other
        assert other
        theirs = f"{self._other_thread(other)} {self._verb_of(other)} it {self._where(other)}"
        message = f"{self._who} {self._verb} {self._element} while {theirs}, and nothing orders the two"
        return message, self._race_advice(mine, other)

    def _race_advice(self, mine: Party, other: Party) -> str:
        def share(threads: int) -> bool:
            return mine.thread // threads == other.thread // threads

        if not self._is_certain:
            return "`volatile` does not keep a warp in step since Volta. Use __syncwarp(), or shuffles."
        atomic, barrier = f"an atomic such as {self._advice.atomic}", self._advice.barrier
        is_in_one_block = share(self._plan.padded_threads)
        is_block_scoped = any(self._instruction(each).opcode.is_block_scoped for each in (mine, other))
        if is_block_scoped and not is_in_one_block:
            return "An atomic of a block's scope is not atomic toward other blocks. Give it the GPU's scope."
        if self._fault.lacks_fence:
            return f"If the flag or lock between them is to order them, {self._fence_advice()}"
        if mine.in_flight or other.in_flight:
            advice = f"An asynchronous access lasts from its issue to its wait. Call {barrier} before it"
            return f"{advice} to protect the old contents, and after its wait to see the new."
        is_one_line = self._place(mine) == self._place(other)
        is_one_address = self._instruction(mine).addresses == self._instruction(other).addresses
        if is_one_line and is_one_address and mine.writes != other.writes:
            advice = f"Several threads update one element, so updates can be lost. Use {atomic}"
            return f"{advice}, or put {barrier} between their turns." if is_in_one_block else f"{advice}."
        if not is_in_one_block:
            return f"Blocks run in any order. Give each its own elements, use {atomic}, or launch twice."
        if is_one_line and mine.writes and other.writes:
            return f"Give each thread its own element, let only one write, or use {atomic}."
        where = "the steps of the loop, or between the line's read and write" if is_one_line else "the two"
        advice = f"Put {barrier} between {where}."
        if share(WARP_SIZE) and self._advice is _CUDA:
            advice += " Even the lanes of one warp need not run in step."
        return advice

    def _early_read(self) -> tuple[str, str]:
        other = self._fault.other
        assert other
        theirs = f"{self._other_thread(other)} {self._verb_of(other)} it {self._where(other)}"
        message = f"{self._who} reads {self._element} after {theirs}, but may still get the old value"
        advice = f"`volatile` orders nothing. If the flag between them is to, {self._fence_advice()}"
        return message, f"{advice} If the old value will do, it is right."

    def _fence_advice(self) -> str:
        if self._advice is _TRITON:
            return 'set it with an atomic that has sem="release" and scope="gpu".'
        advice = "call __threadfence() before setting it."
        if self._plan.has_block_scope and self._fault.space == "global":
            advice += " __threadfence_block() orders only within a block."
        return advice

    def _unwritten(self) -> tuple[str, str]:
        message = f"{self._who} {self._verb} {self._element}, which nothing has written, {_MATTERS}"
        if not self._is_certain:
            return message, "If those bytes are a struct's padding, it is harmless. If not, write them first."
        if self._fault.space == "local":
            return message, "A local array starts with arbitrary contents. Initialise it."
        first = f"Write it first, and then call {self._advice.barrier}."
        return message, f"Shared memory starts with arbitrary contents, not zeros. {first}"

    def _deadlock(self) -> tuple[str, str]:
        fault, record, other = self._fault, self._record, ""
        if fault.other:
            other = f", while {self._other_thread(fault.other)} waits {self._where(fault.other)}"
        if fault.detail == "warp":
            advice = "Every lane in the mask must reach it. Move it out of the branch, or narrow the mask."
            return f"{self._who} waits for lanes of its warp that never come{other}", advice
        if fault.detail == "barrier":
            advice = "Every thread that the barrier counts must reach it."
            return f"{self._who} waits at a barrier that is never completed{other}", advice
        if record.is_sampled:
            advice = "If it waits for another block, run the whole grid."
            return f"{self._who} waits for something that no sampled block does", advice
        advice = "Nothing that the loop reads will ever change. Check its condition, and who is to set it."
        if record.blocks_never_begun:
            waiting = f"{count(record.blocks_never_begun, 'block')} cannot begin until one ends"
            advice += f" The GPU holds at most {self._plan.resident_blocks:,} blocks at once, and {waiting}."
        return f"{self._who} goes round a loop for ever{other}", advice

    def _skipped_barrier(self) -> tuple[str, str]:
        other = self._fault.other
        assert other
        passes = f"{self._other_thread(other)} skips on its way to {self._place(other)}"
        advice = "Every thread of the block must reach a barrier. Move it out of the branch or loop."
        if not self._is_certain:
            advice += " If those threads only return early, it is right: in this PTX the two look alike."
        return f"{self._who} waits at a barrier that {passes}", advice

    def _absent_lane(self) -> tuple[str, str]:
        message = f"{self._who} shuffles from lane {self._fault.detail}, which takes no part, {_MATTERS}"
        return message, "Keep all lanes of the warp active, and give the spare ones a neutral value."

    def _trap(self) -> tuple[str, str]:
        return f"{self._who} {self._fault.detail}", "A GPU would abort the launch here. Check the arguments."

    def _thread(self, party: Party) -> str:
        block, thread = divmod(party.thread, self._plan.padded_threads)
        in_grid = _coordinates(self._plan.block_numbers[block], self._plan.grid)
        return f"thread {_coordinates(thread, self._plan.block)} of block {in_grid}"

    def _other_thread(self, party: Party) -> str:
        block, thread = divmod(party.thread, self._plan.padded_threads)
        if party.thread == self._fault.party.thread:
            return "the same thread"
        if block == self._fault.party.thread // self._plan.padded_threads:
            return f"thread {_coordinates(thread, self._plan.block)} of the same block"
        return self._thread(party)

    def _verb_of(self, party: Party) -> str:
        if self._instruction(party).opcode.name in ("atom", "red"):
            return "atomically updates"
        if party.in_flight:
            return "is still copying to" if party.writes else "is still reading"
        return "writes" if party.writes else "reads"

    def _instruction(self, party: Party) -> Instruction:
        return self._record.program.instructions[party.instruction]

    def _place(self, party: Party) -> str:
        return place_of(self._record.program, party.instruction)

    def _where(self, other: Party) -> str:
        place = self._place(other)
        return "on the same line" if place == self._place(self._fault.party) else f"at {place}"


def _coordinates(number: int, shape: Dim3) -> str:
    axes = 3 if shape[2] > 1 else 2 if shape[1] > 1 else 1
    along = [number // math.prod(shape[:axis]) % shape[axis] for axis in range(axes)]
    return str(number) if axes == 1 else str(tuple(along))
