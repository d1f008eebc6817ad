"""The inputs that a check runs: the user's own, then stronger ones."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from kernlab.core.errors import InputError
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import difference, is_numeric, mean_size, quietly, same, sample
from kernlab.verification.runner.observation import Inputs, NotFinite
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.session import Autograd, Case
from kernlab.verification.runner.trial import Checked, Trial
from kernlab.verification.runner.variations import Variations

_MOVED = 0.03  # An output that moves by less than this share may have moved only by rounding.


def oracle_in_domain(make: Callable[[Case], Oracle], case: Case, usual: set[NotFinite]) -> Oracle | None:
    """None if the reference refuses `case`, or gives a NaN or an infinity that is not among the `usual`."""
    try:
        oracle = make(case)
    except InputError:
        return None
    return oracle if oracle.not_finite <= usual else None


class CasesRun(NamedTuple):
    seeds: int  # With the first.
    has_other_answer: bool  # Whether the reference's first answer would have been wrong in some case.


def run_cases(
    trial: Trial, variations: Variations | None, make: Callable[[int], Arguments], seeds: Iterable[int]
) -> CasesRun:
    """Go on from the first case until one fails. Without `variations`, only the user's inputs are run."""
    session, first = trial.session, trial.first
    assert first is not None
    other: Arguments | None = None  # Inputs on which the reference gives another answer.
    done = 1
    for seed in seeds:
        if trial.failed:
            break
        case = Case(session.inputs(partial(make, seed), seed), f"with seed {seed}", refill=done == 1)
        checked, done = trial.run(case, session.oracle(case)), done + 1
        if other is None and _has_moved(checked, first):
            other = case.inputs.arguments
    if variations:
        other = other or _refill(trial, first, variations.other_values(0), "on inputs with other values")
        other = other or _refill(trial, first, variations.shuffled(0), "on shuffled inputs")
    _repeat(trial, other)
    # Each of these leaves some inputs as they were in the call before, so an answer kept by those is wrong.
    if variations and (later := variations.other_values_but_the_first()):
        run_added(trial, later, "with other values in later inputs")
        run_added(trial, variations.other_values(0), "with other values in the first input")
    if session.stateful:
        earlier = first.case.inputs.arguments
        run_added(trial, other or earlier, "on the second of two calls", earlier=earlier)
    return CasesRun(done, other is not None)


def _refill(trial: Trial, first: Checked, arguments: Arguments | None, about: str) -> Arguments | None:
    """Run `arguments` in the arrays of the last call, and return them if they give another answer."""
    varied = run_added(trial, arguments, about, refill=True)
    return arguments if varied and _has_moved(varied, first) else None


def _repeat(trial: Trial, other: Arguments | None) -> None:
    session = trial.session
    if not (session.autograd is Autograd.DIFFERENTIATE and session.settings.edges):
        trial.repeat("when run again")
        return
    trial.repeat("when run again, with an output gradient that is not contiguous", strided_gradients=True)
    if other and not (session.stateful or trial.failed):
        with quietly():
            trial.repeat("with another call between its forward and backward pass", later=other)


def added_oracle(trial: Trial, case: Case) -> Oracle | None:
    """None if `case` lies outside the reference's domain."""
    assert trial.first is not None
    with quietly():
        return oracle_in_domain(trial.session.oracle, case, trial.first.oracle.not_finite)


def run_added(
    trial: Trial,
    arguments: Arguments | None,
    about: str,
    *,
    edge: bool = False,
    refill: bool = False,
    earlier: Arguments | None = None,
) -> Checked | None:
    """None if there is nothing to run, the reference refuses it, or the trial has failed already."""
    if arguments is None or trial.first is None or trial.failed:
        return None
    inputs = Inputs(arguments, trial.first.case.inputs.rng)
    case = Case(inputs, about, added=True, edge=edge, refill=refill, earlier=earlier)
    oracle = added_oracle(trial, case)
    with quietly():
        return trial.run(case, oracle) if oracle else None


def _has_moved(checked: Checked, first: Checked) -> bool:
    """Whether the reference's first answer would be clearly wrong here."""
    before = first.oracle.want.values
    for name, now in checked.oracle.want.values.items():
        then = before.get(name)
        if not (is_numeric(now) and is_numeric(then)) or same(now, then):
            continue
        if now.shape != then.shape or format_of(now).exact:
            return True
        bits, now, then = format_of(now).part.bits, sample(now), sample(then)
        threshold = _MOVED if bits < 32 else _MOVED**2
        if mean_size(difference(now, then)) > threshold * mean_size(then):
            return True
    return False
