"""Making inputs stronger than the user's own, without breaking what a kernel may rightly count on."""

import enum
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.formats import Format
from kernlab.numerics.rule.scale import FILLER
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import (
    Array,
    is_dense,
    is_parameter,
    mean_size,
    on_host,
    real,
    same,
    sample,
    strided,
    with_values,
)
from kernlab.verification.runner.state import SavedArray

_SHRINK = (0.8, 0.9)  # Values shrink by such a factor, so that their sums change too.
_FEW = 8  # Fewer values than this are sorted, or alike, by chance.
_NORMALISED = 0.02  # Rows whose sums or norms are this near to 1, in any type.
_CORRELATED = 0.5  # Neighbours in a table of sines or in a picture; chance gives less from 64 values on.
_PADDED = 4  # One in this many places of a mask that hid nothing becomes padding.


class _Kind(enum.Enum):
    RANDOM = enum.auto()  # Any other values in the same range would do as well.
    WHOLE = enum.auto()  # Indices, labels or counts, in no order.
    NORMALISED = enum.auto()  # Each row is a distribution, its logarithm or a unit vector.
    SORTED = enum.auto()
    SYMMETRIC = enum.auto()
    PATTERNED = enum.auto()  # Such as a triangle, or a table of sines.
    CONSTANT = enum.auto()
    FIXED = enum.auto()  # A mask, a scalar, or offsets.


class _Input(NamedTuple):
    array: Array
    values: np.ndarray
    kind: _Kind


class Change(NamedTuple):
    names: list[str]  # Of the inputs that are changed.
    arguments: Arguments | None


class Padded(NamedTuple):
    name: str
    arguments: Arguments | None
    length: int  # Of the axis that has padded places.


class Scalable(NamedTuple):
    """An input whose magnitude can be changed. Its sizes leave out the fillers of masked places."""

    name: str
    format: Format
    mean_size: float
    largest: float
    has_both_signs: bool
    is_random: bool


