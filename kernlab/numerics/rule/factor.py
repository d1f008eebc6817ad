"""Telling a wrong factor from measured noise, which scatters however large it is."""

from collections.abc import Iterable

import numpy as np

from kernlab.numerics.rule.limits import Rule

_LEAST_VALUES = 12  # Fewer can be off alike by chance, and equal ones always are.
_PLAIN, _FAINT = 6.0, 2.0  # A factor over its scatter: in a faulty output, and in a baseline that excuses it.
_LEAST_FACTOR, _LEAST_ULPS = 2.0**-10, 1.5  # A sum or a few constants that all elements share can leave less.
_LARGEST_FACTOR = 0.5  # Noise that excuses more has drowned the reference, where 0 may be right.


@np.errstate(all="ignore")
def unexplained_factor(
    out: np.ndarray, ref: np.ndarray, baselines: Iterable[np.ndarray], rule: Rule
) -> float:
    """A factor on `ref` that is all of the error and that no baseline shows, over its limit; or else 0."""
    _, distinct = np.unique(ref, return_index=True)
    counted = distinct[np.isfinite(ref[distinct]) & (ref[distinct] != 0)]
    if len(counted) < _LEAST_VALUES:
        return 0.0

    def factor_of(values: np.ndarray, times_its_scatter: float) -> float:
        errors = (values[counted] / ref[counted]).real - 1
        common = float(np.median(errors))
        return abs(common) if abs(common) > times_its_scatter * np.median(np.abs(errors - common)) else 0.0

    factor, limit = factor_of(out, _PLAIN), max(_LEAST_FACTOR, _LEAST_ULPS * rule.ulp)
    if limit < factor < _LARGEST_FACTOR and not any(factor_of(each, _FAINT) for each in baselines):
        return factor / limit
    return 0.0
