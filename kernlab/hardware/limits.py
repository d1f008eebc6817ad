"""How many blocks each resource allows on one SM, by the rules of NVIDIA's `cuda_occupancy.h`.

Every argument but the architecture is an integer or an array of them, and they broadcast.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from kernlab.hardware.architectures import (
    KIB,
    MAX_BLOCK_SIZE,
    REGISTER_UNIT,
    REGISTERS_PER_SM,
    WARP_SIZE,
    Architecture,
)

Integers: TypeAlias = int | np.ndarray

# A tie goes to the earliest, since easing a later one alone would gain nothing.
LIMITERS = ("warps", "blocks", "registers", "shared memory", "barriers")
REFUSALS = (
    f"a block has at most {MAX_BLOCK_SIZE} threads",
    "a thread cannot have that many registers",
    "one block needs more registers than an SM can give it",
    "one block needs more shared memory than an SM can give it",
    "one block needs more barriers than an SM has",
)
_CHARGED_SUB_PARTITIONS = 4  # A block must fit as if spread over four, even on sm_60, which has two.


class Fit(NamedTuple):
    """How a launch fits on one SM."""

    blocks: np.ndarray
    active_warps: np.ndarray
    limiter: np.ndarray  # A position in `LIMITERS`.
    refusal: np.ndarray  # A position in `REFUSALS`; -1 if the kernel can launch.


def fit(
    arch: Architecture,
    block_size: Integers,
    regs_per_thread: Integers,
    shared_bytes: Integers,
    barriers: Integers,
    carveout: Integers,
) -> Fit:
    """The scarcest resource decides. `shared_bytes` is static plus dynamic, and `carveout` a percentage."""
    limits = blocks_by_each(arch, block_size, regs_per_thread, shared_bytes, barriers, carveout)
    by_warps, by_slots, by_registers, by_shared, by_barriers = limits
    blocks = np.minimum(np.minimum(by_warps, by_registers), np.minimum(by_shared, by_barriers))
    blocks = np.minimum(blocks, by_slots)
    limiter = _first_true([limit == blocks for limit in limits])
    too_many_registers = regs_per_thread > arch.registers_per_thread
    refusal = _first_true(
        [by_warps == 0, too_many_registers, by_registers == 0, by_shared == 0, by_barriers == 0]
    )
    return Fit(blocks, blocks * _divide_up(block_size, WARP_SIZE), limiter, refusal)


def blocks_by_each(
    arch: Architecture,
    block_size: Integers,
    regs_per_thread: Integers,
    shared_bytes: Integers,
    barriers: Integers,
    carveout: Integers,
) -> tuple[Integers, ...]:
    """The blocks that each of `LIMITERS` has room for."""
    warps = _divide_up(block_size, WARP_SIZE)
    return (
        blocks_by_warps(arch, warps),
        arch.max_blocks,
        blocks_by_registers(arch, warps, regs_per_thread),
        blocks_by_shared_memory(arch, shared_bytes, carveout),
        blocks_by_barriers(arch, barriers),
    )


def blocks_by_warps(arch: Architecture, warps: Integers) -> np.ndarray:
    return np.floor_divide(arch.max_warps, warps) * (warps <= MAX_BLOCK_SIZE // WARP_SIZE)


def blocks_by_registers(arch: Architecture, warps: Integers, regs_per_thread: Integers) -> np.ndarray:
    """Registers go to whole warps, and a warp's lie in one sub-partition of the register file."""
    registers = np.minimum(regs_per_thread, arch.registers_per_thread)
    per_warp = _round_up(registers * WARP_SIZE, REGISTER_UNIT)
    warps_per_sub_partition = REGISTERS_PER_SM // arch.sub_partitions // np.maximum(per_warp, 1)
    blocks = warps_per_sub_partition * arch.sub_partitions // warps
    per_block = per_warp * _round_up(warps, _CHARGED_SUB_PARTITIONS)
    allowed = (regs_per_thread <= arch.registers_per_thread) & (per_block <= arch.registers_per_block)
    return blocks * allowed


def blocks_by_shared_memory(arch: Architecture, shared_bytes: Integers, carveout: Integers) -> np.ndarray:
    """The carveout is only a preference: the SM takes the next size up that also holds one block."""
    per_block = _round_up(shared_bytes + arch.reserved_shared, arch.shared_unit)
    preferred = carveout * arch.shared_per_sm // 100
    sizes = np.array(arch.shared_sizes_kib, np.int32) * KIB
    per_sm = sizes[-1]
    if np.any(preferred < per_sm):  # The search is slow, and the default needs none.
        per_sm = sizes.take(np.searchsorted(sizes, np.maximum(preferred, per_block)), mode="clip")
    blocks = np.where(per_block > 0, per_sm // np.maximum(per_block, 1), arch.max_blocks)
    return blocks * (shared_bytes <= arch.shared_per_block)


def blocks_by_barriers(arch: Architecture, barriers: Integers) -> np.ndarray:
    if arch.barriers_per_sm is None:
        return np.full_like(barriers, arch.max_blocks)
    return np.where(barriers > 0, arch.barriers_per_sm // np.maximum(barriers, 1), arch.max_blocks)


def _divide_up(value: Integers, unit: int) -> np.ndarray:
    return np.floor_divide(value + (unit - 1), unit)


def _round_up(value: Integers, unit: int) -> np.ndarray:
    """`unit` is a power of two."""
    return np.bitwise_and(value + (unit - 1), -unit)


def _first_true(conditions: list[np.ndarray | bool]) -> np.ndarray:
    """The position of the first condition that holds, element by element; -1 where none does."""
    position = np.array(-1, np.int8)
    for index in reversed(range(len(conditions))):
        position = position + (index - position) * conditions[index]  # `np.where`, but with no branch.
    return position
