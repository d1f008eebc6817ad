"""Cheap proofs that a tile passes, for when only the verdict is wanted. False settles nothing."""

import math

import numpy as np

from kernlab.core.jit import helper, jit
from kernlab.numerics.rule import limits, patterns
from kernlab.numerics.rule.tiles import Tiling
from kernlab.numerics.scan.judging import MARGIN, distances, is_whole
from kernlab.numerics.scan.levels import local_scale
from kernlab.numerics.scan.loading import load
from kernlab.numerics.scan.machine import larger, reducing
from kernlab.numerics.scan.records import Record
from kernlab.numerics.scan.sources import Source

_SPREAD_SAMPLE = 8  # One part in this many of a tile is usually enough to show that its values vary.


@reducing
def _is_within(refs: np.ndarray, errors: np.ndarray, rule: Record) -> bool:
    """Whether every element surely passes a fixed tolerance."""
    real = refs.dtype.type
    relative, absolute = real(MARGIN * rule.relative), real(MARGIN * rule.absolute)
    failed = False
    for at in range(len(refs)):
        failed |= (abs(errors[at]) > relative * abs(refs[at]) + absolute) | (errors[at] == math.inf)
    return not failed


@reducing
def _is_negligible(refs: np.ndarray, errors: np.ndarray, rule: Record) -> bool:
    """Whether the errors are so small beside their own elements that no scale could make a test fail."""
    real = refs.dtype.type
    zero, one, floor = real(0), real(1), real(rule.floor)
    underflow = real(min(rule.underflow, rule.absolute + rule.rounding * rule.least_normal))
    largest = squares = count = error_size = zero
    for at in range(len(refs)):
        size, error = abs(refs[at]), abs(errors[at])
        error = error if error > underflow else zero
        relative = error / larger(size, floor)
        largest = larger(largest, relative)
        squares += relative * relative
        count += one if size > floor else zero
        error_size += error
    return (
        largest <= rule.negligible_peak
        and squares <= rule.negligible_rms**2 * count
        and _varies_enough(refs, error_size)
    )


@reducing
def _is_quiet(refs: np.ndarray, errors: np.ndarray, scales: np.ndarray, rule: Record) -> bool:
    """Whether the errors are so small beside the scale that no test can fail, as in most right outputs."""
    real = refs.dtype.type
    zero, one, underflow = real(0), real(1), real(rule.underflow / rule.noise)
    peak = real(MARGIN * min(limits.PART * rule.noise, rule.relative, rule.scaled))
    left = MARGIN * rule.accumulator * rule.noise  # What the accumulator may leave.
    own = real(MARGIN * min(2 * rule.bias * rule.noise, patterns.LOST))  # A small value's own rounding.
    excess = loss = squares = error_size = small_excess = zero
    count = np.int32(0)
    for at in range(len(refs)):
        size, error = abs(refs[at]), abs(errors[at])
        extent = larger(size, scales[at])
        unit = one / (extent + underflow)
        value, relative = size * unit, error * unit
        excess = larger(excess, error - peak * extent)
        loss = larger(loss, relative - real(patterns.LOST / 2) * value)
        squares += relative * relative
        error_size += error
        is_value = value >= real(patterns.ZERO)
        count = np.int32(count + is_value)
        is_small = is_value & (value < real(patterns.SMALL))
        small_excess += relative - real(left) - own * value if is_small else zero
    return (
        excess <= 0  # No error stands out,
        and loss <= left / 2  # loses a value, or leaks into a zero.
        and squares <= rule.negligible_rms**2 * count
        and small_excess <= 0
        and _varies_enough(refs, error_size)
    )


@helper
def _varies_enough(refs: np.ndarray, error_size: float) -> bool:
    """Whether errors of this total size surely pass the tests of spread and of whole numbers."""
    # The distances between some of the neighbours are less than those between all.
    spread = distances(refs[: len(refs) // _SPREAD_SAMPLE + 1])
    return error_size == 0 or (error_size <= patterns.SPREAD * spread and not is_whole(refs))


@jit
def first_in_doubt(
    out: Source, ref: Source, tiling: Tiling, first: int, stop: int, rule: Record, scratch: Record
) -> int:
    """The first of these tiles that no shortcut passes, or `stop`."""
    size, is_negligible = tiling.height * tiling.width, True
    refs, errors, scales = scratch.refs[:size], scratch.errors[:size], scratch.tolerances[:size]
    for tile in range(first, stop):
        load(out, ref, tiling, tile, rule, scratch)
        if not rule.automatic:
            if not _is_within(refs, errors, rule):
                return tile
            continue
        # Once this has failed it is not tried again, as the next tile is likely the same.
        is_negligible = is_negligible and _is_negligible(refs, errors, rule)
        if not is_negligible:
            local_scale(scales, tiling.width, rule, scratch)
            if not _is_quiet(refs, errors, scales, rule):
                return tile
    return stop
