"""What is kept from judging every element, and the scan in array operations that fills it in."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import Array, Namespace, namespace_of, on_its_device, to_numpy
from kernlab.numerics.rule.elements import POWERS, Job, Judged, joined, judge
from kernlab.numerics.rule.patterns import Patterns, over_limits, sums_of
from kernlab.numerics.rule.tiles import Chunk, Tiling, first_column_axis

WORST = 10
# An octave n spans (2^(n-1), 2^n]. The joint histogram has a row for each octave of the error: 0 for no
# error, and the last for infinite ones. Its column is the sum of two octaves that differ by 0 or 1, and so
# holds both: that of error / |ref|, and that of the error over the power of two below |ref|.
ERRORS, QUOTIENTS, FIRST_QUOTIENT = 2048, 128, -109
RATIOS, FIRST_RATIO = 32, -19  # The octaves of error over tolerance.
NO_TOLERANCE = 1e100  # An error times this stands for its ratio to a tolerance of 0, so that errors rank.
_MAP_CELLS = (1 << 12, 1 << 14, 1 << 16)  # For one axis, for two, and for more.

_SUMMED = ("error", "out_nans", "out_infs", "ref_nans", "ref_infs")
_HIGHEST = ("absolute", "relative", "per_binade")
SUMS, MAXIMA = (np.dtype([(name, "f8") for name in names]) for names in (_SUMMED, _HIGHEST))
ELEMENT = np.dtype([("place", "i8"), ("error", "f8"), ("tolerance", "f8"), ("ratio", "f8")])


class Cells(NamedTuple):
    """The cells of the error map. An element lies in `of_row[row] + (column >> shift)`."""

    of_row: np.ndarray
    shift: int


class Tally(NamedTuple):
    sums: np.ndarray  # One record of SUMS.
    maxima: np.ndarray  # One record of MAXIMA.
    joint: np.ndarray
    failed_joint: np.ndarray  # The same, of the mismatches alone.
    ratios: np.ndarray
    cell_peaks: np.ndarray  # The largest error over tolerance in each cell.
    cell_failures: np.ndarray
    failed_rows: np.ndarray
    failed_columns: np.ndarray
    worst: (
        np.ndarray
    )  # Records of ELEMENT, worst first; of equals, the first. Unused ones have a ratio of -1.
    patterns: np.ndarray  # For each tile, its `Patterns`.


def new_tally(tiling: Tiling, cell_count: int) -> Tally:
    return Tally(
        sums=np.zeros(1, SUMS),
        maxima=np.zeros(1, MAXIMA),
        joint=np.zeros(ERRORS * QUOTIENTS, np.int64),
        failed_joint=np.zeros(ERRORS * QUOTIENTS, np.int64),
        ratios=np.zeros(RATIOS, np.int64),
        cell_peaks=np.zeros(cell_count),
        cell_failures=np.zeros(cell_count, np.int64),
        failed_rows=np.zeros(tiling.rows, bool),
        failed_columns=np.zeros(tiling.columns, bool),
        worst=np.full(WORST, -1, ELEMENT),
        patterns=np.zeros((tiling.down, tiling.across, len(Patterns._fields))),
    )


@lru_cache(maxsize=256)
def cell_lengths_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Halve the axis with the most cells until the map is small. Cells then line up with kernels' tiles."""
    lengths, counts = [1] * len(shape), list(shape)
    most = _MAP_CELLS[min(max(sum(length > 1 for length in shape), 1), len(_MAP_CELLS)) - 1]
    first = first_column_axis(shape)
    # Columns that come from two axes stay apart, since a cell of them would be no run of columns.
    halved = range(first + (math.prod(shape[first + 1 :]) == 1))
    while math.prod(counts) > most:
        longest = max(halved, key=counts.__getitem__)
        lengths[longest] *= 2
        counts[longest] = math.ceil(shape[longest] / lengths[longest])
    return tuple(lengths)


def cell_counts_of(shape: tuple[int, ...]) -> list[int]:
    return [math.ceil(length / cell) for length, cell in zip(shape, cell_lengths_of(shape), strict=True)]


def cells_of(shape: tuple[int, ...]) -> Cells:
    lengths, counts, last = cell_lengths_of(shape), cell_counts_of(shape), first_column_axis(shape)
    of_row = np.zeros(1, np.int32)
    for axis in range(last):
        along = np.arange(shape[axis], dtype=np.int32) // lengths[axis] * math.prod(counts[axis + 1 :])
        of_row = np.add.outer(of_row, along).ravel()
    return Cells(of_row, lengths[last].bit_length() - 1 if shape else 0)


def keep_worst(tally: Tally, elements: np.ndarray) -> None:
    both = np.concatenate([tally.worst, elements])
    tally.worst[:] = both[np.lexsort((both["place"], -both["ratio"]))[:WORST]]


