"""The sixteen barriers of each block."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernlab.hardware.architectures import WARP_SIZE
from kernlab.ptx.emulator.code.instruction import Instruction
from kernlab.ptx.emulator.machine.ordering import pass_on
from kernlab.ptx.emulator.machine.spaces import NOWHERE
from kernlab.ptx.emulator.machine.state import Batch, Group, ballots

_WHOLE_BLOCK = 0


class Waiting(NamedTuple):
    group: Group
    instruction: Instruction


@dataclass(eq=False)
class _Barrier:
    """One number of barrier, in every block of a batch."""

    arrived: np.ndarray  # By thread.
    votes: np.ndarray  # By thread.
    expected: np.ndarray  # By block: a number of threads, or _WHOLE_BLOCK.
    published: np.ndarray  # By block: the event that its arrivals make up.
    waiting: list[Waiting] = field(default_factory=list)


class Barriers:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._by_number: dict[int, _Barrier] = {}

    @property
    def is_in_use(self) -> bool:
        return bool(self._by_number)

    def waiting(self, for_whole_block: bool = False) -> list[Waiting]:
        barriers = [
            each for each in self._by_number.values() if not (for_whole_block and each.expected.any())
        ]
        return [waiter for each in barriers for waiter in each.waiting]

    def arrive(self, group: Group, instruction: Instruction) -> list[Group]:
        """Returns the threads that go on at once."""
        batch, op = self._batch, instruction.opcode
        numbers, *rest = (np.asarray(read(group)) for read in instruction.operands)
        votes = rest.pop() if "red" in op else np.zeros((1, 1), bool)
        counts = (
            np.where(rest[0] >= batch.run.plan.threads, _WHOLE_BLOCK, rest[0])
            if rest
            else np.zeros((1, 1), int)
        )
        if group.count == batch.live_count and numbers.size == 1 and not counts.any() and "arrive" not in op:
            batch.meet_in_blocks(np.ones(batch.shape[0], bool), instruction.index)
            _give_result(group, instruction, votes, batch.live)
            return [group]
        going_on = []
        for number in np.unique(batch.spread(numbers)[batch.spread(group.mask)]).tolist():
            part, _ = group.split(numbers == number)
            assert part
            barrier = self._by_number.setdefault(number, self._new_barrier())
            barrier.arrived |= part.mask
            barrier.votes |= part.mask & votes
            barrier.expected = np.maximum(barrier.expected, (counts * part.mask).max(axis=1))
            if counts.any():
                self._pass_on(barrier, part, instruction, is_arrival=True)
            if "arrive" in op:
                going_on.append(part)
            else:
                barrier.waiting.append(Waiting(part, instruction))
        return going_on

    def release(self) -> list[Group]:
        """The threads whose barrier is complete. One that has ended counts as there, as in hardware."""
        batch, released = self._batch, []
        for number, barrier in list(self._by_number.items()):
            missing = ballots(batch.live & ~barrier.arrived)
            warps = ((missing == 0) & (ballots(barrier.arrived) != 0)).sum(axis=1)
            is_whole = barrier.expected == _WHOLE_BLOCK
            is_complete = np.where(
                is_whole, ~missing.any(axis=1) & (warps > 0), warps * WARP_SIZE >= barrier.expected
            )
            if not is_complete.any():
                continue
            waiting, barrier.waiting = barrier.waiting, []
            for group, instruction in waiting:
                going, staying = group.split(is_complete[:, None])
                if staying:
                    barrier.waiting.append(Waiting(staying, instruction))
                if going:
                    batch.meet_in_blocks(is_complete & is_whole, instruction.index)
                    if not is_whole.all():
                        self._pass_on(barrier, going, instruction, is_arrival=False)
                    _give_result(going, instruction, barrier.votes, barrier.arrived)
                    released.append(going)
            for values in (barrier.arrived, barrier.votes, barrier.expected, barrier.published):
                values[is_complete] = 0
            if not barrier.arrived.any():
                del self._by_number[number]
        return released

    def _new_barrier(self) -> _Barrier:
        shape = self._batch.shape
        arrived, votes = np.zeros((2, *shape), bool)
        return _Barrier(arrived, votes, np.zeros(shape[0], np.int64), np.zeros(shape[0], np.int32))

    def _pass_on(self, barrier: _Barrier, group: Group, instruction: Instruction, is_arrival: bool) -> None:
        """A barrier for part of a block works as a flag does: arriving releases, and leaving acquires."""
        batch = self._batch
        cells = np.where(group.mask, np.arange(batch.shape[0])[:, None], NOWHERE).ravel()
        now = batch.run.tick(instruction.index)
        pass_on(batch.clocks, barrier.published, cells, not is_arrival, is_arrival, now, False)


def _give_result(group: Group, instruction: Instruction, votes: np.ndarray, voters: np.ndarray) -> None:
    if "red" in instruction.opcode:
        ayes = (votes & voters).sum(axis=1, keepdims=True, dtype=np.uint32)
        outcomes = {"popc": ayes, "or": ayes > 0, "and": ayes == voters.sum(axis=1, keepdims=True)}
        instruction.assign(group, outcomes[instruction.opcode.choice("popc|or|and") or ""])
