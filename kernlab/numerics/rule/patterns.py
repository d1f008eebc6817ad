"""The second half of the rule: the errors must look like rounding.

Rounding has no bias and no favourite place, leaves zeros and small values alone, and stays far below the
spread of the values. Errors are measured here in units of each element's allowed RMS error.
"""

from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import Array, Namespace, to_numpy
from kernlab.numerics.rule.elements import Judged
from kernlab.numerics.rule.limits import PART, Rule
from kernlab.numerics.rule.scale import RESIDUE
from kernlab.numerics.rule.tiles import BLOCK, LINE

SMALL = 1 / 8  # A value is small below this share of its scale,
ZERO = 2.0**-100  # and counts as 0 below this one.
LARGEST_ERROR = 1e6  # Larger errors fail anyway, and their squares could overflow.

_CHANCE = 4.0  # Standard errors by which a mean may stray.
_TILE_CHANCE, _PART_CHANCE = 1.5, 3.0  # The RMS of n errors may exceed its limit by this over √n.
_PEAK, _PEAK_OVER_RMS = 4.0, 12.0  # One error may stand this far out.
_LEAST_SMALL = 32  # Fewer errors than this can be of one size by chance.
_EVEN = 0.85  # Mean size squared over mean square: 1 for a fixed step, and at most 0.75 for rounding.
_LEAST_ZEROS = 1 / 16  # Of a tile with both signs, where one row of zeros is likely a sum that cancels.
_LEAKED = 1 / 4  # The share of zeros. Rounding moves only those at the very edge of a ReLU or a clamp.
SPREAD, _SPREAD_ULPS = 0.25, 0.45  # The mean error may be this share of the spread, plus this many ulps.
_SHRINKING_SCATTER = 3.0  # Truncated sums of both signs shrink by twice the scatter of their small results.
_CANCELLING = 1 / 32  # With this share of small values, the terms had both signs.
_LEVEL_SCATTER = 0.05  # Truncated sums of one sign all shrink alike, to within this share.
_DRIFT_MARGIN = 1.5
LOST = 0.25  # A value that is off by this share of itself is lost: it keeps under two bits.
_LEAST_LOST = 4  # The small values, if there are this many, must not be lost on average.
BLURRED = 2.0  # A value is blurred if its relative error is this many times the allowed RMS, yet is not lost.
_LOST_PER_BLURRED = 4.0  # Noise loses at most about as many as it blurs, even where values span many decades.
_CLIFF_CHANCE = 1e-5  # That of a tile in which noise loses enough values to fail, and blurs none.


class Sums(NamedTuple):
    """Sums over a tile. `value` is the reference as a share of itself or its scale, whichever is larger."""

    error: Array
    error_squared: Array
    error_times_value: Array
    value_squared: Array
    lowest_value: Array  # Or 0, if that is lower.
    peak: Array  # The largest error.
    row: Array  # The largest sum of squared errors in a row, a column and a block.
    column: Array
    block: Array
    column_offsets: Array  # The squares of the columns' sums of errors.
    smalls: Array
    small_error: Array
    small_outward: Array  # Errors, signed so that those away from 0 are positive.
    small_error_size: Array
    small_error_squared: Array
    small_value_size: Array
    zeros: Array
    leaks: Array  # Zeros with an error.
    leak_size: Array
    lost: Array  # These four count only errors beyond what the accumulator may leave.
    lost_in_zero_rows: Array  # Such a row may also hold what float64 leaves of a 0.
    blurred: Array
    misrounded: Array  # Values that are further off than one rounding takes them, the lost ones too.
    # These four are in the output's own units.
    error_size: Array
    spread: Array  # The distances between neighbours in memory.
    binade: Array
    allowed_rms: Array


class Patterns(NamedTuple):
    """Each test's statistic over its limit. Those that say most about the cause come first."""

    zeros: Array
    factor: Array
    offset: Array
    column_offset: Array
    step: Array
    lost: Array
    small: Array
    noise: Array
    spread: Array
    block: Array
    row: Array
    column: Array
    peak: Array
    cliff: Array


CLIFF, SPREAD_TEST = map(Patterns._fields.index, ("cliff", "spread"))


