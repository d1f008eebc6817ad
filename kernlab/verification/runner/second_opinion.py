"""A second opinion on a large error, from what rounding really does to the reference."""

from functools import partial

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.result import compare
from kernlab.numerics.rule.limits import FEW
from kernlab.numerics.rule.tiles import LINE
from kernlab.verification.runner.arrays import difference, mean_size, real
from kernlab.verification.runner.oracle import CANCELLED, Oracle
from kernlab.verification.runner.pairs import Pair
from kernlab.verification.runner.rows import as_rows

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
    errors, share = np.abs(difference(pair.out, pair.ref)), partial(_worst_share, ref=pair.ref)
    if share(errors) <= _LARGE_ERROR:
        return False
    # What a baseline repeats, as at a kink or a near tie, is explained. Among few values it is luck.
    for baseline in oracle.baselines.get(pair.name, []) if pair.ref.size > FEW else ():
        errors = np.fmin(errors, np.abs(difference(pair.out, baseline)))
    error = share(errors)
    exact = oracle.in_float64.get(pair.name) if error > _LARGE_ERROR else None
    if exact is None or error <= _ROUGHER * share(difference(pair.ref, exact)):
        return False
    rough = oracle.with_every_step_in(pair.format).get(pair.name)
    if rough is None or (np.isfinite(real(exact)) & ~np.isfinite(real(rough))).any():
        return False
    return error > _ROUGHER * share(difference(rough, exact)) and not oracle.has_near_ties(pair.name)


def _worst_share(errors: np.ndarray, ref: np.ndarray) -> float:
    """The largest RMS error of a row, over that row's size or the usual one. Short rows count as one."""

    def squares(values: np.ndarray) -> np.ndarray:
        rows = as_rows(np.nan_to_num(values, posinf=0, neginf=0))
        rows = rows if rows.shape[1] >= LINE else rows.reshape(1, -1)
        return np.square(rows, dtype=np.float64).sum(1)

    sizes = squares(real(ref))
    return float(np.sqrt((squares(errors) / np.maximum(sizes, sizes.mean())).max())) if sizes.any() else 0.0
