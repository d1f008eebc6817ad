"""`rule/patterns.py`'s sums for one tile, whose errors and values are already in units."""

from typing import NamedTuple

import numpy as np

from kernlab.core.jit import helper
from kernlab.numerics.rule import patterns
from kernlab.numerics.rule.patterns import Sums
from kernlab.numerics.rule.scale import RESIDUE
from kernlab.numerics.rule.tiles import BLOCK
from kernlab.numerics.scan.machine import larger, reducing, smaller
from kernlab.numerics.scan.records import Record


class Sizes(NamedTuple):
    """The sums that are in the output's own units."""

    error_size: float
    binade: float
    allowed_rms: float


class Places(NamedTuple):
    row: float
    column: float
    block: float
    column_offsets: float


@reducing
def sum_places(errors: np.ndarray, width: int, columns: Record) -> Places:
    offsets, squares, in_block = columns.level, columns.largest, columns.counts
    zero, height = errors.dtype.type(0), len(errors) // width
    worst_row = worst_column = worst_block = column_offsets = zero
    for at in range(width):
        offsets[at] = squares[at] = in_block[at] = zero
    for row in range(height):
        line, in_row = errors[row * width :], zero
        for at in range(width):
            error = line[at]
            offsets[at] += error
            in_block[at] += error * error
            in_row += error * error
        worst_row = larger(worst_row, in_row)
        if row % BLOCK == BLOCK - 1 or row == height - 1:
            for left in range(0, width, BLOCK):
                worst_block = larger(worst_block, _total(in_block[left : min(left + BLOCK, width)]))
            for at in range(width):
                squares[at] += in_block[at]
                in_block[at] = zero
    for at in range(width):
        worst_column = larger(worst_column, squares[at])
        column_offsets += offsets[at] * offsets[at]
    return Places(worst_row, worst_column, worst_block, column_offsets)


@reducing
def _total(values: np.ndarray) -> float:
    total = values.dtype.type(0)
    for at in range(len(values)):
        total += values[at]
    return total


@helper
def _lost_in_zero_rows(errors: np.ndarray, values: np.ndarray, width: int, floor: float) -> float:
    lost = 0
    for start in range(0, len(errors), width):
        in_row = 0
        for at in range(start, start + width):
            if abs(values[at]) >= RESIDUE:
                in_row = 0
                break
            in_row += abs(errors[at]) > floor
        lost += in_row
    return errors.dtype.type(lost)


@reducing
def sum_errors(
    errors: np.ndarray,
    values: np.ndarray,
    width: int,
    places: Places,
    sizes: Sizes,
    spread: float,
    rule: Record,
) -> Sums:
    """In several loops, since a processor has too few registers for all of these sums at once."""
    real = errors.dtype.type
    zero, one, small, tiny = real(0), real(1), real(patterns.SMALL), real(patterns.ZERO)
    total = squared = times_value = value_squared = peak = lowest = zeros = zero
    for at in range(len(errors)):
        error, value = errors[at], values[at]
        total += error
        squared += error * error
        times_value += error * value
        value_squared += value * value
        peak, lowest = larger(peak, abs(error)), smaller(lowest, value)
        zeros += one if abs(value) < tiny else zero
    smalls = small_error = outward = small_size = small_squared = small_value = zero
    for at in range(len(errors)):
        value = values[at]
        is_small = (abs(value) < small) & (abs(value) >= tiny)
        error = errors[at]
        error = error if is_small else zero
        smalls += one if is_small else zero
        small_error += error
        outward += error if value > zero else -error
        small_size += abs(error)
        small_squared += error * error
        small_value += abs(value) if is_small else zero
    leaks = leak_size = zero
    for at in range(len(errors) if zeros else 0):
        leak = abs(errors[at])
        leak = leak if abs(values[at]) < tiny else zero
        leaks += one if leak > zero else zero
        leak_size += leak
    lost = blurred = misrounded = zero
    floor, lost_from = real(rule.accumulator), real(patterns.LOST / rule.noise)
    misrounded_from = real(rule.ulp / 2 / rule.noise)
    for at in range(len(errors) if peak > floor else 0):
        error, value = abs(errors[at]), abs(values[at])
        is_lost = error > larger(lost_from * value, floor)
        is_imprecise = error > larger(real(patterns.BLURRED) * value, floor)
        lost += one if is_lost else zero
        blurred += one if is_imprecise & (not is_lost) else zero
        misrounded += one if error > larger(misrounded_from * value, floor) else zero
    return Sums(
        error=total,
        error_squared=squared,
        error_times_value=times_value,
        value_squared=value_squared,
        lowest_value=lowest,
        peak=peak,
        row=places.row,
        column=places.column,
        block=places.block,
        column_offsets=places.column_offsets,
        smalls=smalls,
        small_error=small_error,
        small_outward=outward,
        small_error_size=small_size,
        small_error_squared=small_squared,
        small_value_size=small_value,
        zeros=zeros,
        leaks=leaks,
        leak_size=leak_size,
        lost=lost,
        lost_in_zero_rows=_lost_in_zero_rows(errors, values, width, floor),
        blurred=blurred,
        misrounded=misrounded,
        error_size=sizes.error_size,
        spread=spread,
        binade=sizes.binade,
        allowed_rms=sizes.allowed_rms,
    )
