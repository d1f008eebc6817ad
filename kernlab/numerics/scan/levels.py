"""`rule/scale.py` for one tile. Values that do not count have been replaced by 0."""

import math
from typing import NamedTuple

import numpy as np

from kernlab.core.jit import helper, inlined
from kernlab.numerics.rule import limits, scale
from kernlab.numerics.rule.tiles import LINE
from kernlab.numerics.scan.machine import larger, reducing, smaller
from kernlab.numerics.scan.records import Record


@helper
def _without_outliers(values: np.ndarray, first: int, step: int, length: int, weights: np.ndarray) -> float:
    """The most that the groups of a line allow as its level."""
    limit = math.inf
    for group in range(scale.GROUPS):
        total, count = 0.0, 0
        for at in range(group, length, scale.GROUPS):
            value = values[first + at * step]
            total += abs(value) * (weights[at] if len(weights) else 1.0)
            count += value != 0
        if count:
            limit = smaller(limit, total / count * (scale.GROUP_FACTOR + scale.GROUP_DOUBT / count**2))
    return limit


@inlined
def _has_outliers(lines: Record, at: int) -> bool:
    return (
        smaller(lines.counts[at] / scale.GROUPS, float(scale.HANDFUL)) * lines.largest[at] > lines.level[at]
    )


class _Range(NamedTuple):
    """A value counts if it lies strictly between the first two, and its size is at least the third."""

    lowest: float
    highest: float
    floor: float


@reducing
def _ordinary_range(refs: np.ndarray, rule: Record) -> _Range:
    real = refs.dtype.type
    zero, ceiling, filler = real(0), real(rule.ceiling), real(scale.FILLER)
    highest = zero
    for at in range(len(refs)):
        highest = larger(highest, refs[at] if refs[at] < ceiling else zero)
    lowest = -smaller(larger(real(scale.FILLER_RATIO) * highest, filler), ceiling)
    return _Range(lowest, larger(highest, filler), real(rule.floor))


@reducing
def _measure_row(refs: np.ndarray, values: np.ndarray, counted: _Range, rows: Record, row: int) -> None:
    """Copy the values that count, and sum them up."""
    zero = total = largest = refs.dtype.type(0)
    count = positives = np.int32(0)
    for at in range(len(refs)):
        ref = refs[at]
        counts = (ref > counted.lowest) & (ref < counted.highest) & (abs(ref) >= counted.floor)
        value = values[at] = ref if counts else zero
        total, largest = total + abs(value), larger(largest, abs(value))
        count, positives = np.int32(count + counts), np.int32(positives + (value > zero))
    rows.level[row], rows.largest[row] = total, largest
    rows.counts[row], rows.positives[row] = count, positives


@reducing
def _add_to_columns(values: np.ndarray, weight: float, columns: Record) -> None:
    zero, one = values.dtype.type(0), values.dtype.type(1)
    level, counts, positives, largest = columns.level, columns.counts, columns.positives, columns.largest
    for at in range(len(values)):
        value = values[at]
        share = abs(value) * weight
        level[at] += share
        largest[at] = larger(largest[at], share)
        counts[at] += one if value != zero else zero
        positives[at] += one if value > zero else zero


@helper
def _typical(rows: Record, count: int, usual: float) -> float:
    total = weights = 0.0
    for row in range(count):
        if rows.level[row] > 0:
            weight = rows.positives[row] + scale.NEGATIVE_WEIGHT * rows.counts[row]
            total += weight * math.log(rows.level[row])
            weights += weight
    return math.exp(total / weights) if weights else usual


@helper
def _trust(lines: Record, count: int, typical: float) -> None:
    for at in range(count):
        level, values = lines.level[at], lines.counts[at]
        borrows = (
            (values < scale.FEWEST)
            | (lines.positives[at] < scale.POSITIVE_SHARE * values)
            | (level < scale.RESIDUE * typical)
        )
        raised = smaller(typical, level * (1 + scale.DOUBT / larger(values, 1.0)))
        lines.level[at] = larger(level, typical if borrows else raised)


@helper
def _level_rows(
    refs: np.ndarray, values: np.ndarray, length: int, counted: _Range, usual: float, rows: Record
) -> None:
    count = len(refs) // length
    for row in range(count):
        start = row * length
        _measure_row(refs[start : start + length], values[start:], counted, rows, row)
        level = rows.level[row] / larger(rows.counts[row], 1.0)
        if _has_outliers(rows, row):
            level = smaller(level, _without_outliers(values, start, np.int64(1), length, values[:0]))
        rows.level[row] = level
    _trust(rows, count, _typical(rows, count, usual))


@helper
def _level_columns(values: np.ndarray, width: int, rows: Record, columns: Record) -> float:
    """Return the highest level."""
    height, highest = len(values) // width, 0.0
    weights = rows.largest[:height]  # Its own contents are no longer needed.
    for column in range(width):
        columns.level[column] = columns.largest[column] = 0
        columns.counts[column] = columns.positives[column] = 0
    for row in range(height):
        weights[row] = 1 / rows.level[row] if rows.level[row] > 0 else 1
        _add_to_columns(values[row * width : (row + 1) * width], weights[row], columns)
    for column in range(width):
        level = columns.level[column] / larger(columns.counts[column], 1.0)
        if _has_outliers(columns, column):
            level = smaller(level, _without_outliers(values, column, width, height, weights))
        columns.level[column], highest = level, larger(highest, level)
    _trust(columns, width, 1.0)
    return highest


@helper
def local_scale(scales: np.ndarray, width: int, rule: Record, scratch: Record) -> None:
    """Fill in `scales`, for the references in `scratch`."""
    refs, spare, rows, columns = (
        scratch.refs[: len(scales)],
        scratch.spare[: len(scales)],
        scratch.rows,
        scratch.columns,
    )
    height, real, by_column = len(refs) // width, refs.dtype.type, columns.level
    _level_rows(
        refs, scales, len(refs) if width < LINE else width, _ordinary_range(refs, rule), rule.usual, rows
    )
    for row in range(height if width < LINE else 0):
        rows.level[row] = rows.level[0]
    if height < LINE:
        for column in range(width):
            by_column[column] = 1
    elif _level_columns(scales, width, rows, columns) > scale.UNEVEN and width >= LINE:
        for row in range(height):
            shares, values = spare[row * width :], scales[row * width :]
            for column in range(width):
                shares[column] = values[column] / larger(by_column[column], real(rule.floor))
        anything = _Range(real(-math.inf), real(math.inf), real(rule.floor))
        _level_rows(spare, scales, width, anything, rule.usual, rows)
    for row in range(height):
        into, by_row = scales[row * width :], rows.level[row]
        for column in range(width):
            into[column] = by_row * by_column[column]
    for at in range(len(refs) if rule.few else 0):
        scales[at] = smaller(
            scales[at], larger(limits.OWN_SCALE * abs(refs[at]), limits.LEAST_SCALE * scales[at])
        )
