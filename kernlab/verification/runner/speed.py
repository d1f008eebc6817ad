"""Timing both sides, and each kernel's part in the difference.

Every timed call gets inputs that no side has seen, and what it returns is set beside the reference's answer
once the clock has stopped. So nothing is gained by a cache, or by work that is put off.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from kernlab.core.timing import Clock, Job, Timing, measure, speedup
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments, finished
from kernlab.verification.runner.arrays import Array, difference, is_numeric, quietly, real
from kernlab.verification.runner.cases import added_oracle
from kernlab.verification.runner.observation import Call, Inputs, Observation
from kernlab.verification.runner.parts import Substitution
from kernlab.verification.runner.perturbation import working_unit
from kernlab.verification.runner.session import Case
from kernlab.verification.runner.swap import Handler, Site, call_original, call_replacement
from kernlab.verification.runner.trial import Checked, Trial

_USUAL_BUDGET_S = 0.5
_MOST_SAMPLES = 10_000
_SHORT_MS = 1.0  # The checks between samples leave caches cold and a GPU idle, which shows in a shorter call.
_USUAL_ERRORS = 4  # A timed call with errors within this many times those that passed is not judged anew.
_WHILE_TIMED = "while it was timed"


class _Stopped(Exception):
    """A timed call has failed, or the reference has refused its inputs."""


class Stopwatch:
    """A handler that adds up, for each run of the model, the time spent in each kernel's parts."""

    def __init__(self, kernel: str | None, clock: Clock) -> None:
        self._kernel, self._clock = kernel, clock  # The one kernel that is in place, if any.
        self._lap: dict[str, float] = {}
        self._laps: list[dict[str, float]] = []

    def start_lap(self) -> None:
        self._lap = {}
        self._laps.append(self._lap)

    def end_lap(self) -> None:
        self._lap = {}

    def __call__(self, site: Site, arguments: Arguments) -> object:
        call, results = call_replacement if site.kernel == self._kernel else call_original, []
        took = self._clock(lambda: results.append(finished(call(site, arguments))), 1)
        self._lap[site.kernel] = self._lap.get(site.kernel, 0.0) + took
        return results[0]

    def median_ms(self, kernel: str) -> float:
        return float(np.median([lap.get(kernel, 0.0) for lap in self._laps[1:]]))  # The first is the warm-up.


