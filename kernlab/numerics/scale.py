"""The local scale of a reference: how large its values usually are around each element.

A sum that cancels has an error in proportion to its terms, not to itself. The neighbours tell how large
the terms were. Within a tile the scale is a factor for the row times a factor for the column.
The CPU runs this in one lane, and the GPU in the threads of a block.
"""

import math
from typing import Any

import numpy as np

from kernlab.numerics.machine import bits, from_bits, inlined, inner, lane, lanes, summing, sync

# The rows of the two scratch arrays. FACTOR holds the result.
FACTOR, COUNT, HIGHEST, LOGS, SQUARES = range(5)
SCRATCH_ROWS = 5

_DOUBT = 20.0  # From n values, a scale may be 2^(this / n) too small.
_NOISE = 2.0**-44  # What float64 leaves of a value that should be 0.


@inlined
def at(tile: Any, row: int, column: int) -> float:
    return tile[0][np.uint64(row * tile[1] + column)]


@inlined
def _size(value: float, rule: Any) -> float:
    """|value|, but 0 for what says nothing of the scale: a NaN, an infinity or the filler of a mask."""
    return abs(value) if abs(value) < rule.ceiling else 0.0


@inlined
def _log2(size: float) -> float:
    """Straight between powers of two, which is close enough, and vectorises."""
    return np.float64(np.int32(bits(size) >> 32)) * 2.0**-20 - 1023.0


@inlined
def _exp2(power: float) -> float:
    return from_bits(np.int64(np.int32((min(max(power, -1000.0), 1000.0) + 1023.0) * 2.0**20)) << 32)


@inlined
def _doubt(count: float) -> float:
    return _DOUBT / max(count, 0.02)


@summing
def _gather_logs(tile: Any, height: int, width: int, rule: Any, rows: Any, columns: Any) -> None:
    """The mean logarithm of each row; then, for each column, sums of the departures from those means."""
    for row in range(lane(), height, lanes()):
        total = count = 0.0
        for column in range(width):
            size = _size(at(tile, row, column), rule)
            total += _log2(size) if size > 0 else 0.0
            count += 1.0 if size > 0 else 0.0
        rows[LOGS, row] = total / max(count, 1.0)
    for column in range(lane(), width, lanes()):
        columns[COUNT, column] = columns[HIGHEST, column] = 0.0
        columns[LOGS, column] = columns[SQUARES, column] = 0.0
    sync()
    for row in range(height):
        centre = rows[LOGS, row]
        for column in range(lane(), width, lanes()):
            value = at(tile, row, column)
            size = _size(value, rule)
            departure = _log2(size) - centre if size > 0 else 0.0
            columns[LOGS, column] += departure
            columns[SQUARES, column] += departure * departure
            columns[COUNT, column] += 1.0 if size > 0 else 0.0
            columns[HIGHEST, column] = value if value > columns[HIGHEST, column] else columns[HIGHEST, column]


@summing
def _fit_columns(width: int, rule: Any, columns: Any) -> None:
    """Give the columns factors only as far as they differ by more than chance. LOGS gets the reciprocals."""
    between = total = values = used = 0.0
    for column in range(width):
        count = columns[COUNT, column]
        between += columns[LOGS, column] ** 2 / max(count, 1.0)
        total += columns[SQUARES, column]
        values += count
        used += min(count, 1.0)
    within = max((total - between) / max(values - used, 1.0), 1.0) if values >= 2 * used > 0 else math.inf
    trust = max(0.0, 1 - (1.3 + 4 / math.sqrt(width)) * within * max(used, 1.0) / max(between, 1e-9))
    top = 0
    for column in range(width):
        count = max(columns[COUNT, column], 1.0)
        mean = columns[LOGS, column] / count
        own = 1.0 if mean * mean * count > 25 * within else trust
        # The tail of an activation spreads over many octaves, and only its top is well computed.
        spread = math.sqrt(max(columns[SQUARES, column] / count - mean * mean, 0.0))
        columns[SQUARES, column] = own * (mean + 2.5 * max(spread - 2.2, 0.0))
        columns[FACTOR, column] = own * _doubt(columns[COUNT, column])
        top = max(top, bits(max(own * mean, 0.0)))
    for column in range(width):
        power = min(columns[SQUARES, column], from_bits(top))
        dead = (columns[HIGHEST, column] <= _NOISE * rule.usual) & (power < -8) & (rule.usual > 0)
        power = from_bits(top) if dead | (columns[COUNT, column] == 0) else power
        columns[LOGS, column] = _exp2(-power)
        columns[FACTOR, column] = _exp2(min(power + columns[FACTOR, column], from_bits(top)))