class Variations:
    """Other inputs like `arguments`. Each method returns None if there is nothing of its kind to change.

    With `keeps_rows`, other values are the same rows in another order, and are not shrunk as well.
    """

    def __init__(
        self, arguments: Arguments, reference: Callable[..., object], keeps_rows: bool = False
    ) -> None:
        self.arguments, self._keeps_rows = arguments, keeps_rows
        self.masks = arguments.named_like(["mask"], reference)
        self._inputs: dict[str, _Input] = {}
        for name, array in arguments.arrays().items():
            if is_dense(array) and 0 not in array.shape and not format_of(array).dtype.names:
                values = on_host(array)
                if values.shape == tuple(array.shape):  # Not so for two numbers packed into a byte.
                    self._inputs[name] = _Input(
                        array, values, _Kind.FIXED if name in self.masks else _kind_of(values)
                    )

    def _changed(self, values: Mapping[str, np.ndarray]) -> Arguments | None:
        arrays = {name: with_values(self._inputs[name].array, each) for name, each in values.items()}
        return self.arguments.copy(arrays) if arrays else None

    def _of_kind(self, *kinds: _Kind) -> dict[str, np.ndarray]:
        return {name: each.values for name, each in self._inputs.items() if each.kind in kinds}

    def other_values(self, draw: int) -> Arguments | None:
        """In the same range, and with the same structure. No two draws are alike."""
        return self._changed(self._other_values(draw))

    def other_values_but_the_first(self) -> Arguments | None:
        changed = self._other_values(0)
        changed.pop(next((name for name in self._inputs if name in changed), ""), None)
        return self._changed(changed)

    def _other_values(self, draw: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([2, draw])
        changed = {}
        for name, values in self._of_kind(_Kind.RANDOM).items():
            if values.ndim > 1 and len(values) >= _FEW:  # A row may be a whole, as a box's corners are.
                moved = _rows_shuffled(values, rng)
                changed[name] = moved if self._keeps_rows else _shrunk(moved, rng)
            else:
                changed[name] = _shrunk(_rolled(values, rng), rng)
        for name, values in self._of_kind(_Kind.WHOLE, _Kind.NORMALISED).items():
            changed[name] = _rows_shuffled(values, rng)
        for name, values in self._of_kind(_Kind.SORTED, _Kind.SYMMETRIC, _Kind.PATTERNED).items():
            if not _is_whole(values):
                changed[name] = _shrunk(values, rng)
        for name, values in self._of_kind(_Kind.FIXED).items():
            if _is_random_mask(values):
                changed[name] = _rows_shuffled(values, rng)
        return changed

    def shuffled(self, draw: int) -> Arguments | None:
        """The last resort, where `other_values` has left the reference's output as it was."""
        rng, changed = np.random.default_rng([3, draw]), {}
        for name, each in self._inputs.items():
            if each.kind is _Kind.SYMMETRIC:
                changed[name] = np.roll(each.values, rng.integers(1, each.values.shape[-1]), (-2, -1))
            elif each.kind not in (_Kind.FIXED, _Kind.CONSTANT):
                changed[name] = rng.permutation(each.values.ravel()).reshape(each.values.shape)
        return self._changed(changed)

    def both_signs(self) -> Iterator[Change]:
        """With the signs mixed in all floats that have only one; then in each alone.

        A later input of only negative values is no accident. Then the signs of all later ones have a meaning.
        """
        rng, first = np.random.default_rng(4), next(iter(self._inputs), "")
        changed: dict[str, np.ndarray] = {}
        for name, values in self._of_kind(_Kind.RANDOM, _Kind.PATTERNED, _Kind.SORTED).items():
            if format_of(values).kind != "float" or format_of(values).lowest >= 0:
                continue
            wide = real(values)
            if name != first and wide.max() < 0 and wide.size > 1:
                changed = {first: changed[first]} if first in changed else {}
                break
            if np.isfinite(wide).all() and (wide.min() >= 0 or wide.max() <= 0):
                if self._inputs[name].kind is _Kind.SORTED:
                    changed[name] = wide - np.median(wide)
                else:
                    changed[name] = wide * rng.permutation(np.resize([-1, 1], wide.size)).reshape(wide.shape)
        return self._together_then_apart(changed)

    def _together_then_apart(self, changed: Mapping[str, np.ndarray]) -> Iterator[Change]:
        if changed:
            yield Change(list(changed), self._changed(changed))
        for name in changed if len(changed) > 1 else ():
            yield Change([name], self._changed({name: changed[name]}))

    def one_sign(self, outputs: Sequence[np.ndarray]) -> Iterator[tuple[str, Arguments | None]]:
        """If the reference picks among a float input's values, as a maximum does: that input in each sign.

        Random values hardly ever give a line of one sign, where a maximum that starts from 0 is wrong.
        """
        for name, values in self._of_kind(_Kind.RANDOM).items():
            if format_of(values).lowest < 0 and any(_is_picked_from(values, each) for each in outputs):
                sizes = np.abs(real(values))
                yield f"negative values in {name}", self._changed({name: -sizes})
                yield f"positive values in {name}", self._changed({name: sizes})
                return

    @cached_property
    def _constants(self) -> dict[str, np.ndarray]:
        """The floats that hold only one value. A later matrix of ones is left out, as it may be a mask."""
        first = next(iter(self._inputs), None)
        return {
            name: values
            for name, values in self._of_kind(_Kind.CONSTANT).items()
            if name == first or values.ndim == 1 or not real(values).any()
        }

    def without_constants(self) -> Iterator[Change]:
        """With random values in all constant floats, such as a new norm's weights; then in each alone."""
        rng = np.random.default_rng(5)
        return self._together_then_apart(
            {name: disturbed(each, rng) for name, each in self._constants.items()}
        )

    def with_padding(self) -> Iterator[Padded]:
        """Each input that holds one value, and may be a mask that hides nothing or lengths that are equal."""
        for name, (_, values, kind) in self._inputs.items():
            first, is_float = values.flat[0], not format_of(values).exact
            may_be_mask = name in self.masks or (kind is _Kind.CONSTANT and name not in self._constants)
            if values.size == 1 or (is_float and not may_be_mask) or (values != first).any():
                continue
            if first in (0, 1) and values.shape[-1] >= _PADDED:
                yield Padded(name, self._changed({name: _padded(values)}), values.shape[-1])
            elif not is_float and values.ndim == 1 and first > 1:
                lengths, cut = values.copy(), max(1, int(first) // _PADDED)
                lengths[-1] -= cut
                if any(int(values.sum()) in each.values.shape for each in self._inputs.values()):
                    lengths[0] += cut  # They divide an axis, which stays as long as it is.
                yield Padded(name, self._changed({name: lengths}), int(first))

    def each_alone(self) -> Iterator[tuple[str, Arguments]]:
        """With each input that is not constant moved along by one place, and shrunk if it is not whole."""
        for name, (array, values, _) in self._inputs.items():
            moved = np.roll(values, 1)
            if not same(moved, values):
                moved = moved if _is_whole(values) else moved * _SHRINK[0]
                yield name, self.arguments.copy({name: with_values(array, moved)})

    def scalables(self) -> Iterator[Scalable]:
        """The float inputs that hold measurements, and no mask, counts or distribution."""
        for name, (_, values, kind) in self._inputs.items():
            if format_of(values).kind != "float" or values.size == 1 or name in self.masks:
                continue
            live = real(values)[_is_live(values)]
            if kind not in (_Kind.CONSTANT, _Kind.NORMALISED) and not _is_whole(live):
                largest, has_both_signs = float(np.abs(live).max()), bool(live.min() < 0 < live.max())
                is_random = kind is _Kind.RANDOM
                yield Scalable(name, format_of(values), mean_size(live), largest, has_both_signs, is_random)

    def scaled(self, scalable: Scalable, size: float, most: float = math.inf) -> Arguments | None:
        """With that input at about this mean size, but with no value above `most`."""
        factor = 2.0 ** round(math.log2(size / scalable.mean_size))  # Powers of two are exact.
        factor = min(factor, most / scalable.largest)
        if factor * scalable.largest > scalable.format.highest:
            return None
        values = self._inputs[scalable.name].values
        return self._changed({scalable.name: real(values) * np.where(_is_live(values), factor, 1)})

    def strided(self) -> Arguments | None:
        arrays = {name: strided(each.array) for name, each in self._inputs.items() if each.values.size > 1}
        return self.arguments.copy(arrays) if arrays else None


def _padded(mask: np.ndarray) -> np.ndarray:
    """With the other value at the ends of its rows. The first of a batch stays whole, as the longest does."""
    padded, first = mask.copy(), mask.flat[0]
    is_additive = first == 0 and not format_of(mask).exact
    rows = padded[1:] if mask.ndim > 1 and len(mask) > 1 else padded
    rows[..., -(mask.shape[-1] // _PADDED) :] = -math.inf if is_additive else not first
    return padded


def _is_live(values: np.ndarray) -> np.ndarray:
    """False for NaN, and for what fills masked places."""
    wide = real(values)
    return np.isfinite(wide) & (wide > -FILLER)


def _is_picked_from(values: np.ndarray, output: np.ndarray) -> bool:
    """Whether `output` may be some of `values`, or their places."""
    if not 0 < output.size < values.size:
        return False
    return format_of(output).exact or bool(np.isin(sample(output)[:_FEW], real(values)).all())


def _is_random_mask(values: np.ndarray) -> bool:
    """Whether neighbours differ as often as chance has it, unlike in a padding, causal or block mask."""
    if values.size < _FEW**2 or (values.ndim > 1 and np.array_equal(values, values.swapaxes(-1, -2))):
        return False
    is_set = values != values.flat[0]
    by_chance = 2 * is_set.mean() * (1 - is_set.mean())
    axes = np.flatnonzero(np.array(values.shape) > 1)
    return all(0.75 * by_chance < np.diff(is_set, axis=axis).mean() < 1.25 * by_chance for axis in axes)


def _is_whole(values: np.ndarray) -> bool:
    return format_of(values).exact or bool((real(values) == np.rint(real(values))).all())


def _is_constant(values: np.ndarray) -> bool:
    if format_of(values).kind != "float" or values.size == 0:
        return False
    first = real(values.flat[:1])
    return bool(
        np.isfinite(first).all() and real(values.flat[-1:]) == first and (real(values) == first).all()
    )


@np.errstate(all="ignore")  # An output buffer may hold anything.
def _kind_of(values: np.ndarray) -> _Kind:
    format = format_of(values)
    if values.size == 1:
        return _Kind.FIXED if values.ndim == 0 or format.exact or _is_whole(values) else _Kind.PATTERNED
    if _is_constant(values):
        return _Kind.CONSTANT
    if format.kind == "complex":
        return _Kind.PATTERNED
    wide = real(values)
    if format.kind == "bool" or not np.isfinite(wide).all():
        return _Kind.FIXED
    whole = _is_whole(values)
    steps = np.diff(wide.reshape(-1, wide.shape[-1]) if wide.shape[-1] > 1 else wide.ravel())
    is_sorted = bool((steps >= 0).all() or (steps <= 0).all())
    if whole and ((wide == wide.min()) | (wide == wide.max())).all():
        return _Kind.FIXED  # Of two values, as a mask is.
    if whole:
        return _Kind.SORTED if is_sorted else _Kind.WHOLE
    if wide.shape[-1] > 1 and any(
        (np.abs(terms(wide).sum(-1) - 1) < _NORMALISED).all() for terms in (np.asarray, np.square, np.exp)
    ):
        return _Kind.NORMALISED
    if is_sorted and wide.size >= _FEW:
        return _Kind.SORTED
    if wide.ndim > 1 and wide.shape[-1] == wide.shape[-2] > 1 and np.allclose(wide, wide.swapaxes(-1, -2)):
        return _Kind.SYMMETRIC
    return _Kind.PATTERNED if _has_pattern(wide) else _Kind.RANDOM


def _has_pattern(values: np.ndarray) -> bool:
    """Whether many values are zero, or resemble their neighbours along some axis, or halves are equal."""
    if np.count_nonzero(values) < 0.9 * values.size:
        return True
    centred = (values - values.mean()) / (np.abs(values).max() or 1)
    for axis in np.flatnonzero(np.array(values.shape) > 1) if values.size >= _FEW**2 else ():
        lines = np.moveaxis(centred, axis, 0)
        for lag in {1, len(lines) // 2}:
            if (lines[lag:] * lines[:-lag]).mean() > _CORRELATED * np.square(lines).mean():
                return True
    return False


def _rolled(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.roll(values, rng.integers(1, values.size))


def _rows_shuffled(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    axis = int(np.argmax(np.array(values.shape) > 1))
    return np.take(values, _derangement(values.shape[axis], rng), axis)


def _derangement(length: int, rng: np.random.Generator) -> np.ndarray:
    """An order in which nothing keeps its place."""
    cycle, order = rng.permutation(length), np.empty(length, np.intp)
    order[cycle] = np.roll(cycle, 1)
    return order


def _shrunk(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Towards the value in their range that is nearest to 0."""
    factor = rng.uniform(*_SHRINK)
    if format_of(values).kind == "complex" or values.size == 1:
        return values * factor
    wide = real(values)
    anchor = np.clip(0, wide.min(), wide.max())
    return anchor + (wide - anchor) * wide.dtype.type(factor)


def constant_weights(arrays: list[SavedArray]) -> list[SavedArray]:
    """Those that hold one value throughout, so that a kernel could ignore them, or their order, unseen."""
    found = []
    for saved in arrays:
        values, learnt = saved.values, is_parameter(saved.array)
        is_weight = learnt or (values.ndim == 1 and values.size > 1 and "mask" not in saved.path.lower())
        if is_weight and _is_constant(values) and (values.size > 1 or float(real(values).sum()) in (0, 1)):
            found.append(saved)
    return found


def disturbed(values: np.ndarray, rng: np.random.Generator, as_weights: bool = False) -> np.ndarray:
    """Random values in place of a constant. They keep its sign, since it may be a variance."""
    constant = float(real(values.flat[:1])[0])
    if constant:
        made = constant * rng.uniform(0.5, 1.5, values.shape)
    elif as_weights and values.ndim > 1:  # As a layer is usually initialised.
        made = rng.uniform(-1, 1, values.shape) / np.sqrt(values[0].size)
    else:
        made = rng.uniform(0.1, 0.5, values.shape)
    return np.asarray(made).astype(values.dtype)
