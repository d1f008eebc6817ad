"""Putting a wasteful access into words, with the change that mends it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kernlab.display.text import show, size
from kernlab.hardware.architectures import BANK_BYTES, BANKS, SECTOR_BYTES
from kernlab.ptx.emulator.analysis.dependence import (
    address_register,
    from_special,
    functions_of,
    operand_names,
    stepped_by,
)
from kernlab.ptx.emulator.analysis.faults import is_triton
from kernlab.ptx.emulator.analysis.landing import words_of
from kernlab.ptx.emulator.analysis.traffic import is_atomic
from kernlab.ptx.emulator.code.program import Program
from kernlab.ptx.emulator.launch.record import Access
from kernlab.ptx.emulator.machine.spaces import NOWHERE

_ALL_BANKS = BANKS * BANK_BYTES


def stride_of(access: Access) -> int | None:
    """The bytes between neighbouring lanes of its worst request, if most are equally far apart."""
    active = (offset for offset in access.worst_offsets if offset >= 0)
    steps = Counter(abs(after - before) for before, after in pairwise(active) if after != before)
    return next((step for step, count in steps.items() if 2 * count > steps.total()), None)


def fills_stride(access: Access, stride: int, accesses: Sequence[Access]) -> bool:
    """Whether it and its neighbours in the code use most of the bytes between two lanes."""
    members = (each for each in accesses if (each.space, each.writes) == (access.space, access.writes))
    starts = {max(each.worst_offsets): each.size for each in members if stride_of(each) == stride}
    own = max(access.worst_offsets)
    return 2 * sum(size for start, size in starts.items() if abs(start - own) < stride) > stride


def _walks_its_stride(program: Program, access: Access, stride: int) -> bool:
    """Whether its loop moves its address on by less than the bytes between two lanes."""
    block = next(block for block in program.blocks if access.instruction in block.instructions)
    base = address_register(access.instruction, access.space)
    in_loop = (each for loop in block.loops[-1:] for inner in loop.blocks for each in inner.instructions)
    steps = (
        operand_names(each)[-1] for each in in_loop if each.opcode.name == "add" and base in each.defines
    )
    return any(step.isdecimal() and 0 < int(step) < stride for step in steps)


def reads_thread_y(program: Program) -> bool:
    return any("%tid.y" in each.text for each in program.instructions)


def _noun(access: Access) -> str:
    return "atomic" if is_atomic(access) else "store" if access.writes else "load"


def uncoalesced(program: Program, access: Access, accesses: Sequence[Access]) -> tuple[str, str]:
    """A message and a cure."""
    stride = stride_of(access)
    stride = stride if stride and stride > access.size else None
    pattern = f"are {size(stride)} apart" if stride else "are scattered"
    sectors, ideal = (
        show(round(each / access.requests, 1)).removesuffix(".0")
        for each in (access.transactions, access.ideal)
    )
    message = (
        f"The lanes of this {_noun(access)} {pattern}: {sectors} sectors a request where {ideal} would do"
    )
    return message, _coalescing(program, access, stride, accesses)


def _coalescing(program: Program, access: Access, stride: int | None, accesses: Sequence[Access]) -> str:
    if is_triton(program):
        return (
            "Let one axis of the block run along neighbouring elements, for 32 bytes or more: "
            "load a 2-D tile."
        )
    if stride is None:
        return "Arrange the data, or the threads, so that a warp's lanes take neighbouring elements."
    if fills_stride(access, stride, accesses) or _walks_its_stride(program, access, stride):
        return (
            f"Each thread takes its own run of {size(stride)}, a piece at a time. Let neighbouring threads "
            "take neighbouring elements, or move the run as vectors of 16 bytes."
        )
    if stride <= 2 * SECTOR_BYTES:
        return (
            f"It takes {access.size} of every {stride} bytes. Give each member of a struct its own array, "
            "or let neighbouring threads take neighbouring elements."
        )
    own = [each for each in accesses if each.space == "global"]
    strided = sum(each.requests for each in own if stride_of(each) == stride)
    coalesced = sum(each.requests for each in own if stride_of(each) == each.size)
    other_way = sum(
        each.requests for each in own if stride_of(each) == each.size and each.writes != access.writes
    )
    # Turning the threads round would only make the accesses that are coalesced now the strided ones.
    if 2 * other_way >= strided or (reads_thread_y(program) and 2 * coalesced >= strided):
        return "Stage a tile in shared memory, so that global memory is both read and written along its rows."
    if reads_thread_y(program):
        other = "z" if access.instruction in stepped_by(program, ["%tid.z"]) else "y"
        if coalesced or 2 * _strided_along(program, f"%tid.{other}", own) >= strided:
            return "Stage a tile in shared memory, reading it along its rows; or store this array transposed."
        swap = f"Swap the roles of threadIdx.x and threadIdx.{other}"
        return f"{swap}, so that x runs along neighbouring elements."
    return (
        "Let neighbouring threads take neighbouring elements. If each thread walks a row, give the row to a "
        "warp, and combine its lanes with shuffles."
    )


def _strided_along(program: Program, index: str, accesses: Sequence[Access]) -> int:
    """The requests that swapping x and `index` would spread over rows, as for the second factor of A × Bᵀ."""
    varying, stepped = from_special(index, functions_of(program)[0]), stepped_by(program, [index])
    return sum(
        each.requests
        for each in accesses
        if address_register(each.instruction, "global") in varying and each.instruction not in stepped
    )


def conflict(access: Access, line: Sequence[Access], accesses: Sequence[Access]) -> tuple[str, str]:
    """A message and a cure. `line` has the conflicts of its source line."""
    stride, ways = stride_of(access), _ways(access.worst_offsets, access.size)
    varies = ways * access.ideal != access.transactions or len({stride_of(each) for each in line}) > 1
    article = "an" if ways in (8, 11, 18) else "a"
    ways_text = (
        f"a bank conflict of up to {ways:.3g} ways" if varies else f"{article} {ways:.3g}-way bank conflict"
    )
    message = f"This {_noun(access)} of shared memory has {ways_text}"
    if stride and varies and len({each.writes for each in line}) > 1:
        return (
            message,
            "Use sequential addressing: let thread t update element t, and halve the distance at each step.",
        )
    if stride and stride > access.size and not varies:
        message += f": its lanes are {size(stride)} apart"
    if stride and access.size < stride < _ALL_BANKS // 2 and not _is_matrix_load(access):
        return message, "Let neighbouring threads take neighbouring elements, or vectors of up to 16 bytes."
    padding = _padding(access, stride, accesses) if stride and stride > access.size else None
    if not (stride and padding):
        return message, "Make a warp's lanes fall in different banks, by padding or by an XOR swizzle."
    item = access.instruction.opcode.dtype.itemsize if access.instruction.opcode.types else 1
    cure = f"Pad the row to {(stride + padding) // item} items of {size(item)}, from {stride // item}."
    if stride > 2 * _ALL_BANKS:
        cure += " If the lanes are several rows apart, share that padding among them."
    return message, cure


def _is_matrix_load(access: Access) -> bool:
    """Each of its lanes has a row, however short."""
    return access.instruction.opcode.name in ("ldmatrix", "stmatrix", "wmma")


def _ways(offsets: Sequence[int] | np.ndarray, lane_bytes: int) -> float:
    words = words_of(np.array(offsets), lane_bytes)
    ideal = len({each.wavefront for each in words if not each.is_conflict})
    return len({each.wavefront for each in words}) / ideal


def _padding(access: Access, stride: int, accesses: Sequence[Access]) -> int | None:
    """The fewest bytes that do most good, if any do. Vector accesses of the same array must stay aligned."""
    offsets = np.array(access.worst_offsets)
    is_active = offsets != NOWHERE
    low, high = offsets[is_active].min(), offsets.max()
    vectors = (
        each.size
        for each in accesses
        if each.space == "shared"
        and (each.instruction.opcode.choice("v2|v4") or each.instruction.opcode.name not in ("ld", "st"))
        and any(low <= offset <= high for offset in each.worst_offsets)
    )
    step, rows = max(access.size, BANK_BYTES, *vectors), np.where(is_active, (offsets - low) // stride, 0)
    return (
        min(range(0, _ALL_BANKS, step), key=lambda padding: _ways(offsets + rows * padding, access.size))
        or None
    )
