"""What a right kernel may leave of terms that cancel exactly in the reference. No moved input shows that."""

from collections.abc import Iterable, Sequence

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.formats import FORMATS
from kernlab.verification.runner.arrays import mean_size, real, sample
from kernlab.verification.runner.observation import Observation
from kernlab.verification.runner.perturbation import working_unit

_TERMS = 32  # Roundings, in a sum that cancels.
_LARGEST_FACTOR = 128.0
_AS_GOOD_AS_ZERO = 2.0**-8  # Of the residue.
_HARMLESS = 2.0**-12  # Of an array's mean size: no fault that matters hides below 15 times this.
_ELSEWHERE, _GROWTH = 16, 64  # Rounding errors of an array's usual size.


def _unit(values: np.ndarray) -> float:
    """Kernels subtract in float32, whatever they store."""
    return min(format_of(values).unit, FORMATS["float32"].unit)


def _largest_size(arrays: Iterable[np.ndarray]) -> float:
    return max((mean_size(sample(each)) for each in arrays), default=0.0)


def of_gradient(ref: np.ndarray, gradients: Iterable[np.ndarray], inputs: Sequence[np.ndarray]) -> np.ndarray:
    """As of attention's `dP - sum(dO * O)` where one key has all the weight, times an input."""
    factor = float(np.clip(_largest_size(inputs), 1, _LARGEST_FACTOR))
    residue = _TERMS * _unit(ref) * min(1.0, _largest_size(gradients)) * factor
    is_zero = np.abs(real(ref)) < _AS_GOOD_AS_ZERO * residue
    return np.where(is_zero, residue, min(residue, _HARMLESS * mean_size(ref)))


def of_reduction(ref: np.ndarray, source: np.ndarray) -> float:
    """As of `logsumexp(x) - x[target]`, where the target is nearly certain."""
    sizes = np.abs(real(source))
    return min(_unit(ref) * float(sizes.max(initial=0, where=np.isfinite(sizes))), _HARMLESS * mean_size(ref))


def on_small_values(usual: Observation) -> dict[str, float]:
    """As of `2 * sigmoid(2 * x) - 1`, which keeps near 0 the error that its `usual` results have."""
    return {name: _ELSEWHERE * _unit(each) * mean_size(each) for name, each in usual.results.items()}


def on_large_values(usual: Observation) -> dict[str, float]:
    """A softmax that saturates has hardly any gradient, while the terms that cancel in it have grown."""
    gradients = {name: each for name, each in usual.gradients.items() if each is not None}
    return {
        name: _GROWTH * working_unit(format_of(each)) * mean_size(each) for name, each in gradients.items()
    }
