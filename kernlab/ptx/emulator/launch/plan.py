"""Planning a launch: checking that a GPU would accept it, and choosing the blocks to run."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from kernlab.core.errors import InputError
from kernlab.hardware.architectures import WARP_SIZE
from kernlab.hardware.launch import Launch
from kernlab.ptx.emulator.code.instruction import Instruction
from kernlab.ptx.emulator.code.layout import sources_of
from kernlab.ptx.emulator.code.program import Program
from kernlab.ptx.emulator.engine.scheduler import FRAME_ALIGNMENT, MAX_STACK_BYTES
from kernlab.ptx.emulator.launch.target import Target
from kernlab.ptx.emulator.machine.spaces import Buffer
from kernlab.ptx.emulator.machine.state import Dim3, Plan
from kernlab.ptx.parse.module import round_up

_MOST_THREADS = 1 << 31  # Shadow memory names a thread in 31 bits.
# Blocks in a sample. Loops can be long, and then every block costs the user's time.
_SAMPLED_THREADS, _SAMPLED_THREADS_WITH_LOOPS, _FEWEST_SAMPLED = 1 << 14, 1 << 10, 4
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_GRID_BARRIER = Buffer("the grid's barrier", 1 << 41, 8, 4)


class Shape(NamedTuple):
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int


def is_triton(program: Program) -> bool:
    """Numba's kernels are Python too, but do not fix the size of their blocks."""
    is_python = any(file.endswith(".py") for file in program.module.files.values())
    return is_python and ".reqntid" in program.kernel.bounds


def plan_launch(
    program: Program, target: Target, shape: Shape, buffers: Sequence[Buffer], sample: bool
) -> Plan:
    grid, block, dynamic_bytes = shape
    blocks, threads, symbols = math.prod(grid), math.prod(block), program.symbols
    shared = [*symbols.shared, Buffer(symbols.dynamic_name, int(symbols.dynamic_shared[0, 0]), dynamic_bytes)]
    shared_bytes = sum(each.size for each in shared)
    stack_bytes = sum(each.body.frame_bytes + FRAME_ALIGNMENT for each in program.routines.values())
    _check(program, target, block, shared_bytes)
    wanted = (
        _SAMPLED_THREADS_WITH_LOOPS if any(each.is_latch for each in program.blocks) else _SAMPLED_THREADS
    )
    sampled = max(wanted // threads, _FEWEST_SAMPLED)
    numbers, weights = _sample(blocks, sampled) if sample and blocks > sampled else (range(blocks), None)
    if len(numbers) * round_up(threads, WARP_SIZE) > _MOST_THREADS:
        raise InputError(
            f"{blocks * threads:,} threads are past the limit of {_MOST_THREADS:,}; use sample=True"
        )
    buffers, narrowest = [*buffers, _GRID_BARRIER], program.narrowest_writes["global"]
    return Plan(
        grid=grid,
        block=block,
        block_numbers=numbers,
        weights=weights,
        sms=target.sms,
        # Registers are left out, as only ptxas knows them. A deadlock is then certain, and never a guess.
        resident_blocks=target.sms * max(int(Launch(target.arch, threads, 1, shared_bytes).blocks()), 1),
        buffers=buffers,
        # A kernel that writes single bytes to one array seldom does so to an array of wider elements.
        cell_sizes=[max(narrowest, math.gcd(each.item_size, 4)) for each in buffers],
        watched=frozenset(),
        shared=shared,
        dynamic_shared_bytes=dynamic_bytes,
        stack_bytes=min(stack_bytes, MAX_STACK_BYTES),
        narrowest_writes=program.narrowest_writes,
        instructions=max(len(program.instructions), 1),
        basic_blocks=len(program.blocks),
        publishes=program.publishes,
        has_block_scope=any(each.opcode.is_block_scoped for each in program.instructions),
        peeks=_peeks(program),
        fusions=program.fusions,
        guesses=frozenset(program.guesses),
        unpolled=_unpolled(program),
        grid_barrier=_GRID_BARRIER.address,
        is_triton=is_triton(program),
        is_sampled=sample,
    )


@lru_cache(maxsize=128)
def _unpolled(program: Program) -> frozenset[int]:
    """Much code marks its shared arrays `volatile`. That orders nothing, unless a loop waits on one."""
    volatile = {
        each for each in program.instructions if "volatile" in each.opcode and "global" not in each.opcode
    }
    return frozenset() if _polled(program, volatile) else frozenset(each.index for each in volatile)


@lru_cache(maxsize=128)
def _peeks(program: Program) -> frozenset[int]:
    loads = {
        each
        for each in program.instructions
        if each.opcode.name == "ld" and each.opcode.choice("volatile|cg|cv") and "shared" not in each.opcode
    }
    return frozenset(each.index for each in loads - _polled(program, loads)) - program.guesses


def _polled(program: Program, accesses: set[Instruction]) -> set[Instruction]:
    """The loads among `accesses` that may decide whether a loop goes on."""
    polled = set()
    for block, routine in zip(program.blocks, program.routine_at, strict=True):
        loads = {each for each in block.instructions if each in accesses and each.defines}
        if routine.body.name != program.kernel.name:  # Its caller may be the loop.
            polled |= loads
        elif loads and block.loops:
            in_loop = [each for inner in block.loops[0].blocks for each in inner.instructions]
            deciding = sources_of({key for each in in_loop if each.labels for key in each.uses}, in_loop)
            polled |= {each for each in loads if each.defines & deciding}
    return polled


def _check(program: Program, target: Target, block: Dim3, shared_bytes: int) -> None:
    kernel, threads = program.kernel, math.prod(block)
    if ".reqntid" in kernel.bounds and (*(kernel.block_shape or ()), 1, 1)[:3] != block:
        raise InputError(f"the kernel requires blocks of {kernel.block_shape}, not {block}")
    if threads > kernel.bounds.get(".maxntid", threads):
        raise InputError(
            f"the kernel's launch bounds allow {kernel.bounds['.maxntid']} threads in a block, not {threads}"
        )
    if shared_bytes > target.arch.shared_per_block:
        most = f"{target.gpu.name} allows {target.arch.shared_per_block:,}"
        raise InputError(f"a block needs {shared_bytes:,} bytes of shared memory, and {most}")
    if program.routines[kernel.name].body.frame_bytes > MAX_STACK_BYTES:
        raise InputError(
            f"a thread needs more than a GPU's limit of {MAX_STACK_BYTES:,} bytes of local memory"
        )
    cluster = re.search(r"\.reqnctapercluster\s+([\d,\s]+)", program.module.header(kernel).text)
    if cluster and set(re.findall(r"\d+", cluster[1])) != {"1"}:
        raise InputError(
            "`.reqnctapercluster` is not implemented: clusters cannot be emulated", line=kernel.line
        )


def _sample(blocks: int, wanted: int) -> tuple[list[int], list[int]]:
    """One block from each of `wanted` stretches of the grid, and how many each stands for.

    The first and the last block, where faults gather, stand for themselves alone. The others lie at uneven
    steps, so that they do not all fall in one column of the grid.
    """
    edges = [0, *(1 + (blocks - 2) * at // (wanted - 2) for at in range(wanted - 1)), blocks]
    stretches = list(pairwise(edges))
    numbers = [
        start + int((end - start) * (at * _GOLDEN_RATIO % 1)) for at, (start, end) in enumerate(stretches)
    ]
    return numbers, [end - start for start, end in stretches]
