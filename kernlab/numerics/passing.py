"""The smallest fixed tolerance that an output passes."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import namespace_of
from kernlab.numerics.histograms import SLACK, Corners, bin_corners
from kernlab.numerics.outcomes import Outcome
from kernlab.numerics.rule.elements import difference
from kernlab.numerics.rule.limits import rule_for
from kernlab.numerics.rule.tiles import tiling_of
from kernlab.numerics.tolerances import Thresholds

_ROUND_UP = Context(prec=3, rounding=ROUND_CEILING)


class Demands(NamedTuple):
    """What a fixed tolerance must allow: each of `corners.errors`, at a reference of that size."""

    corners: Corners
    exact: bool  # Or else they are bounds from a histogram, which may ask for more than is needed.
    has_nans: bool  # They match the reference's, which takes `equal_nan=True`.

    def smallest_atol(self, rtol: float) -> Thresholds | None:
        errors, sizes = self.corners
        with np.errstate(over="ignore", invalid="ignore"):
            needed = errors * (1 + SLACK) - rtol * sizes if rtol else errors
            atol = min(needed.max(initial=0.0), errors.max(initial=0.0))
        return Thresholds(rtol, _rounded_up(atol)) if math.isfinite(atol) else None

    def smallest_rtol(self, atol: float) -> Thresholds | None:
        errors, sizes = (each[self.corners.errors > atol] for each in self.corners)
        with np.errstate(over="ignore", divide="ignore"):
            rtol = ((errors * (1 + SLACK) - atol) / sizes).max(initial=0.0)
        return Thresholds(_rounded_up(rtol), atol) if math.isfinite(rtol) else None

    def as_code(self, tolerance: Thresholds) -> str:
        """Both terms are given, as a `rule` would fill in its own for a missing one."""
        nans = ", equal_nan=True" if self.has_nans else ""
        rtol, atol = map(as_literal, tolerance)
        return f"kl.compare(out, ref, rtol={rtol}, atol={atol}{nans})"


def as_literal(number: float) -> str:
    """The shortest text that Python reads as exactly this number."""
    if number == 0 or 0.01 <= number < 1e4:
        return np.format_float_positional(number, trim="-")
    return np.format_float_scientific(number, trim="-", exp_digits=1).replace("+", "")


def demands_of(outcomes: Sequence[Outcome]) -> Demands:
    """One tolerance holds for all the arrays of a nested output."""
    errors, sizes = np.concatenate([_corners(each) for each in outcomes], axis=1)
    exact = all(each.copies or not each.found.max_abs_error for each in outcomes)
    return Demands(_frontier(errors, sizes), exact, any(each.found.nan_count for each in outcomes))


def _corners(outcome: Outcome) -> Corners:
    found, pair = outcome.found, outcome.copies
    if found.max_abs_error in (0, math.inf):
        return Corners(np.array([found.max_abs_error]), np.zeros(1))
    if pair is None:
        return Corners(*(each.ravel() for each in bin_corners(found)))
    rule = rule_for(found.tolerance, pair.hints, tiling_of(found.shape), pair.equal_nan)
    with np.errstate(all="ignore"):
        _, ref, errors = difference(namespace_of(pair.out), pair.out.ravel(), pair.ref.ravel(), rule)
    erring = errors != 0
    # The scan's own largest error may be this one's rounded to float32.
    errors = np.abs(errors[erring])
    errors[errors.argmax()] = max(errors.max(), found.max_abs_error)
    return Corners(errors, np.nan_to_num(np.abs(ref[erring]), posinf=0.0))


def _frontier(errors: np.ndarray, sizes: np.ndarray) -> Corners:
    """Only an error that is larger than all at smaller references can decide a tolerance."""
    order = np.argsort(sizes)
    errors, sizes = errors[order], sizes[order]
    decides = errors == np.maximum.accumulate(errors)
    return Corners(errors[decides], sizes[decides])


def _rounded_up(number: float) -> float:
    """To three digits, unless that would overflow."""
    rounded = float(_ROUND_UP.create_decimal(repr(float(number))))
    return rounded if math.isfinite(rounded) else float(number)