@summing
def _measure_row(
    tile: Any, row: int, width: int, rule: Any, columns: Any, unit: float, below: float
) -> tuple[float, float, float, bool]:
    """Of the non-zero values under `below`: the RMS, the largest, the count, and whether any is positive."""
    squares = count = 0.0
    largest = highest = 0
    shrink = 1 / unit  # Squares of float64 values may overflow.
    for column in range(width):
        value = at(tile, row, column)
        size = _size(value, rule) * columns[LOGS, column]
        size = size if size < below else 0.0
        largest, highest = max(largest, bits(size)), max(highest, bits(value))
        count += 1.0 if size > 0 else 0.0
        squares += min(size * shrink, 1e150) ** 2
    alive = not from_bits(highest) <= _NOISE * rule.usual
    return math.sqrt(squares / max(count, 1.0)) * unit, from_bits(largest), count, alive


@inner
def _median_row(height: int, rows: Any) -> float:
    """The lower median of a few rows' RMS; 0 if there are too few to outvote one."""
    step = (height + 8) // 9
    for row in range(0, height if height > 2 else 0, step):
        smaller = equal = 0
        for other in range(0, height, step):
            smaller += rows[SQUARES, other] < rows[SQUARES, row]
            equal += rows[SQUARES, other] == rows[SQUARES, row]
        if smaller <= (height - 1) // step // 2 < smaller + equal:
            return rows[SQUARES, row]
    return 0.0


@inner
def local_scale(tile: Any, height: int, width: int, rule: Any, rows: Any, columns: Any) -> None:
    """Fill `rows[FACTOR]` and `columns[FACTOR]`. Their product is about the RMS around an element."""
    _gather_logs(tile, height, width, rule, rows, columns)
    sync()
    if lane() == 0:
        _fit_columns(width, rule, columns)
    sync()
    for row in range(lane(), height, lanes()):
        unit = _exp2(rows[LOGS, row])
        rms, largest, count, alive = _measure_row(tile, row, width, rule, columns, unit, math.inf)
        if not alive and rms < rule.usual / 256:  # Masked, or the far side of an activation.
            rms, largest, count = rule.usual, 0.0, 0.0
        rows[SQUARES, row], rows[HIGHEST, row], rows[COUNT, row] = rms, largest, count
    sync()
    median = _median_row(height, rows)
    for row in range(lane(), height, lanes()):
        rms, largest, unit = rows[SQUARES, row], rows[HIGHEST, row], _exp2(rows[LOGS, row])
        # A few huge values must not hide errors in the rest of their row.
        while rms > 4 * median and largest > rms * math.sqrt(rows[COUNT, row] / 8):
            rest, next_largest, count, _ = _measure_row(tile, row, width, rule, columns, unit, largest / 8)
            if count == 0 or 16 * rest * _exp2(_doubt(count)) > largest:
                if count == 0 or next_largest < rest * math.sqrt(count / 2) or count < 16:
                    break
            rms, largest = max(rest, median), next_largest
        rows[LOGS, row] = rms
    sync()
    top = 0.0
    for row in range(height):
        top = max(top, rows[LOGS, row])
    for row in range(lane(), height, lanes()):
        rows[FACTOR, row] = min(rows[LOGS, row] * _exp2(_doubt(rows[COUNT, row])), top)
    sync()
