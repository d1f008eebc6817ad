"""Inputs of another magnitude than the user's, and what a kernel has to get right on them."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import on_host, real, same, with_values
from kernlab.verification.runner.observation import Observation
from kernlab.verification.runner.variations import Scalable, Variations

# Mean sizes, the most extreme first. At the first of the large ones, `exp` overflows.
SMALL_SIZES, _LARGE_SIZES, _LARGE_SIZES_IN_FLOAT64 = (2.0**-12, 2.0**-6), (2.0**7, 2.0**4), (2.0**10, 2.0**4)
_FULL_SIZE = 4.0  # Up to about this size, activations and softmaxes show more and more of their curve.
# An elementwise kernel may count on values below this, up to which even `exp(2 * x)` fits in float32. Scores
# and logits have no such bound, since only their differences matter.
_LARGEST_ACTIVATION = 40.0
_MOST_INPUTS = 5  # Later ones are weights, or an optimizer's tensors.
_HEADROOM = 5 / 8  # A result may be larger than any input, as a difference of logits is.

ReferenceOn: TypeAlias = Callable[[Arguments], Observation | None]  # None if it refuses them.


def large_sizes(scalable: Scalable) -> tuple[float, ...]:
    return _LARGE_SIZES_IN_FLOAT64 if scalable.format.bits == 64 else _LARGE_SIZES


class Magnified(NamedTuple):
    """Arguments with larger values. If there is a `ceiling`, they are only a test for overflow."""

    arguments: Arguments
    about: str
    ceiling: float | None = None

    def counts(self, got: Observation, want: Observation) -> bool:
        """Whether the optimised side is to be judged on these values."""
        if self.ceiling is None:
            return not want.not_finite()
        results = want.results
        overflows = any(each.name in results for each in got.not_finite())
        return overflows and all(
            np.abs(real(each)).max(initial=0) <= self.ceiling for each in results.values()
        )


def magnifications(variations: Variations, reference: ReferenceOn, overflow: bool) -> Iterator[Magnified]:
    """The first input at full size, where a wrong constant or a missing clamp shows; then very large."""
    first = next(variations.scalables(), None)
    if first is None or first.format.bits < 16:
        return
    # Values of one sign may be shares or probabilities, which a kernel may count on to stay below 1.
    is_small = first.mean_size < _FULL_SIZE / 4 and first.largest < _LARGEST_ACTIVATION / 2
    if (
        is_small
        and first.has_both_signs
        and (full := variations.scaled(first, _FULL_SIZE, _LARGEST_ACTIVATION))
    ):
        yield Magnified(full, f"larger values in {first.name}")
    if overflow:
        yield from _very_large(variations, first, reference)


def later_overflows(variations: Variations, reference: ReferenceOn) -> Iterator[Magnified]:
    """Each later input that may hold scores or gates, very large. Decays, scales and tables have bounds."""
    for each in islice(variations.scalables(), 1, _MOST_INPUTS):
        is_unbounded = each.has_both_signs or each.mean_size > _FULL_SIZE / 2
        if each.is_random and is_unbounded and each.format.bits >= 16:
            yield from _very_large(variations, each, reference)


def _very_large(variations: Variations, scalable: Scalable, reference: ReferenceOn) -> Iterator[Magnified]:
    """Here a kernel may lose precision, but it must give no NaN or infinity of its own.

    The squares of inputs and results have to fit their type, since float16's short range is no one's fault.
    """
    ceiling = math.sqrt(scalable.format.highest)
    is_elementwise = _is_elementwise(variations.arguments, scalable.name, reference)
    most = _LARGEST_ACTIVATION if is_elementwise else _HEADROOM * ceiling
    if arguments := variations.scaled(scalable, large_sizes(scalable)[0], most):
        yield Magnified(arguments, f"very large values in {scalable.name}", ceiling)


def _is_elementwise(arguments: Arguments, name: str, reference: ReferenceOn) -> bool:
    """Whether halving some elements of an input leaves the other elements of each result as they were."""
    array = arguments.arrays()[name]
    values = real(on_host(array))
    kept = np.random.default_rng(7).integers(2, size=values.shape, dtype=bool)
    after = reference(arguments.copy({name: with_values(array, np.where(kept, values, values / 2))}))
    if after is None or any(each.shape != values.shape for each in after.results.values()):
        return False
    before = reference(arguments)
    return before is not None and all(
        same(each[kept], before.results.get(result, values)[kept]) for result, each in after.results.items()
    )
