"""Ways to run the reference that change nothing but its rounding errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.formats import FORMATS, Format
from kernlab.verification.runner.arrays import (
    Array,
    assign,
    is_tensor,
    on_host,
    real,
    sample,
    unversioned,
    with_values,
)
from kernlab.verification.runner.state import SavedArray

_STEP = 1.5  # Of the unit roundoff: enough to move any value to a neighbour.
_PERIOD = 65521  # Entries in a table of signs. A prime, so that all of a value's bits count.
_OFFSET = 7919  # Another prime. Each array of a call starts this much later, so that no two move alike.
_COARSEST_UNIT = 2.0**-6  # Beyond it, moved inputs give an output that has little to do with the first.
# Sums run in 32 or 64 bits, so a step in those types carries the errors of many roundings.
_ROUNDINGS_IN_32_BITS, _ROUNDINGS_IN_64_BITS = 32, 2048
_ONE_INPUT_IN, _ONE_WEIGHT_IN = 3, 12  # Weights are many, and their errors add up over the layers.


def working_unit(format: Format) -> float:
    """The relative error of one step of a kernel that works in `format`."""
    if format.unit > FORMATS["float32"].unit:
        return min(format.unit, _COARSEST_UNIT)
    return format.unit * (_ROUNDINGS_IN_64_BITS if format.part.bits > 32 else _ROUNDINGS_IN_32_BITS)


def can_perturb(values: np.ndarray, even_whole: bool = False) -> bool:
    """Masks, positions and counts are often floats, but whole ones, and carry no rounding error."""
    format = format_of(values)
    if format.exact or format.part.bits < 16 or format.dtype.names:
        return False
    some = sample(values)
    return bool(some.any() if even_whole else (some != np.rint(some)).any())


@lru_cache(maxsize=32)
def _signs(draw: int, one_in: int) -> np.ndarray:
    """-1, 0 and 1, twice over. `one_in` draws in a row give each place a sign once."""
    turns = np.random.default_rng(draw // one_in).integers(0, one_in, _PERIOD)
    signs = np.random.default_rng([1, draw]).choice(np.array([-1, 1], np.float32), _PERIOD)
    return np.tile(signs * (turns == draw % one_in), 2)


class Perturbation(NamedTuple):
    """Moves some of an array's values by `gain` rounding errors of `format`, or of its own type."""

    draw: int
    gain: int = 1
    format: Format | None = None
    splits_ties: bool = False  # Equal values move apart.

    def signs(self, values: np.ndarray, which: int, one_in: int = _ONE_INPUT_IN) -> np.ndarray:
        """-1, 0 or 1 by each value's bits. Equal rows, as of padding, move alike, as they round alike."""
        start, own = which * _OFFSET % _PERIOD, values.real if values.dtype.kind == "c" else values
        bits = np.asarray(own, order="C").view(f"u{own.itemsize}")
        if self.splits_ties:
            bits = np.arange(bits.size).reshape(bits.shape)
        return _signs(self.draw, one_in)[start : start + _PERIOD].take(bits % _PERIOD)

    def of_values(self, values: np.ndarray, which: int, one_in: int = _ONE_INPUT_IN) -> np.ndarray:
        own = format_of(values)
        step = self.gain * _STEP * max(working_unit(own), working_unit(self.format or own))
        wide = values if own.kind == "complex" else real(values)
        with np.errstate(all="ignore"):
            moved = np.asarray(wide + wide * (self.signs(values, which, one_in) * step))
            return np.where(np.abs(moved) <= own.highest, moved, wide).astype(values.dtype)

    def of_array(self, array: Array, which: int) -> Array:
        """A moved copy. Gradients flow through it to `array`."""
        moved = with_values(array, self.of_values(on_host(array), which))
        if is_tensor(array) and array.grad_fn is not None:
            tracked = array.clone()
            tracked.data.copy_(moved)
            return tracked
        return moved

    @contextmanager
    def of_weights(self, weights: Sequence[SavedArray]) -> Iterator[None]:
        """Move the matrices among `weights` for a while. This stands in for inputs that are token ids."""
        arrays = [each.array for each in weights if each.values.ndim > 1 and can_perturb(each.values)]
        before = [on_host(array).copy() for array in arrays]
        try:
            for which, (array, values) in enumerate(zip(arrays, before, strict=True)):
                assign(unversioned(array), self.of_values(values, which, _ONE_WEIGHT_IN))
            yield
        finally:
            for array, values in zip(arrays, before, strict=True):
                assign(unversioned(array), values)
