"""Making indices repeat where the user's do not, and turning round those that only count up."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import Array, is_dense, on_host, with_values

_NAMES_OF_DISTINCT = ("perm", "order", "unique", "topk", "top_k", "expert")  # These promise no repeats.
_PARTS = 3  # Of a line of indices: one is overwritten, and two are for it to copy.


class DistinctIndices:
    """The integer inputs that have lines with no value twice. It is false if there are none."""

    def __init__(self, arguments: Arguments, reference: Callable[..., object]) -> None:
        self._arguments, self._arrays = arguments, arguments.arrays()
        self._axes: dict[str, int] = {}  # Along which each is distinct.
        promised = arguments.named_like(_NAMES_OF_DISTINCT, reference)
        for name, array in self._arrays.items():
            if name in promised or not is_dense(array) or 0 in array.shape or not format_of(array).exact:
                continue
            values = on_host(array)
            axis = _distinct_axis(values)
            if axis is not None and not _divides_an_axis(values, _other_lengths(self._arrays, name)):
                self._axes[name] = axis

    def __bool__(self) -> bool:
        return bool(self._axes)

    @property
    def names(self) -> list[str]:
        return list(self._axes)

    def repeated(self, part: int = 1) -> Arguments:
        """With the first third of each line copied from its second third, or with `part=2` from its last."""

        def places(length: int) -> np.ndarray:
            third, chosen = length // _PARTS, np.arange(length)
            chosen[:third] += part * third
            return chosen

        return self._taken(places)

    def reversed(self) -> Arguments:
        return self._taken(lambda length: np.arange(length)[::-1])

    def _taken(self, places: Callable[[int], np.ndarray]) -> Arguments:
        arrays = {
            name: on_host(self._arrays[name]).take(places(self._arrays[name].shape[axis]), axis)
            for name, axis in self._axes.items()
        }
        return self._arguments.copy(
            {name: with_values(self._arrays[name], each) for name, each in arrays.items()}
        )


def reversed_ranges(arguments: Arguments) -> Iterator[tuple[str, Arguments]]:
    """With each integer input whose rows count up in steps of 1, and are no offsets, turned round."""
    arrays = arguments.arrays()
    for name, array in arrays.items():
        if not (is_dense(array) and format_of(array).exact and array.ndim and array.shape[-1] > 1):
            continue
        values, lengths = on_host(array), _other_lengths(arrays, name)
        are_offsets = values.ndim == 1 and len(values) - 1 in lengths and len(values) not in lengths
        if values.size >= _PARTS and not are_offsets and (np.diff(values) == 1).all():
            yield name, arguments.copy({name: with_values(array, values[..., ::-1])})


def _other_lengths(arrays: Mapping[str, Array], name: str) -> set[int]:
    return {length for other, array in arrays.items() if other != name for length in array.shape}


def _distinct_axis(values: np.ndarray) -> int | None:
    """The longest axis along which no line has a value twice."""
    for axis in sorted(range(values.ndim), key=lambda axis: -values.shape[axis]):
        first_line = values[tuple(slice(None) if each == axis else 0 for each in range(values.ndim))]
        # The first line nearly always settles it for data, such as quantised weights, with no long sort.
        if (
            _PARTS <= len(np.unique(first_line)) == len(first_line)
            and np.diff(np.sort(values, axis), axis=axis).all()
        ):
            return axis
    return None


def _divides_an_axis(values: np.ndarray, lengths: set[int]) -> bool:
    """Whether these may be the sizes or the offsets of segments. `lengths` are the other inputs' axes."""
    if values.ndim != 1:
        return False
    steps = np.diff(values.astype(np.int64))
    are_offsets = (steps > 0).all() and (steps > 1).any() and len(values) not in lengths
    return bool(are_offsets) or int(values.sum()) in lengths
