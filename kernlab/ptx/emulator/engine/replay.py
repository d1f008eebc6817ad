"""Running a launch, and then again to learn which of its doubtful values matter.

Right kernels read unwritten memory, and race, all the time: padding is copied, and spare threads load what
they never use. So each such read is only a suspect. The launch is repeated with poison in place of the
doubtful bytes, and the suspect is guilty if that changes an output, an address or a branch.
"""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from kernlab.core.errors import InputError
from kernlab.ptx.emulator.code.program import Program
from kernlab.ptx.emulator.engine.grid import run_grid
from kernlab.ptx.emulator.instructions.memory import manner_of
from kernlab.ptx.emulator.machine.evidence import Cause, Fault, Poison, Stopped
from kernlab.ptx.emulator.machine.state import Plan, Replan, Run

# As floats of any width these are NaN, very large, and very negative: a sum, a maximum or a minimum notices.
_POISONS = (0xFF, 0x7B, 0xFB)
_MOST_NAMED = 6  # Guilty lines that are singled out. Each costs a few more runs.
_UNORDERED = (Cause.RACING_READ, Cause.RACING_WRITE, Cause.EARLY_READ)
Progress = Callable[[int], None]  # Told how many blocks have ended, and called while none does.
_WORK_BETWEEN_CALLS = 4096


@dataclass(eq=False)
class Outcome:
    run: Run
    is_complete: bool
    faults: list[Fault]


class _Trace:
    """What a run did that could be seen from outside, each time that its resident blocks had all ended."""

    def __init__(self, program: Program, run: Run, progress: Progress, most_work: float) -> None:
        self.run, self.is_complete = run, False
        self._program, self._progress, self._most_work = program, progress, most_work
        self._ended = self._next_call = 0
        self._last_ended_at = time.thread_time()

    def __iter__(self) -> Iterator[int]:
        with contextlib.suppress(Stopped):
            for ended in run_grid(self._program, self.run, self._on_work):
                self._ended, self._last_ended_at = ended, time.thread_time()
                self._progress(self._ended)
                yield self._digest()
            self.is_complete = True
        yield self._digest()

    def _digest(self) -> int:
        return hash((*self.run.digests, *self.run.threads))

    def _on_work(self, instructions: int) -> None:
        if self.run.work > self._next_call:
            self._next_call += _WORK_BETWEEN_CALLS
            self._progress(self._ended)
            if self.run.work > self._most_work:
                raise Stopped
            if time.thread_time() - self._last_ended_at > self.run.plan.time_limit_s:
                raise self._too_long()

    def _too_long(self) -> InputError:
        """A loop that keeps changing memory, or a counter, cannot be told from one that will end."""
        blocks = (block for block in self._program.blocks if block.instructions)
        busiest = max(blocks, key=lambda block: self.run.warps[block.position])
        cause = (
            f"the blocks that are running have not ended in {self.run.plan.time_limit_s:g} s, and this ran "
            "most. If its loop does end, raise time_limit_s, or use sample=True"
        )
        return InputError(cause, line=busiest.instructions[0].line)


def execute(program: Program, plan: Plan, progress: Progress) -> Outcome:
    while True:
        try:
            trace = _Trace(program, Run(plan), progress, math.inf)
            digests = list(trace)
            break
        except Replan as better:
            plan = better.plan
            del trace  # Its copy of the arrays.
    run, evidence = trace.run, trace.run.evidence
    plan = replace(plan, time_limit_s=math.inf)  # A repeat does no more work than this run did.
    run.memory.drop_shadow()

    def matter(suspects: Sequence[Fault]) -> bool:
        races = any(each.cause is Cause.RACING_READ for each in suspects)
        for byte in (*_POISONS, 0) if races else _POISONS:  # Only a racing read gave something other than 0.
            poison = Poison(frozenset(each.key for each in suspects), byte, evidence)
            again = _Trace(program, Run(plan, poison), lambda _: progress(len(plan.block_numbers)), run.work)
            try:
                for before, after in zip(digests, again, strict=False):
                    if before != after:
                        return True
                    if again.run.now > evidence.last_suspected:
                        break
            except (Replan, InputError):  # It went where the first run never did.
                return True
        return False

    # After a fault, what a GPU does is undefined, and further doubts are mostly its consequences.
    derailed = min(
        (each.time for each in evidence.faults.values() if each.cause is not Cause.RACING_WRITE),
        default=run.now,
    )
    suspects = [each for each in evidence.suspects.values() if each.time <= derailed]
    guilty = _guilty(_by_line(program, suspects), matter)
    raced = {_line(program, each) for each in guilty if each.cause is Cause.RACING_READ}
    guilty = [
        each for each in guilty if each.cause is not Cause.UNWRITTEN or _line(program, each) not in raced
    ]
    early = [each for each in evidence.early_reads.values() if each.time <= derailed]
    faults = _with_missing_fences(program, plan, [*evidence.faults.values(), *guilty, *early], progress)
    # An early read that no fence would order is the kernel's choice to take whatever is there.
    faults = [each for each in faults if each.lacks_fence or each.cause is not Cause.EARLY_READ]
    return Outcome(run, trace.is_complete, sorted(faults, key=lambda each: each.time))


def _with_missing_fences(
    program: Program, plan: Plan, faults: list[Fault], progress: Progress
) -> list[Fault]:
    """Repeat the launch as if it had every fence, and mark the races that are then gone."""
    signals = any(each.writes_memory and manner_of(each.opcode).is_strong for each in program.instructions)
    if not (signals and any(each.cause in _UNORDERED for each in faults)):
        return faults
    run = Run(replace(plan, assumes_fences=True))
    for _ in _Trace(program, run, lambda _: progress(len(plan.block_numbers)), math.inf):
        if run.graph.state["was_full"][0]:  # From here on, everything counts as ordered.
            return faults
    left = {*run.evidence.faults, *run.evidence.suspects, *run.evidence.early_reads}
    return [replace(each, lacks_fence=each.cause in _UNORDERED and each.key not in left) for each in faults]


def _line(program: Program, fault: Fault) -> object:
    return program.origins[fault.party.instruction] or fault.party.instruction


def _by_line(program: Program, suspects: Sequence[Fault]) -> list[list[Fault]]:
    """Races come first: a read that came before its write is a race, and not also a read of nothing."""
    lines = defaultdict(list)
    for each in sorted(
        suspects, key=lambda each: (each.cause is not Cause.RACING_READ, each.may_be_meant, each.time)
    ):
        lines[each.cause, _line(program, each)].append(each)
    return list(lines.values())


def _guilty(lines: list[list[Fault]], matter: Callable[[Sequence[Fault]], bool]) -> list[Fault]:
    """A suspect of each line whose values matter, found by halving."""
    found: list[Fault] = []

    def search(among: list[list[Fault]]) -> None:
        if not among or len(found) >= _MOST_NAMED or not matter([each for line in among for each in line]):
            return
        before = len(found)
        if len(among) > 1:
            search(among[: len(among) // 2])
            search(among[len(among) // 2 :])
        if len(found) == before:  # One line; or several that matter only together.
            found.append(among[0][0])

    search(lines)
    return found
