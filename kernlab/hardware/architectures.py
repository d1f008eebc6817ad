"""The one table of NVIDIA architectures.

Limits are those of CCCL's `arch_traits.h` and of `cuda_occupancy.h` in CUDA 13.5.
"""

import re
from dataclasses import dataclass

KIB = 1024
WARP_SIZE = 32
MAX_BLOCK_SIZE = 1024
REGISTERS_PER_SM = 65536
REGISTER_UNIT = 256  # A warp is given its registers in multiples of this.
MAX_BARRIERS = 16  # Named barriers in one block.
SECTOR_BYTES = 32  # Global memory moves in these.
BANKS, BANK_BYTES = 32, 4  # Of shared memory.
STATIC_SHARED_LIMIT = 48 * KIB  # More than this must be dynamic, and opted in to.


@dataclass(frozen=True)
class Architecture:
    """What one SM offers."""

    cc: int  # Compute capability times ten.
    family: str
    max_warps: int  # Resident at once, as are `max_blocks`.
    max_blocks: int
    shared_sizes_kib: tuple[int, ...]  # What an SM's shared memory can be set to.
    barriers_per_sm: int | None = None  # They limit blocks from Hopper on.
    weak_fp64: bool = True  # At most 1/32 of the FP32 rate.
    registers_per_block: int = REGISTERS_PER_SM
    sub_partitions: int = 4  # Each holds whole warps in its own part of the register file.

    @property
    def name(self) -> str:
        return f"sm_{self.cc}"

    @property
    def shared_per_sm(self) -> int:
        return self.shared_sizes_kib[-1] * KIB

    @property
    def reserved_shared(self) -> int:
        """Bytes that the driver takes for each block."""
        return KIB if self.cc >= 80 else 0

    @property
    def shared_per_block(self) -> int:
        """The most that a block can ask for, after opting in."""
        return self.shared_per_sm - self.reserved_shared if self.cc >= 70 else STATIC_SHARED_LIMIT

    @property
    def shared_unit(self) -> int:
        """A block is given its shared memory in multiples of this."""
        return 128 if self.cc >= 80 else 256

    @property
    def registers_per_thread(self) -> int:
        """The hardware's limit. ptxas stops at 255 everywhere."""
        return 256 if self.cc >= 70 else 255

    # Rates and latencies, from Volta on. docs/reference/estimate.md gives their sources.

    @property
    def fp32_lanes(self) -> int:
        return 64 if self.cc <= 80 else 128

    @property
    def fp64_lanes(self) -> int:
        return 2 if self.weak_fp64 else self.fp32_lanes // 2

    @property
    def load_store_lanes(self) -> int:
        """The chips that are built for FP64 have twice as many of these too."""
        return 16 if self.weak_fp64 else 32

    @property
    def l2_bytes_per_cycle(self) -> int:
        """For each SM, while all of them read."""
        return 23 if self.weak_fp64 or self.cc < 80 else 32

    @property
    def latency_cycles(self) -> tuple[int, int]:
        """Of a load that L2 serves, and of one that DRAM does, with nothing else running."""
        return (214, 436) if self.cc < 80 else (260, 570)

    @property
    def mma_share(self) -> float:
        """Of the tensor cores' peak, what `mma` and `wmma` reach. On Hopper the rest needs `wgmma`."""
        return 0.62 if self.cc == 90 else 1.0


_TO_96 = (0, 8, 16, 32, 64, 96)
_TO_100 = (0, 8, 16, 32, 64, 100)
_TO_164 = (*_TO_100, 132, 164)
_TO_228 = (*_TO_164, 196, 228)

ARCHITECTURES = {
    each.name: each
    for each in [
        Architecture(50, "Maxwell", 64, 32, (64,)),
        Architecture(52, "Maxwell", 64, 32, (96,)),
        Architecture(53, "Maxwell", 64, 32, (64,), registers_per_block=32768),
        Architecture(60, "Pascal", 64, 32, (64,), weak_fp64=False, sub_partitions=2),
        Architecture(61, "Pascal", 64, 32, (96,)),
        Architecture(62, "Pascal", 64, 32, (64,), registers_per_block=32768),
        Architecture(70, "Volta", 64, 32, _TO_96, weak_fp64=False),
        Architecture(72, "Volta", 64, 32, _TO_96),
        Architecture(75, "Turing", 32, 16, (32, 64)),
        Architecture(80, "Ampere", 64, 32, _TO_164, weak_fp64=False),
        Architecture(86, "Ampere", 48, 16, _TO_100),
        Architecture(87, "Ampere", 48, 16, _TO_164),
        Architecture(88, "Ampere", 48, 16, _TO_100),
        Architecture(89, "Ada", 48, 24, _TO_100),
        Architecture(90, "Hopper", 64, 32, _TO_228, 64, weak_fp64=False),
        Architecture(100, "Blackwell", 64, 32, _TO_228, 64, weak_fp64=False),
        Architecture(101, "Blackwell", 48, 24, _TO_228, 24),  # The former name of sm_110.
        Architecture(103, "Blackwell", 64, 32, _TO_228, 32),  # Headers before CUDA 13.3 say 64 barriers.
        Architecture(107, "Rubin", 32, 16, _TO_228, 16, weak_fp64=False),
        Architecture(110, "Blackwell", 48, 24, _TO_228, 24),
        Architecture(120, "Blackwell", 48, 24, _TO_100, 24),
        Architecture(121, "Blackwell", 48, 24, _TO_100, 24),
    ]
}


def find_architecture(target: str) -> Architecture | None:
    """The architecture of `sm_90a`, `compute_80`, `86` or `8.6`; None if it is not in the table."""
    match = re.fullmatch(r"(?:(?:sm|compute)[_ ]?)?(\d{1,2})\.?(\d)[af]?", target.strip().lower())
    return ARCHITECTURES.get(f"sm_{match[1]}{match[2]}") if match else None