def over_limits(sums: Sums, height: int, width: int, rule: Rule) -> Patterns:
    """Works on NumPy arrays, and is compiled for numbers. A test that does not apply is multiplied by 0."""
    size = height * width
    count = np.maximum(size - sums.zeros + sums.leaks, 1.0)  # Exact zeros would dilute the others' errors.
    smalls = np.maximum(sums.smalls, 1.0)
    rms, small_rms = np.sqrt(sums.error_squared / count), np.sqrt(sums.small_error_squared / smalls)
    factor = sums.error_times_value / np.sqrt(np.maximum(sums.value_squared, 1.0) * count)
    small_size, small_value = sums.small_error_size / smalls, sums.small_value_size / smalls

    # An accumulator that truncates shrinks every sum. That is excused as far as the scatter bears it out:
    # a wrong factor leaves none among small values, and a wrong formula leaves too much among level ones.
    shrinkage, scatter = np.maximum(-factor, 0.0), np.sqrt(np.maximum(rms**2 - factor**2, 0.0))
    cancels = sums.smalls > _CANCELLING * count
    is_level = (sums.smalls <= _CANCELLING * count) & (
        scatter < _LEVEL_SCATTER * shrinkage + rule.accumulator / 4
    )
    borne_out = cancels * _SHRINKING_SCATTER * small_rms + is_level * rule.drift * scatter**2
    drift = (rule.drift > 0) * _DRIFT_MARGIN * np.minimum(shrinkage, borne_out)

    bias = rule.bias + drift + _CHANCE * rms / np.sqrt(count)
    part = PART * (1 + drift)
    block_size = min(height, BLOCK) * min(width, BLOCK)
    # Values of one sign, such as probabilities, do not come from cancellation: the small ones are as precise.
    has_both_signs = sums.lowest_value <= -ZERO
    own_rounding = rule.accumulator + drift + 2 * rule.bias * small_value
    small_bias = own_rounding + has_both_signs * rule.small_bias + _CHANCE * small_rms / np.sqrt(smalls)
    is_even = (sums.smalls >= _LEAST_SMALL) & (small_size**2 > (_EVEN + 0.5 / np.sqrt(smalls)) * small_rms**2)
    is_mask = (sums.zeros > _LEAST_ZEROS * size) | ((sums.zeros >= BLOCK) & (sums.lowest_value > -ZERO))
    is_leaky = is_mask & (sums.leaks > _LEAKED * sums.zeros)
    ulps = sums.binade * rule.ulp
    spread = SPREAD * sums.spread + _SPREAD_ULPS * ulps + (rule.accumulator + drift) * sums.allowed_rms
    has_spread = (size >= BLOCK) & (sums.spread > ulps / 2)
    column_offset = np.sqrt(sums.column_offsets / width) / height
    # A few rows of zeros among both signs are sums that cancel, as the first of causal attention's dQ.
    lost = sums.lost - (has_both_signs & (sums.zeros <= _LEAST_ZEROS * size)) * sums.lost_in_zero_rows
    # Noise that drowns the smallest values blurs many more. A cut-off or a leak leaves the others precise.
    lost_by_noise = min(BLURRED * rule.noise / LOST, 0.99)  # The share of the values that it touches.
    may_be_noise = (sums.misrounded > sums.lost) | (not rule.short)
    lost_by_chance = np.maximum(may_be_noise * np.log(_CLIFF_CHANCE) / np.log(lost_by_noise), 0.5)
    return Patterns(
        zeros=is_leaky * sums.leak_size / np.maximum(sums.zeros, 1.0) / (rule.accumulator / 2),
        factor=np.abs(factor) / bias,
        offset=np.abs(sums.error) / count / bias,
        column_offset=(height >= LINE) * column_offset / (bias + 2 * rms / np.sqrt(height)),
        step=is_even * small_size / own_rounding,
        lost=(sums.smalls >= _LEAST_LOST)
        * small_size
        / (rule.accumulator + drift + LOST * small_value / rule.noise),
        small=np.maximum(np.abs(sums.small_error), np.abs(sums.small_outward)) / smalls / small_bias,
        noise=rms / (1 + drift) / (1 + _TILE_CHANCE / np.sqrt(count)),
        spread=has_spread * sums.error_size / spread / (1 + _TILE_CHANCE / np.sqrt(size)),
        block=np.sqrt(sums.block / block_size) / part / (1 + _PART_CHANCE / np.sqrt(block_size)),
        row=np.sqrt(sums.row / width) / part / (1 + _PART_CHANCE / np.sqrt(width)),
        column=np.sqrt(sums.column / height) / part / (1 + _PART_CHANCE / np.sqrt(height)),
        peak=sums.peak / (_PEAK + _PEAK_OVER_RMS * rms),
        cliff=np.sqrt(lost / (lost_by_chance + _LOST_PER_BLURRED * sums.blurred)),
    )


