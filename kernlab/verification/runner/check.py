"""The steps of one run: check the cases, time both sides, and conclude."""

from collections.abc import Callable, Sequence
from functools import partial

from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import quietly
from kernlab.verification.runner.cases import run_cases
from kernlab.verification.runner.conclusion import conclude
from kernlab.verification.runner.edges import Edges
from kernlab.verification.runner.session import Case, Session
from kernlab.verification.runner.settings import SEED_LIMIT
from kernlab.verification.runner.speed import Benchmark
from kernlab.verification.runner.trial import Trial
from kernlab.verification.runner.variations import Variations
from kernlab.verification.runner.weights import failure_with_random_weights
from kernlab.verification.tables import INCONCLUSIVE, PASS, Run

_DRAWS = 4  # Of new inputs, to tell a dependence among them from a fault that comes and goes.


def check(
    session: Session, make: Callable[[int], Arguments], seeds: Sequence[int], in_grid: bool = False
) -> Run:
    """`make` gives the arguments for a seed. A grid has a case of its own for very large values."""
    case = Case(session.inputs(partial(make, seeds[0]), seeds[0]))
    trial = Trial(session, session.kernels)
    first = trial.run(case, session.first_oracle(case))
    session.usual_not_finite |= first.oracle.not_finite
    variations = None
    if not session.dependent_input:
        keeps_rows = not session.settings.edges
        variations = Variations(case.inputs.arguments, session.subject.reference, keeps_rows)
    cases = run_cases(trial, variations, make, seeds[1:])
    if variations and session.settings.edges:
        Edges(trial, first, variations).run(overflow=not in_grid)
    if not trial.failed and (failure := failure_with_random_weights(trial)):
        failure.row["seeds"] = cases.seeds
        return failure
    times: dict[str, float] = {}
    kernel_times: dict[str, dict[str, float]] = {}
    draw = partial(_drawn, session, make, seeds)
    if session.settings.timing and not trial.raised:
        ways_to_vary = [variations.other_values, variations.shuffled] if variations else [draw]
        times, kernel_times = Benchmark(trial, first, ways_to_vary).times()
        # A kernel that tunes itself or captures a graph runs other code once it is warm.
        if not trial.failed:
            trial.repeat("after many calls", thorough=True)
    if variations and trial.failure and trial.failure.case.added and not session.device_failed():
        draws = {_unused_seed(seeds, at): each for at in range(_DRAWS) if (each := draw(at))}
        session.dependent_input = Edges(trial, first, variations).dependent_input(list(draws.values()))
        if session.dependent_input:
            return check(session, make, [*seeds, *draws], in_grid)
    with quietly():  # It may run the case that failed again.
        run = conclude(trial)
    if session.dependent_input and run.row["verdict"] == PASS:
        _tell_of_dependence(run, session.dependent_input, cases.has_other_answer)
    run.row |= {"seeds": cases.seeds, **times}
    for row in run.kernels:
        row |= kernel_times.get(row["kernel"], {})
    return run


def _unused_seed(seeds: Sequence[int], draw: int) -> int:
    return (max(seeds) + 1 + draw) % SEED_LIMIT


def _drawn(
    session: Session, make: Callable[[int], Arguments], seeds: Sequence[int], draw: int
) -> Arguments | None:
    """The user's inputs for a seed that is none of `seeds`. None if they have none, as a list would not."""
    seed = _unused_seed(seeds, draw)
    try:
        return session.inputs(partial(make, seed), seed).arguments
    except Exception:
        return None


def _tell_of_dependence(run: Run, name: str, has_other_answer: bool) -> None:
    finding = f"the kernel counts on {name} to fit the other inputs"
    if has_other_answer:
        run.note(f"Only your own inputs were run, with no other values, since {finding}.")
    else:
        run.row["verdict"] = INCONCLUSIVE
        run.row["reason"] = (
            f"your inputs pass, but no others can be made from them, since {finding}; "
            "give `inputs` as a function that draws new ones"
        )
