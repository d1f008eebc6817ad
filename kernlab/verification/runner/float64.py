"""A second opinion on a large error, from the reference's run in float64."""

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.result import compare
from kernlab.numerics.rule.limits import FEW
from kernlab.verification.runner.arrays import difference, mean_size, real
from kernlab.verification.runner.oracle import CANCELLED, Oracle
from kernlab.verification.runner.pairs import Pair

_LARGE_ERROR = 0.02  # Five roundings of bfloat16. Many a real fault is only a few percent.
_ROUGHER = 4  # Times the error of the reference with every step rounded: what another order may leave.


def is_exact(pair: Pair, oracle: Oracle) -> bool:
    """Whether the optimised side gives what the reference would, if it did not round."""
    exact = oracle.in_float64.get(pair.name) if pair.format and pair.format.bits < 64 else None
    if exact is None or format_of(pair.out).unit > pair.unit:
        return False
    # Where next to nothing is left, the rounding error was the point, as in a compensated sum.
    return mean_size(exact) > CANCELLED * pair.size and compare(pair.out, exact, equal_nan=True).passed


def is_beyond_rounding(pair: Pair, oracle: Oracle) -> bool:
    """Whether an error that the baselines excuse is large, and no real rounding comes near it.

    Moved inputs show what a kernel may lose at worst. Where large inputs cancel, a fault can hide below that.
    """
    if not (pair.noise_share and pair.format):
        return False
    errors, large = np.abs(difference(pair.out, pair.ref)), _LARGE_ERROR * _norm(real(pair.ref))
    if pair.ref.size > FEW and _norm(errors) > large:
        # What a baseline repeats, as at a kink or a near tie, is explained. Among few values it is luck.
        for baseline in oracle.baselines.get(pair.name, []):
            errors = np.fmin(errors, np.abs(difference(pair.out, baseline)))
    error = _norm(errors)
    if not error > large > 0:
        return False
    exact = oracle.in_float64.get(pair.name)
    if exact is None or error <= _ROUGHER * _norm(difference(pair.ref, exact)):
        return False
    rough = oracle.with_every_step_in(pair.format).get(pair.name)
    if rough is None or (np.isfinite(real(exact)) & ~np.isfinite(real(rough))).any():
        return False
    return error > _ROUGHER * _norm(difference(rough, exact)) and not oracle.add_near_ties(
        [pair.name], runs=8
    )


def _norm(values: np.ndarray) -> float:
    return float(np.linalg.norm(values[np.isfinite(values)].astype(np.float64)))