def in_units(xp: Namespace, judged: Judged, rule: Rule) -> Array:
    errors = xp.where(xp.abs(judged.error) > rule.underflow, judged.error, 0.0)
    return xp.clip(errors / judged.allowed_rms, min=-LARGEST_ERROR, max=LARGEST_ERROR)


def is_lost(xp: Namespace, judged: Judged, error: Array, rule: Rule) -> Array:
    """`error` is in units."""
    return (xp.abs(error) > rule.accumulator) & (xp.abs(judged.error) > LOST * xp.abs(judged.finite_ref))


def block_sums(xp: Namespace, values: Array) -> Array:
    """Of tiles, with the shape (tiles, blocks down, blocks across)."""
    tiles, height, width = values.shape
    down, across = -(-height // BLOCK), -(-width // BLOCK)
    padded = xp.zeros((tiles, down * BLOCK, across * BLOCK), dtype=values.dtype, device=values.device)
    padded[:, :height, :width] = values
    return xp.sum(xp.reshape(padded, (tiles, down, BLOCK, across, BLOCK)), axis=(2, 4))


def sums_of(xp: Namespace, judged: Judged, rule: Rule) -> Sums:
    """As NumPy arrays, with an entry for each tile."""

    def total(array: Array, where: Array | None = None) -> Array:
        kept = xp.astype(array, xp.float64, copy=False) if where is None else xp.where(where, array, 0.0)
        return xp.sum(kept, axis=(1, 2))

    error, value = in_units(xp, judged, rule), judged.finite_ref * rule.noise / judged.allowed_rms
    squared, is_zero = error**2, xp.abs(value) < ZERO
    is_small = (xp.abs(value) < SMALL) & ~is_zero
    lost = is_lost(xp, judged, error, rule)
    is_imprecise, is_misrounded = (
        xp.abs(error) > xp.clip(share * xp.abs(value), min=rule.accumulator)
        for share in (BLURRED, rule.ulp / 2 / rule.noise)
    )
    in_memory = xp.reshape(judged.finite_ref, (error.shape[0], 1, -1))
    sums = Sums(
        error=total(error),
        error_squared=total(squared),
        error_times_value=total(error * value),
        value_squared=total(value**2),
        lowest_value=xp.clip(xp.min(value, axis=(1, 2)), max=0.0),
        peak=xp.max(xp.abs(error), axis=(1, 2)),
        row=xp.max(xp.sum(squared, axis=2), axis=1),
        column=xp.max(xp.sum(squared, axis=1), axis=1),
        block=xp.max(block_sums(xp, squared), axis=(1, 2)),
        column_offsets=xp.sum(xp.sum(error, axis=1) ** 2, axis=1),
        smalls=total(is_small),
        small_error=total(error, is_small),
        small_outward=total(error * xp.sign(value), is_small),
        small_error_size=total(xp.abs(error), is_small),
        small_error_squared=total(squared, is_small),
        small_value_size=total(xp.abs(value), is_small),
        zeros=total(is_zero),
        leaks=total(is_zero & (error != 0)),
        leak_size=total(xp.abs(error), is_zero),
        lost=total(lost),
        lost_in_zero_rows=total(lost & xp.all(xp.abs(value) < RESIDUE, axis=2, keepdims=True)),
        blurred=total(is_imprecise & ~lost),
        misrounded=total(is_misrounded),
        error_size=total(xp.abs(error) * judged.allowed_rms),
        spread=total(xp.abs(in_memory - xp.roll(in_memory, 1, axis=2))),
        binade=total(judged.binade),
        allowed_rms=total(judged.allowed_rms),
    )
    return Sums(*to_numpy(xp.stack(sums)))
