"""An array seen as a matrix, and cut into tiles of one shape. Each tile is judged by itself."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

# Small enough that a scale is local and a tile stays in cache; large enough to show a pattern.
TILE_HEIGHT, TILE_WIDTH = 64, 512
BLOCK = 16  # The side of the smallest tile that kernels use. Tiles hold whole blocks, where they can.
LINE = 8  # A row or column with fewer elements says too little to have a scale of its own.
_SHORT_VECTOR, _SHORT_WIDTH = 1 << 14, 128  # With no rows to compare, a scale must follow the values closely.
_CHUNK = 1 << 20  # Elements in one round of array operations. Their temporaries take about 200 MB.


class Tiling(NamedTuple):
    """The axes from `first_column_axis` on give the columns, and those before it give the rows.

    The last tile along an axis moves back until it fits, and so overlaps the one before it.
    """

    rows: int
    columns: int
    height: int
    width: int
    down: int  # The number of tiles.
    across: int

    def tile(self, number: int) -> "Chunk":
        band, part = divmod(number, self.across)
        return Chunk(_span(band, 1, self.height, self.rows), _span(part, 1, self.width, self.columns))

    def chunks(self) -> Iterator["Chunk"]:
        parts = min(self.across, max(1, _CHUNK // (self.height * self.width)))
        bands = max(1, _CHUNK // (self.height * self.width * parts))
        for rows in _spans(bands, self.height, self.rows):
            for columns in _spans(parts, self.width, self.columns):
                yield Chunk(rows, columns)


class Span(NamedTuple):
    """Some neighbouring tiles along one axis."""

    tiles: slice
    elements: slice
    overlap: int  # How many of the elements also lie in an earlier tile.


class Chunk(NamedTuple):
    rows: Span
    columns: Span

    @property
    def elements(self) -> tuple[slice, slice]:
        return self.rows.elements, self.columns.elements


def _span(first: int, count: int, side: int, length: int) -> Span:
    start = min(first * side, length - side)
    return Span(slice(first, first + count), slice(start, start + count * side), first * side - start)


def _spans(most: int, side: int, length: int) -> Iterator[Span]:
    whole = length // side
    for first in range(0, whole, most):
        yield _span(first, min(most, whole - first), side, length)
    if length % side:
        yield _span(whole, 1, side, length)


def _side(length: int, longest: int) -> int:
    """As short as it can be without more tiles, so that the overlap is small."""
    even = math.ceil(length / math.ceil(length / longest))
    return min(length, math.ceil(even / BLOCK) * BLOCK)


def first_column_axis(shape: tuple[int, ...]) -> int:
    """Usually the last axis that is longer than 1.

    Where a small map such as 7 × 7 has many like it, it is one row, so that each has a scale of its own.
    """
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    if len(long_axes) > 2:
        first = long_axes[-2]
        if max(shape[first:]) < LINE <= min(math.prod(shape[:first]), math.prod(shape[first:])):
            return first
    return max(long_axes, default=0)


@lru_cache(maxsize=1024)
def tiling_of(shape: tuple[int, ...]) -> Tiling:
    size, columns = math.prod(shape), math.prod(shape[first_column_axis(shape) :])
    rows = size // columns
    widest = _SHORT_WIDTH if rows < LINE and size <= _SHORT_VECTOR else TILE_WIDTH
    height, width = _side(rows, TILE_HEIGHT), _side(columns, widest)
    return Tiling(rows, columns, height, width, math.ceil(rows / height), math.ceil(columns / width))


def box_of(shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each axis of `shape`, the start and stop of the indices in some rows and columns of its matrix."""
    axis = first_column_axis(shape)
    if not (shape and len(rows)):
        return np.tile(np.array([0, 1], np.int64), (len(shape), 1))
    indices = (*np.unravel_index(rows, (1, *shape[:axis]))[1:], *np.unravel_index(columns, shape[axis:]))
    return np.array([(each.min(), each.max() + 1) for each in indices], np.int64)
