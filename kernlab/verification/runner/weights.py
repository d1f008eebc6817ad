"""Checking once more with random values in the weights that hold only one, as a new model's norms do."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kernlab.display.text import join
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arrays import assign, quietly
from kernlab.verification.runner.cases import oracle_in_domain
from kernlab.verification.runner.conclusion import conclude
from kernlab.verification.runner.session import Case, Session, opened
from kernlab.verification.runner.state import SavedArray, arrays_of
from kernlab.verification.runner.trial import Trial
from kernlab.verification.runner.variations import constant_weights, disturbed
from kernlab.verification.tables import FAIL, INCONCLUSIVE, Run


def failure_with_random_weights(trial: Trial) -> Run | None:
    """None if nothing more goes wrong. Replacements are built afresh, since they may copy their weights."""
    session, first = trial.session, trial.first
    weights = constant_weights(session.model.arrays)
    if not weights or first is None:
        return None
    unseen, has_derived = _unseen_by_candidate(session, weights)
    if has_derived and unseen:
        trial.notes.append(
            f"The values in {_names(unseen)} are all alike. The candidate may have them folded into arrays "
            "of its own, so it is not tested whether it applies them."
        )
        weights = [each for each in weights if each not in unseen]
    if not weights:
        return None
    case = Case(first.case.inputs, f"with random values in {_names(weights)}")
    with _disturbed(session, weights), quietly(), opened(session.subject, session.settings) as inner:
        oracle = oracle_in_domain(inner.first_oracle, case, first.oracle.not_finite)
        if oracle is None:
            return None
        again = Trial(inner, inner.kernels)
        again.run(case, oracle)
        if not again.failed:
            return None
        run = conclude(again)
    if run.row["verdict"] == FAIL and (has_derived or unseen):
        run = conclude(trial)
        run.row["verdict"] = INCONCLUSIVE
        run.row["reason"] = (
            f"the values in {_names(unseen or weights)} are all alike, and the candidate does not follow "
            "when they change; verify a model with trained or random weights"
        )
    return run


def _names(weights: list[SavedArray]) -> str:
    return join((each.path for each in weights), 2)


def _unseen_by_candidate(session: Session, weights: list[SavedArray]) -> tuple[list[SavedArray], bool]:
    """The weights that a whole candidate neither shares nor has a copy of, and if it has other ones."""
    if session.subject.candidate is None:
        return [], False
    session.counterparts.own.restore()  # Or what it packed on its first call would be out of date.
    held = {id(array): array for array in arrays_of(session.subject.candidate).values()}
    copies = {id(each.array): session.counterparts.copies(each.array) for each in session.model.arrays}
    known = {id(array) for each in copies.values() for array in each} | session.model.ids
    unseen = [each for each in weights if not any(id(array) in held for array in copies[id(each.array)])]
    has_other_values = bool(session.counterparts.differing())
    return unseen, has_other_values or any(
        key not in known and not format_of(array).exact for key, array in held.items()
    )


@contextmanager
def _disturbed(session: Session, weights: list[SavedArray]) -> Iterator[None]:
    rng = np.random.default_rng(6)
    session.reset()
    try:
        for each in weights:
            values = disturbed(each.values, rng, as_weights=True)
            for array in session.counterparts.copies(each.array):
                assign(array, values.astype(format_of(array).dtype))
        yield
    finally:
        if not session.device_failed():
            session.model.restore(thorough=True)
            session.counterparts.own.restore(thorough=True)
