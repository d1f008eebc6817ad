"""The steps of one run: check the cases, time both sides, and conclude."""

from collections.abc import Callable, Sequence
from functools import partial

from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import quietly
from kernlab.verification.runner.cases import run_cases
from kernlab.verification.runner.conclusion import conclude
from kernlab.verification.runner.edges import Edges
from kernlab.verification.runner.session import Case
from kernlab.verification.runner.speed import Benchmark
from kernlab.verification.runner.trial import Trial
from kernlab.verification.runner.variations import Variations
from kernlab.verification.runner.weights import failure_with_random_weights
from kernlab.verification.tables import Run


def check(trial: Trial, make: Callable[[int], Arguments], seeds: Sequence[int], in_grid: bool = False) -> Run:
    """`make` gives the arguments for a seed. A grid has a case of its own for very large values."""
    session = trial.session
    case = Case(session.inputs(partial(make, seeds[0]), seeds[0]))
    first = trial.run(case, session.first_oracle(case))
    variations = Variations(case.inputs.arguments, session.subject.reference)
    seeds_run = 1 + run_cases(trial, variations, make, seeds[1:])
    if session.settings.edges and not trial.failed:
        Edges(trial, first, variations).run(overflow=not in_grid)
    if not trial.failed and (failure := failure_with_random_weights(trial)):
        failure.row["seeds"] = seeds_run
        return failure
    times: dict[str, float] = {}
    kernel_times: dict[str, dict[str, float]] = {}
    if session.settings.timing and not trial.raised:
        times, kernel_times = Benchmark(trial, first, variations).times()
        # A kernel that tunes itself or captures a graph runs other code once it is warm.
        if not trial.failed:
            trial.repeat("after many calls", thorough=True)
    with quietly():  # It may run the case that failed again.
        run = conclude(trial)
    run.row |= {"seeds": seeds_run, **times}
    for row in run.kernels:
        row |= kernel_times.get(row["kernel"], {})
    return run
