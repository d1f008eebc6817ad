"""An estimate of time: how long each resource would need for the launch's counts, at the GPU's rates.

docs/reference/estimate.md gives the source of each constant, and the accuracy against published timings.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from kernlab.hardware.architectures import SECTOR_BYTES, WARP_SIZE
from kernlab.hardware.launch import MAX_REGISTERS, Launch
from kernlab.ptx.analysis import estimate as registers
from kernlab.ptx.analysis.metrics import KernelFacts, measure
from kernlab.ptx.emulator.analysis import traffic
from kernlab.ptx.emulator.analysis.latency import warp_cycles
from kernlab.ptx.emulator.analysis.work import Executed, machine_instructions
from kernlab.ptx.emulator.launch.record import Record
from kernlab.ptx.emulator.launch.target import Target
from kernlab.ptx.parse.module import Module

RESOURCES = {
    "dram": "DRAM bandwidth",
    "l2": "L2 bandwidth",
    "l1": "L1 lookups",
    "shared": "shared memory",
    "atomic": "atomics on one address",
    "fp32": "FP32 arithmetic",
    "fp64": "FP64 arithmetic",
    "int": "integer arithmetic",
    "sfu": "special functions",
    "tensor": "tensor cores",
    "issue": "instruction issue",
    "latency": "waiting, with too few warps to hide it",
    "launch": "starting the kernel and its blocks",
}
# Within each, the same work passes through all resources, so only the slowest counts.
_PARTS = (
    ("dram", "l2", "atomic"),
    ("l1", "shared"),
    ("fp32", "fp64", "int", "sfu", "tensor", "issue"),
    ("latency",),
    ("launch",),
)

_DRAM_EFFICIENCY = 0.9  # What a plain copy reaches.
_SM_SECTORS_PER_CYCLE = 2  # The most that one SM takes from L2, when the others leave it room.
_INT_LANES, _SFU_LANES = 64, 16
_ATOMIC_CYCLES = 4  # Between two atomics on one sector.
_BLOCK_CYCLES = 400  # From the end of a block until the next one runs in its place.
_LAUNCH_MS, _BLOCK_MS = 0.002, 0.75e-6  # Blocks are handed out one after another.
_TENSOR_RATES = {"f16": "float16", "bf16": "bfloat16", "tf32": "tf32", "f64": "float64"}
_TENSOR_RATES |= {"e4m3": "float8", "e5m2": "float8"}


class Estimate(NamedTuple):
    resource_ms: dict[str, float]  # Empty if the GPU's rates are not known, or the launch did not end.
    occupancy: float

    @property
    def bound(self) -> str | None:
        return max(self.resource_ms, key=self.resource_ms.__getitem__, default=None)

    @property
    def total_ms(self) -> float:
        """The parts of a GPU overlap, but never fully: this lies between the longest and their sum."""
        longest = (max(self.resource_ms.get(name, 0) for name in part) for part in _PARTS)
        return math.hypot(*longest) or math.nan


def estimate(record: Record, work: Sequence[Executed]) -> Estimate:
    gpu, arch, plan = record.target.gpu, record.target.arch, record.plan
    fit = Launch(arch, plan.threads, _registers(record), sum(each.size for each in plan.shared))
    if not (gpu.units and gpu.bandwidth_gb_s and "float32" in gpu.peak_tflops and record.is_complete):
        return Estimate({}, float(fit.occupancy()))
    cycles_per_ms = gpu.peak_tflops["float32"] * 1e9 / (2 * arch.fp32_lanes * gpu.units)
    blocks = math.prod(plan.grid)
    waves = math.ceil(blocks / (gpu.units * max(int(fit.blocks()), 1)))
    busiest_share = math.ceil(blocks / gpu.units) / blocks  # Of the work, on the SM that gets most blocks.

    arrays = traffic.by_array(record)
    dram_bytes = traffic.dram_bytes(record, arrays, waves)
    l2_sectors = sum(each.l2_sectors for each in record.accesses)
    dram_share = min(dram_bytes / max(l2_sectors * SECTOR_BYTES, 1), 1)
    cycles = {name: total * busiest_share for name, total in _sm_cycles(record, work).items()}
    cycles["l2"] = max(
        sum(traffic.l2_cycles(each, arch) for each in record.accesses) / gpu.units,
        l2_sectors * busiest_share / _SM_SECTORS_PER_CYCLE,
    )
    cycles["atomic"] = traffic.atomics_in_a_row(arrays) * _ATOMIC_CYCLES
    warps = blocks * plan.padded_threads / WARP_SIZE
    cycles["latency"] = waves * (warp_cycles(record, dram_share) / warps + _BLOCK_CYCLES)

    times = {name: total / cycles_per_ms for name, total in cycles.items()}
    times["dram"] = dram_bytes / (gpu.bandwidth_gb_s * 1e6 * _DRAM_EFFICIENCY)
    tensor_ms = sum(_tensor_ms(each, record.target) for each in work if each.pipe == "tensor")
    times["tensor"] = tensor_ms * gpu.units * busiest_share
    times["launch"] = _LAUNCH_MS + blocks * _BLOCK_MS
    return Estimate({name: times[name] for name in RESOURCES if times.get(name)}, float(fit.occupancy()))


def _sm_cycles(record: Record, work: Sequence[Executed]) -> dict[str, float]:
    """For each unit of an SM, if one SM ran the whole grid."""
    arch, requested = record.target.arch, {each.instruction for each in record.accesses}
    warps: Counter[str] = Counter()
    for each in work:
        # A load that ptxas merges into its neighbour's vector is no instruction of its own.
        if each.instruction in requested or each.instruction.index not in record.program.fusions:
            for pipe, count in machine_instructions(each.instruction).items():
                warps[pipe] += count * each.warps
    l1 = {"shared": warps["shuffle"] * WARP_SIZE / arch.load_store_lanes, "l1": 0.0}
    for access in record.accesses:
        l1["shared" if access.space == "shared" else "l1"] += traffic.l1_cycles(access, arch)
    return {
        max(l1, key=l1.__getitem__): sum(l1.values()),  # They are one unit.
        "fp32": warps["fp32"] * WARP_SIZE / arch.fp32_lanes,
        "fp64": warps["fp64"] * WARP_SIZE / arch.fp64_lanes,
        "int": max(warps["int"], warps["multiply"]) * WARP_SIZE / _INT_LANES,  # Each has its own pipe.
        "sfu": warps["sfu"] * WARP_SIZE / _SFU_LANES,
        "issue": warps.total() / arch.sub_partitions,
    }


def _tensor_ms(product: Executed, target: Target) -> float:
    """On the whole GPU."""
    op, peaks = product.instruction.opcode, target.gpu.peak_tflops
    operands = op.types[1] if len(op.types) > 2 else "f16"  # `wmma` leaves that one unsaid.
    rate = "float16_acc16" if operands == op.types[0] == "f16" else _TENSOR_RATES.get(operands, "int8")
    peak = peaks.get(rate) or peaks["float32"] * target.arch.fp64_lanes / target.arch.fp32_lanes
    return product.flops / (peak * 1e9 * (1 if op.name == "wgmma" else target.arch.mma_share))


@lru_cache(maxsize=8)
def _facts(module: Module) -> dict[str, KernelFacts]:
    return {each.name: each for each in measure(module)}


def _registers(record: Record) -> int:
    """As the PTX report estimates them. That the launch is meant to run puts a limit on them too."""
    facts = _facts(record.program.module)[record.program.kernel.name]
    stated = facts.bounds.get(".maxnreg") or record.unit.max_registers or MAX_REGISTERS
    threads = facts.bounds.get(".maxntid", record.plan.threads)
    cap = registers.register_cap(record.target.arch, threads, facts.bounds.get(".minnctapersm", 1), stated)
    return registers.estimate(
        facts.peak_demand,
        facts.counts["instructions"],
        cap,
        is_open=facts.is_open,
        takes_cap=facts.sets_registers,
    ).registers
