"""Making indices repeat, where the user's do not."""

from collections.abc import Callable

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import is_dense, on_host, with_values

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
            lengths = {n for other, each in self._arrays.items() if other != name for n in each.shape}
            axis = _distinct_axis(values)
            if axis is not None and not _divides_an_axis(values, lengths):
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
