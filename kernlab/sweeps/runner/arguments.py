"""The workload of `kl.sweep`: a user's arguments, copied for timing and drawn afresh for each check."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernlab.core.errors import InputError
from kernlab.core.timing import Job
from kernlab.sweeps.runner import copies
from kernlab.sweeps.runner.candidates import Candidate, Row, blaming_candidate, incorrect
from kernlab.sweeps.runner.devices import device_of
from kernlab.sweeps.runner.reference import Outcome, Reference, call, is_float, is_integer

_MOST_COPIES = 256  # Beyond this, the arrays are so small that a call's own cost hides a cache miss.
_POISONED_BLOCKS = 4  # For each output. An allocator hands back the blocks that were freed last.
_DIVISORS = 2, 6  # An integer loses from a half to a fifth.
_POISON_INTEGER = 0x55  # Fits every type, and is no likely answer.


class Arguments:
    """`draw` gives the arguments of one call: a tuple, a dict of keywords, or a single one."""

    def __init__(self, draw: Callable[[], Any], reference: Reference) -> None:
        self._draw, self._reference, self._rng = draw, reference, np.random.default_rng()
        self._first = self._drawn()
        self.device = device_of(list(copies.arrays_in(self._first).values()))

    def _drawn(self) -> Any:
        """Always a copy, since `draw` may give the very same arrays each time."""
        drawn = self._draw()
        if isinstance(drawn, Mapping):
            return copies.copied(drawn)
        return copies.copied(tuple(drawn) if isinstance(drawn, tuple | list) else (drawn,))

    def prepare(self) -> None:
        """Learn what the reference does, and make the copies. Call it once the device is one's own."""
        outcome = self._reference.run(self._first)
        self._outputs = list(copies.arrays_in(outcome.returned).values())
        updated = copies.changed(self._first, outcome.arguments)
        if not outcome.results(updated):
            raise InputError(
                "the reference returns nothing and changes no argument, so nothing can be checked"
            )
        self._updated = updated
        self._is_constant = self._has_constant_integers()
        self._takes_other_integers: set[str] = set()  # The names of the candidates that were right on them.
        size = sum(
            math.prod(array.shape) * array.itemsize for array in copies.arrays_in(self._first).values()
        )
        wanted = 1 if updated else math.ceil(2 * self.device.cache_bytes / max(size, 1))
        self._copies = [copies.copied(self._first) for _ in range(min(wanted, _MOST_COPIES))]
        # One cursor for all candidates, so that none finds in the cache what another has just read.
        self._following = itertools.cycle(self._copies).__next__

    def job(self, candidate: Candidate) -> Job:
        run, following = candidate.run, self._following
        once = (
            (lambda: run(**following())) if isinstance(self._first, Mapping) else (lambda: run(*following()))
        )
        return Job(once, self._restored, repeatable=False) if self._updated else Job(once)

    @contextmanager
    def _restored(self) -> Iterator[None]:
        copies.load(self._copies[0], self._first)
        yield

    def job_on_new_values(self, candidate: Candidate) -> Job:
        fresh = self._other_integers() if candidate.name in self._takes_other_integers else self._fresh()
        given = self._timed_memory_for(fresh)
        return Job(lambda: call(candidate.run, given), lambda: self._holding(given, fresh), repeatable=False)

    @contextmanager
    def _holding(self, given: Any, values: Any) -> Iterator[None]:
        copies.load(given, values)
        try:
            yield
        finally:
            copies.load(self._copies[0], self._first)

    def check(self, candidate: Candidate) -> Row:
        row = self._judge(candidate, self._fresh())
        return row | self._check_on_other_integers(candidate) if self._is_constant and _is_ok(row) else row

    def _judge(self, candidate: Candidate, values: Any, reference_values: Any = None) -> Row:
        given = self._timed_memory_for(values)
        with self._holding(given, values):
            self._poison_allocator()
            with blaming_candidate():  # Before the reference, so that no right answer lies in freed memory.
                outcome = Outcome(call(candidate.run, given), given)
                self.device.timer.synchronize()
            if reference_values is not None:
                outcome, values = Outcome(outcome.returned, reference_values), reference_values
            return self._reference.judge(outcome, values, self._updated)

    def _has_constant_integers(self) -> bool:
        arrays = copies.arrays_in(self._first).values()
        return not any(map(is_float, arrays)) and not copies.changed(self._first, self._drawn())

    def _check_on_other_integers(self, candidate: Candidate) -> Row:
        """They may break what a kernel relies on, such as being distinct. So only a stale result fails."""
        other = self._other_integers()
        try:
            if not copies.changed(self._first, other):
                return {"inputs_varied": False}
            if _is_ok(self._judge(candidate, other)):
                self._takes_other_integers.add(candidate.name)
                return {}
            is_stale = not self._updated and _is_ok(self._judge(candidate, other, self._first))
        except Exception:  # The kernel, or the reference, refuses them.
            is_stale = False
        if is_stale:
            return incorrect("given other integers, it still returns its result for the first ones")
        return {"inputs_varied": False}

    def _other_integers(self) -> Any:
        """The first array of integers, moved toward zero. That keeps their signs, bounds and order."""
        other = copies.copied(self._first)
        data = next(
            (each for each in copies.arrays_in(other).values() if is_integer(each) and each.ndim), None
        )
        if data is not None:
            # Two divisors and a cut make far more arrays than a kernel has seen.
            cut, divisor = (int(self._rng.integers(*span)) for span in ((0, len(data) + 1), _DIVISORS))
            moved = copies.copy(data)
            moved[:cut] -= moved[:cut] // divisor
            moved -= moved // divisor
            copies.assign(data, moved)
        return other

    def _fresh(self) -> Any:
        """New values. If `draw` always gives the same, the first array of floats is scaled."""
        fresh = self._drawn()
        data = next(filter(is_float, copies.arrays_in(fresh).values()), None)
        if data is not None and not copies.changed(self._first, fresh):
            # One factor keeps signs, zeros, order and symmetry, on which a kernel may rely.
            wide = copies.detached(data)
            wide = wide.float() if data.itemsize == 1 and hasattr(wide, "float") else wide  # torch's fp8.
            copies.assign(data, wide * float(self._rng.uniform(0.5, 0.9)))
        return fresh

    def _timed_memory_for(self, fresh: Any) -> Any:
        """`fresh` with timed arrays for its own. There a kernel that caches by address finds its result."""
        if copies.layout(fresh) != copies.layout(self._first):
            return copies.copied(fresh)
        timed = iter(copies.arrays_in(self._copies[0]).values())
        return copies.mapped(lambda _: next(timed), fresh)

    def _poison_allocator(self) -> None:
        """Leave NaNs in the blocks that a kernel's `empty` is about to get, in place of right answers."""
        blocks = [
            copies.copy(copies.detached(each)) for each in self._outputs for _ in range(_POISONED_BLOCKS)
        ]
        for block in blocks:
            block[...] = math.nan if is_float(block) else _POISON_INTEGER


def _is_ok(row: Row) -> bool:
    return bool(row["status"] == "ok")
