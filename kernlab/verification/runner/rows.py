"""Errors row by row, and the rows that jump when the inputs are pushed, as at a near tie."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arrays import difference, real
from kernlab.verification.runner.perturbation import working_unit

_JUMP = 4  # A row has jumped if it moves this many times as far as the push explains.
_NARROW = 16  # Fewer values than this say little about their row.


def as_rows(values: np.ndarray) -> np.ndarray:
    """A matrix whose rows run along the last axis. A vector's elements are a row each."""
    lengths = [length for length in values.shape if length > 1]
    return values.reshape(-1, lengths[-1] if len(lengths) > 1 else 1)


def row_errors(values: np.ndarray, ref: np.ndarray) -> np.ndarray:
    """The mean finite error of each row."""
    errors = np.abs(difference(as_rows(values), as_rows(ref)))
    return np.where(np.isfinite(errors), errors, 0).mean(1)


def jumped(ref: np.ndarray, moved: np.ndarray, gentle: Sequence[np.ndarray], gain: int) -> np.ndarray:
    """Which elements moved out of all proportion to the push, with their row or alone, as at a kink."""
    if format_of(ref).exact:
        return np.asarray(moved != ref)
    moves, sizes = (np.abs(as_rows(each)) for each in (difference(moved, ref), real(ref)))
    step, far = working_unit(format_of(ref)), _JUMP * gain
    # A row's largest values move furthest in every run, and that is no jump.
    own = as_rows(reduce(np.fmax, (np.abs(difference(each, ref)) for each in gentle)))
    is_alone = moves > far * np.fmax(own, step * sizes)
    errors = np.array([row_errors(each, ref) for each in gentle])
    one_step = step * row_errors(np.zeros_like(ref), ref)
    if moves.shape[1] < _NARROW:
        return (is_alone & (moves > far * max(np.median(errors), one_step.mean() / 2))).reshape(ref.shape)
    # The most, since a number that a whole row shares is moved in only some of the runs.
    usual = np.maximum(errors.max(0), one_step / 2)
    if (live := one_step > 0).any():  # A row that is far noisier than most has tipped a tie already.
        usual[live] = np.minimum(usual, 2 * np.median(usual[live] / one_step[live]) * one_step)[live]
    limits = far * usual[:, None]
    return ((row_errors(moved, ref)[:, None] > limits) | (is_alone & (moves > limits))).reshape(ref.shape)