class Benchmark:
    """Times the model of a trial on inputs like those of its first case. A wrong call fails the trial."""

    def __init__(
        self, trial: Trial, first: Checked, ways_to_vary: Sequence[Callable[[int], Arguments | None]]
    ) -> None:
        self._trial, self._session, self._first = trial, trial.session, first
        self._checking = not trial.failed
        self._backward = self._session.backward(first.case)
        self._draws = itertools.count(1)
        self._cases: list[Case | None] = []  # By turn. Those that are over are dropped.
        self._seen: dict[int, dict[int, Observation]] = {}  # By turn, then by side.
        self._sides = 0
        self._vary = next((each for each in ways_to_vary if self._in_domain(each(0))), None)

    def _in_domain(self, arguments: Arguments | None) -> bool:
        return arguments is not None and added_oracle(self._trial, self._case(arguments)) is not None

    def _case(self, arguments: Arguments) -> Case:
        return Case(Inputs(arguments, self._first.case.inputs.rng), _WHILE_TIMED, added=True)

    def _case_of(self, turn: int) -> Case:
        if turn == len(self._cases):
            varied = self._vary(next(self._draws)) if self._vary else None
            self._cases.append(self._case(varied or self._first.case.inputs.arguments))
        case = self._cases[turn]
        assert case is not None
        return case

    def _job(self, side: int, sites: Sequence[Site], handler: Handler) -> Job:
        """Side 0 is the reference. It goes through stand-ins too, so that their cost cancels."""
        session, turns = self._session, itertools.count()
        watch = handler if isinstance(handler, Stopwatch) else None
        forward = partial(session.call, side > 0, None)
        buffers: dict[str, Array] = {}
        call: Call
        is_short = False

        def prepare(case: Case) -> None:
            nonlocal call, buffers
            if session.stateful:
                session.reset()
            case.inputs.rng.restore()
            arguments = case.inputs.arguments.copy_into(buffers)
            call, buffers = Call(case.inputs, arguments, self._backward), arguments.arrays()

        def run() -> None:
            call.forward(forward)
            finished(call.result)
            if self._backward:
                call.backward()
                session.timer.synchronize()

        @contextmanager
        def around() -> Iterator[None]:
            nonlocal is_short
            turn = next(turns)
            case = self._case_of(turn)
            try:
                if is_short:
                    prepare(self._first.case)
                    with session.running(sites, handler):
                        run()
                prepare(case)
                if watch:
                    watch.start_lap()
                with session.running(sites, handler):
                    started = time.perf_counter()
                    yield
                    is_short = (time.perf_counter() - started) * 1e3 < _SHORT_MS
                if watch:
                    watch.end_lap()
                seen = call.observation()
            except Exception as error:
                if side > 0 and self._checking:
                    self._trial.add(self._case(self._first.case.inputs.arguments), self._first.oracle, error)
                raise _Stopped from error
            finally:
                session.patched.update(session.patches.undo())
            self._collect(turn, side, seen)

        return Job(run, around, repeatable=False)

    def _collect(self, turn: int, side: int, seen: Observation) -> None:
        session = self._session
        if self._backward:  # A backward kernel may work in the memory of its inputs.
            seen.inputs = {
                name: each for name, each in seen.inputs.items() if name in self._first.oracle.want.inputs
            }
        if session.stateful:
            session.add_state(seen)
            if side > 0:
                seen.add_own_state(self._first.oracle.want, session.counterparts)
        sides = self._seen.setdefault(turn, {})
        sides[side] = seen
        if len(sides) < self._sides:
            return
        case, want = self._case_of(turn), sides.pop(0)
        self._cases[turn] = None
        for got in self._seen.pop(turn).values() if self._checking else ():
            if self._is_usual(got, want):
                continue
            if oracle := added_oracle(self._trial, case):
                self._trial.add(case, oracle, got)
            if self._trial.failed:
                raise _Stopped

    def _is_usual(self, got: Observation, want: Observation) -> bool:
        """Whether the errors are like those that have passed. If not, the rule decides."""
        passed = {pair.name: pair for pair in self._first.judgement.pairs}
        mine, theirs = got.values, want.values
        for name in got.differences(want):
            out, ref, pair = mine.get(name), theirs.get(name), passed.get(name)
            if name in got.unpaired:
                continue
            if not (pair and is_numeric(out) and is_numeric(ref)) or out.shape != ref.shape:
                return False
            if format_of(out).kind != format_of(ref).kind or format_of(ref).exact:
                return False
            errors = np.abs(np.where(real(out) == real(ref), 0, difference(out, ref)))
            step = working_unit(format_of(ref)) * pair.size
            mean, largest = (_USUAL_ERRORS * max(each, step) for each in (pair.mean_error, pair.max_error))
            if not (errors.mean() <= mean and errors.max() <= largest):
                return False
        return not self._session.patched

    def _measure(
        self, sites: Sequence[Site], handlers: Sequence[Handler], least: int, usual: int
    ) -> list[Timing]:
        """At least `least` samples of each side; more while there is time, and by default up to `usual`."""
        timing = self._session.settings.timing
        budget_s, most = (_USUAL_BUDGET_S, usual) if timing is True else (float(timing), _MOST_SAMPLES)
        self._cases, self._seen, self._sides = [], {}, len(handlers)
        jobs = [self._job(side, sites, handler) for side, handler in enumerate(handlers)]
        with quietly():
            # With no time to warm up, each job runs once in every turn, so that their inputs stay in step.
            return measure(
                jobs,
                clock=self._session.timer.clock,
                budget_s=budget_s / 2 / len(jobs),
                warmup_s=0,
                min_samples=least,
                max_samples=most,
            )

    def times(self) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        """The run's columns, and each kernel's. Both are empty if a timed call went wrong."""
        trial = self._trial
        working = [kernel for kernel in trial.kernels if trial.tallies(kernel)]
        self._session.reset()
        try:
            whole = self._whole()
            kernels = self._each(working) if working else {}
        except _Stopped:
            return {}, {}
        parts = [(each["time_share"], each["speedup"]) for each in kernels.values() if "speedup" in each]
        if parts and not any(site.encloses for site in trial.sites):  # A block's time includes its layers'.
            whole["amdahl_speedup"] = amdahl(parts)
        return whole, kernels

    def _whole(self) -> dict[str, float]:
        reference, optimized = self._measure(self._trial.sites, [call_original, call_replacement], 7, 15)
        ratio, low, high = speedup(reference.samples_ms, optimized.samples_ms)
        return {
            "reference_ms": reference.median_ms,
            "optimized_ms": optimized.median_ms,
            "reference_spread": reference.spread,
            "optimized_spread": optimized.spread,
            "speedup": ratio,
            "speedup_low": low,
            "speedup_high": high,
        }

    def _each(self, kernels: Sequence[Substitution]) -> dict[str, dict[str, float]]:
        """From runs with only one kernel in place, and a stopwatch on every part."""
        sites, clock = [site for kernel in kernels for site in kernel.sites], self._session.timer.clock
        watches = [Stopwatch(name, clock) for name in [None, *(kernel.name for kernel in kernels)]]
        reference, *alone = self._measure(sites, watches, 3, 5)
        columns = {}
        for kernel, watch, timing in zip(kernels, watches[1:], alone, strict=True):
            columns[kernel.name] = {"measured_speedup": reference.median_ms / timing.median_ms}
            before, after = watches[0].median_ms(kernel.name), watch.median_ms(kernel.name)
            # A stopwatch sees nothing of the backward pass.
            if before and after and not self._trial.has_gradients:
                share, own = min(1.0, before / reference.median_ms), before / after
                columns[kernel.name] |= {
                    "time_share": share,
                    "speedup": own,
                    "amdahl_speedup": amdahl([(share, own)]),
                }
        return columns


def amdahl(parts: Sequence[tuple[float, float]]) -> float:
    """The whole's speed-up, from each part's share of the time and its own speed-up."""
    return 1 / (max(0.0, 1 - sum(share for share, _ in parts)) + sum(share / own for share, own in parts))
