"""Every problem of a sweep, here or on an executor."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from typing import Any, Protocol, TypeVar

from kernlab.core.errors import InputError
from kernlab.core.notices import notify, progress
from kernlab.display.text import count
from kernlab.sweeps.runner.benchmark import DeviceLost
from kernlab.sweeps.runner.candidates import Row
from kernlab.sweeps.runner.devices import torch_switches
from kernlab.sweeps.runner.ledger import AnySweep, Ledger

Problem = TypeVar("Problem", contravariant=True)


class Plan(Protocol[Problem]):
    """What to measure on each problem. It is sent to the workers of an executor."""

    @property
    def description(self) -> str:
        """A problem on file is reused only if this is the same."""

    def fingerprints(self) -> dict[str, str]: ...
    def problem_columns(self, problems: Sequence[Problem]) -> list[str]: ...
    def columns(self, problem: Problem) -> Row: ...
    def label(self, problem: Problem) -> str: ...

    def conditions(self, problem: Problem) -> Row:
        """The `device` and `versions` with which this process would measure a problem."""

    def announce(self, problems: int) -> None:
        """Say what is about to be measured, if a user would want to know."""

    def measure(self, problem: Problem, starting: Callable[[int], object] = ...) -> list[Row]: ...


def check_kernels(kernels: object) -> dict[str, Callable[..., Any]]:
    if not isinstance(kernels, Mapping) or not all(map(callable, kernels.values())):
        raise InputError("kernels must map names to functions")
    named = {str(name).strip(): kernel for name, kernel in kernels.items()}
    if len(named) < len(kernels) or "" in named:
        raise InputError(f"each kernel needs a name of its own, and these are {list(kernels)}")
    return named


def run(
    plan: Plan[Problem],
    problems: Sequence[Problem],
    kind: type[AnySweep],
    path: str | os.PathLike[str] | None,
    executor: Executor | None,
    notes: Sequence[str] = (),
) -> AnySweep:
    """Measure what the file at `path` lacks. An interrupt returns the problems that were finished."""
    description = ", ".join([plan.description, *torch_switches()])
    ledger = Ledger(path, kind, plan.problem_columns(problems), description, plan.fingerprints())

    def is_on_file(problem: Problem) -> bool:
        columns = plan.columns(problem)
        return ledger.may_have(columns) and ledger.reuse(
            columns, {} if executor else plan.conditions(problem)
        )

    remaining = [problem for problem in problems if not is_on_file(problem)]
    session, said = _Session(plan, ledger), list(notes)
    if remaining:
        plan.announce(len(remaining))
    try:
        with progress(None, "Sweep", unit=" problems", total=len(remaining)) as bar:
            if executor:
                session.run_on(executor, remaining, bar)
            else:
                session.run_here(remaining, bar)
    except (KeyboardInterrupt, DeviceLost) as stop:
        if ledger.is_empty:
            raise
        said.append(f"Stopped early: {str(stop) or 'interrupted'}.")
    if session.losses:
        problem, error = session.losses[0]
        if ledger.is_empty:
            raise error
        said.append(f"{plan.label(problem)} was lost to {type(error).__name__}: {error}")
    if missing := len(remaining) - session.finished:
        said.append(f"{count(missing, 'problem')} of {len(problems)} did not finish.")
        notify(" ".join(said))
    if path:
        ledger.close(plan.fingerprints())
    return ledger.sweep(said)


class _Session:
    def __init__(self, plan: Plan[Any], ledger: Ledger[Any]) -> None:
        self._plan, self._ledger = plan, ledger
        self.finished = 0
        self.losses: list[tuple[Any, BaseException]] = []

    def _keep(self, problem: object, rows: list[Row]) -> None:
        self._ledger.add(self._plan.columns(problem), rows)
        self.finished += 1

    def run_here(self, problems: Sequence[object], bar: Any) -> None:
        def show_candidate(number: int) -> None:
            bar.set_postfix_str(f"candidate {number + 1}", refresh=False)
            bar.update(0)

        for problem in problems:
            try:
                self._keep(problem, self._plan.measure(problem, show_candidate))
            except Exception as error:
                is_torchs = type(error).__name__ == "OutOfMemoryError"
                if not (isinstance(error, MemoryError) or is_torchs):
                    raise
                self.losses.append((problem, error.with_traceback(None)))  # Its frames hold the memory.
            bar.update()

    def run_on(self, executor: Any, problems: Sequence[object], bar: Any) -> None:
        if hasattr(executor, "get_executor"):  # A Dask client. A measurement is no pure function.
            executor = executor.get_executor(pure=False)
        waiting = {}
        try:
            for problem in problems:
                waiting[executor.submit(self._plan.measure, problem)] = problem
            for future in as_completed(list(waiting)):
                problem = waiting.pop(future)
                try:
                    rows = future.result()
                except (Exception, CancelledError) as error:
                    self.losses.append((problem, error))
                else:
                    self._keep(problem, rows)
                bar.update()
        finally:
            for future, problem in waiting.items():
                if not future.cancel() and future.done() and not future.exception():
                    self._keep(problem, future.result())
