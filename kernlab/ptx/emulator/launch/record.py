"""What is kept of a finished launch. It holds none of the caller's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kernlab.ptx.emulator.code.instruction import Instruction
from kernlab.ptx.emulator.code.program import Program
from kernlab.ptx.emulator.engine.replay import Outcome
from kernlab.ptx.emulator.launch.target import Target
from kernlab.ptx.emulator.machine.evidence import Fault
from kernlab.ptx.emulator.machine.state import COUNTED_SPACES, Plan, Run
from kernlab.ptx.sources import Unit


class Access(NamedTuple):
    """The totals of one instruction in one space. `transactions` are sectors, or else wavefronts."""

    instruction: Instruction
    space: str
    requests: int
    transactions: int
    ideal: int
    lines: int  # Of 128 bytes.
    l2_sectors: int  # Those that a block's L1 does not serve.
    size: int  # Bytes for each lane.
    writes: bool
    worst_offsets: tuple[int, ...]  # For each lane of its most wasteful request; negative if inactive.


@dataclass(frozen=True, eq=False)
class Record:
    unit: Unit
    program: Program
    target: Target
    plan: Plan
    is_complete: bool  # False if it trapped, or could not go on.
    faults: Sequence[Fault]
    accesses: Sequence[Access]
    threads: Sequence[int]  # That ran each basic block, scaled to the grid.
    warps: Sequence[int]
    printed: str
    is_fully_ordered: bool  # False if it synchronised more often than can be remembered.
    blocks_never_begun: int
    skipped_iterations: bool  # Whether a sample cut long loops short. Nothing was checked after that.

    @property
    def is_sampled(self) -> bool:
        return self.plan.is_sampled


def accesses_of(program: Program, run: Run) -> list[Access]:
    candidates = np.array([each.index for each in program.instructions if each.addresses], int)
    found, spaces = np.nonzero(run.traffic["requests"][candidates])
    totals = run.traffic[candidates[found], spaces]
    columns = {name: totals[name].tolist() for name in Access._fields if name in (totals.dtype.names or ())}
    columns["instruction"] = [program.instructions[index] for index in candidates[found].tolist()]
    columns["space"] = [COUNTED_SPACES[space] for space in spaces.tolist()]
    columns["worst_offsets"] = list(map(tuple, columns["worst_offsets"]))
    return list(map(Access, *(columns[name] for name in Access._fields)))


def record_of(unit: Unit, program: Program, target: Target, outcome: Outcome) -> Record:
    run = outcome.run
    return Record(
        unit=unit,
        program=program,
        target=target,
        plan=replace(run.plan, buffers=[replace(each, content=None) for each in run.plan.buffers]),
        is_complete=outcome.is_complete,
        faults=outcome.faults,
        accesses=accesses_of(program, run),
        threads=run.threads,
        warps=run.warps,
        printed="".join(run.printed),
        is_fully_ordered=not run.graph.state["was_full"][0],
        blocks_never_begun=run.blocks_never_begun,
        skipped_iterations=not run.is_checking,
    )