def scan(job: Job, cells: Cells, tally: Tally) -> None:
    """Judge a chunk at a time, where the arrays lie and with their own library."""
    xp = namespace_of(job.out)
    with np.errstate(all="ignore"), on_its_device(job.out):
        for chunk in job.tiling.chunks():
            judged = judge(job, chunk)
            if job.rule.automatic:
                sums = sums_of(xp, judged, job.rule)
                patterns = np.stack(over_limits(sums, job.tiling.height, job.tiling.width, job.rule), axis=-1)
                into = tally.patterns[chunk.rows.tiles, chunk.columns.tiles]
                into[:] = patterns.reshape(into.shape)
            _add(xp, Judged(*(joined(xp, chunk, each) for each in judged)), job.tiling, chunk, cells, tally)


def _add(xp: Namespace, judged: Judged, tiling: Tiling, chunk: Chunk, cells: Cells, tally: Tally) -> None:
    error, size, tolerance = xp.abs(judged.error), xp.abs(judged.finite_ref), judged.tolerance
    ratio = xp.where(tolerance > 0, error / tolerance, xp.where(error > 0, 2 + NO_TOLERANCE * error, error))
    ratio = xp.where(xp.isinf(error), error, ratio)
    special = [test(each) for each in (judged.out, judged.ref) for test in (xp.isnan, xp.isinf)]
    sums = [xp.sum(xp.astype(each, xp.float64)) for each in (error, *special)]
    relative = xp.where(size > 0, error / size, 0.0)
    maxima = [xp.max(each) for each in (error, relative, error / judged.binade)]
    tally.sums.view(float)[:] += to_numpy(xp.stack(sums))
    tally.maxima.view(float)[:] = np.maximum(tally.maxima.view(float), to_numpy(xp.stack(maxima)))

    error_octave = _octave(xp, error)
    quotient = _octave(xp, error / size) + error_octave - (_octave(xp, size, "right") - 1)
    column = xp.clip(quotient - FIRST_QUOTIENT, min=0, max=QUOTIENTS - 1)
    joint = (error_octave + ERRORS // 2 - 1) * QUOTIENTS + column
    _count(xp, xp.where(xp.reshape(error, (-1,)) > 0, joint, 0), tally.joint)
    _count(xp, joint[xp.reshape(ratio > 1, (-1,))], tally.failed_joint)
    _count(xp, xp.clip(_octave(xp, ratio) - FIRST_RATIO, min=0, max=RATIOS - 1), tally.ratios)

    rows, columns = (np.arange(span.elements.start + span.overlap, span.elements.stop) for span in chunk)
    failed = ratio > 1
    tally.failed_rows[rows] |= to_numpy(xp.any(failed, axis=1))
    tally.failed_columns[columns] |= to_numpy(xp.any(failed, axis=0))
    peaks, counts, row_cells = _pool(xp, ratio, xp.astype(failed, xp.float64), cells.of_row[rows])
    peaks, counts, column_cells = _pool(xp, peaks.T, counts.T, columns >> cells.shift)
    places = column_cells[:, None] + row_cells
    np.maximum.at(tally.cell_peaks, places, to_numpy(peaks))
    np.add.at(tally.cell_failures, places, to_numpy(counts).astype(np.int64))

    # No element below the tenth highest peak of a cell can be among the worst ten.
    least = np.sort(to_numpy(peaks), axis=None)[-WORST] if places.size >= WORST else 0.0
    flat = xp.reshape(ratio, (-1,))
    (candidates,) = xp.nonzero(flat >= float(least))
    order = xp.argsort(-xp.take(flat, candidates), stable=True)
    chosen = xp.take(candidates, order[: min(WORST, order.shape[0])])
    worst = np.empty(chosen.shape[0], ELEMENT)
    row, within = np.divmod(to_numpy(chosen), len(columns))
    worst["place"] = rows[row] * tiling.columns + columns[within]
    for name, values in (("error", error), ("tolerance", tolerance), ("ratio", ratio)):
        worst[name] = to_numpy(xp.take(xp.reshape(values, (-1,)), chosen))
    keep_worst(tally, worst)


def _octave(xp: Namespace, values: Array, side: str = "left") -> Array:
    """For each value, in a vector. With `side="right"`, an octave includes its lower end instead."""
    powers = xp.asarray(POWERS, device=values.device)
    return xp.searchsorted(powers, xp.reshape(values, (-1,)), side=side) - (ERRORS // 2 - 2)


def _count(xp: Namespace, bins: Array, counts: np.ndarray) -> None:
    found = xp.unique_counts(bins)
    counts[to_numpy(found.values)] += to_numpy(found.counts)


def _pool(xp: Namespace, peaks: Array, counts: Array, cells: np.ndarray) -> tuple[Array, Array, np.ndarray]:
    """Combine neighbouring rows that lie in one cell. Return the peaks, the counts and the cells."""
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    lengths = np.diff(starts, append=len(cells))[:, None]
    steps = np.arange(lengths.max())
    rows = xp.asarray((starts[:, None] + np.minimum(steps, lengths - 1)).ravel(), device=peaks.device)
    is_new = xp.asarray(
        (steps < lengths)[..., None], device=peaks.device
    )  # Short runs repeat their last row.
    peaks, counts = (
        xp.reshape(xp.take(each, rows, axis=0), (len(starts), len(steps), -1)) for each in (peaks, counts)
    )
    return xp.max(peaks, axis=1), xp.sum(xp.where(is_new, counts, 0.0), axis=1), cells[starts]
