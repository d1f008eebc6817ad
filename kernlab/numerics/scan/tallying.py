"""`rule/tally.py` for some tiles: statistics, histograms, the map and the worst elements, in float64."""

import math

import numpy as np

from kernlab.core.jit import helper, inlined, jit
from kernlab.numerics.rule import tally as kept
from kernlab.numerics.rule.tally import Cells, Tally
from kernlab.numerics.rule.tiles import Tiling
from kernlab.numerics.scan.loading import corner, is_matched
from kernlab.numerics.scan.machine import binade_of, bits, from_bits, larger, read, summing
from kernlab.numerics.scan.records import COPIES, Record
from kernlab.numerics.scan.sources import Source

_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # Of float64.
_FRACTION = (1 << _FRACTION_BITS) - 1  # Added to a float's bits, it rounds the exponent up.


@summing
def _subtract(row: Record, width: int, rule: Record, sums: Record) -> None:
    """Fill in the sizes of the errors, and leave only finite references."""
    outs, refs, errors, total = row.outs, row.refs, row.errors, 0.0
    for at in range(width):
        error = errors[at] = abs(outs[at] - refs[at])
        total += error
    if total < math.inf:
        sums.error += total
        return
    for at in range(width):
        out, ref, error = outs[at], refs[at], errors[at]
        error = errors[at] = error if error < math.inf else (0.0 if is_matched(out, ref, rule) else math.inf)
        refs[at] = ref if abs(ref) < math.inf else 0.0
        sums.error += error
        sums.out_nans += out != out
        sums.out_infs += abs(out) == math.inf
        sums.ref_nans += ref != ref
        sums.ref_infs += abs(ref) == math.inf


@helper
def _rate(row: Record, tolerances: np.ndarray, rule: Record, maxima: Record) -> float:
    """Fill in each error over its tolerance, raise the maxima, and return the row's largest ratio."""
    refs, errors, used, ratios, peaks = row.refs, row.errors, row.tolerances, row.ratios, row.peaks
    automatic, relative, absolute, least_normal = (
        rule.automatic,
        rule.relative,
        rule.absolute,
        rule.least_normal,
    )
    peak = 0.0
    for at in range(len(tolerances)):
        error = errors[at]
        tolerance = used[at] = tolerances[at] if automatic else relative * abs(refs[at]) + absolute
        is_usual = (tolerance > 0) & (error < math.inf)
        ratio = ratios[at] = (
            error / tolerance if is_usual else (2 + kept.NO_TOLERANCE * error if error > 0 else 0.0)
        )
        peak, peaks[at] = larger(peak, ratio), larger(peaks[at], ratio)
    largest, per_binade, most_relative, is_record = maxima.absolute, maxima.per_binade, maxima.relative, 0
    for at in range(len(tolerances)):
        error, ref = errors[at], refs[at]
        largest = larger(largest, error)
        per_binade = larger(per_binade, error * _reciprocal(larger(binade_of(ref), least_normal)))
        is_record += (error > most_relative * abs(ref)) & (ref != 0)
    for at in range(len(tolerances) if is_record else 0):  # Dividing is slow, and few rows set a record.
        most_relative = larger(most_relative, errors[at] / abs(refs[at]) if refs[at] != 0 else 0.0)
    maxima.absolute, maxima.per_binade, maxima.relative = largest, per_binade, most_relative
    return peak


@inlined
def _reciprocal(power_of_two: float) -> np.float64:
    return from_bits((2 * _EXPONENT_BIAS << _FRACTION_BITS) - bits(power_of_two))


@inlined
def _exponent(word: int) -> np.int32:
    """Of a float64's bits, or of a difference of two. By way of 32 bits, which have signed vector shifts."""
    return np.int32(np.int32(np.uint64(word) >> np.uint64(32)) >> (_FRACTION_BITS - 32))


@helper
def _count(row: Record, width: int, joint: np.ndarray) -> None:
    """Octaves are read off the exponent bits, and a difference of bits gives the octave of a quotient."""
    refs, errors, ratios = row.refs, row.errors, row.ratios
    joint_bins, ratio_bins, ratio_counts = row.joint_bins, row.ratio_bins, row.ratio_counts
    for at in range(width):
        error, size = bits(errors[at]) + _FRACTION, bits(abs(refs[at]))
        octave = _exponent(error)
        quotient = np.int32(_exponent(error - size) + octave - _exponent(size) - kept.FIRST_QUOTIENT)
        # Errors of 0 are spread over their row. The choice comes before the clip, as that is faster.
        column = quotient if octave else np.int32(at & (kept.QUOTIENTS - 1))
        joint_bins[at] = octave * kept.QUOTIENTS + _clip(column, kept.QUOTIENTS)
    for at in range(width):
        octave = np.int32(_exponent(bits(ratios[at]) + _FRACTION) - _EXPONENT_BIAS - kept.FIRST_RATIO)
        ratio_bins[at] = _clip(octave, kept.RATIOS) * COPIES + (at & (COPIES - 1))
    for at in range(width):
        joint[joint_bins[at]] += 1
        ratio_counts[ratio_bins[at]] += 1


@inlined
def _clip(index: np.int32, length: int) -> np.int32:
    index = index if index > 0 else np.int32(0)
    return index if index < np.int32(length) else np.int32(length - 1)


@inlined
def _outranks(ratio: float, place: int, element: Record) -> bool:
    return ratio > element.ratio or (ratio == element.ratio and place < element.place)


@helper
def _rank(row: Record, width: int, first_place: int, worst: np.ndarray) -> None:
    """Backwards, so that a rising error is cheap."""
    for at in range(width - 1, -1, -1):
        ratio, place, slot = row.ratios[at], first_place + at, kept.WORST
        while slot and _outranks(ratio, place, worst[slot - 1]):
            slot -= 1
            if slot + 1 < kept.WORST:
                worst[slot + 1] = worst[slot]
        if slot < kept.WORST:
            element = worst[slot]
            element.place, element.ratio = place, ratio
            element.error, element.tolerance = row.errors[at], row.tolerances[at]


@helper
def _flush(
    row: Record, width: int, left: int, shift: int, cell_peaks: np.ndarray, cell_failures: np.ndarray
) -> None:
    """Move what the columns have gathered into a row of the map's cells."""
    start = 0
    while start < width:
        cell = (left + start) >> shift
        stop = min(width, ((cell + 1) << shift) - left)
        peaks, failures, peak, failed = row.peaks[start:], row.failures[start:], cell_peaks[cell], 0
        for at in range(stop - start):
            peak, peaks[at] = larger(peak, peaks[at]), 0.0
        for at in range(stop - start if peak > 1 else 0):
            failed, failures[at] = failed + failures[at], 0
        cell_peaks[cell], start = peak, stop
        cell_failures[cell] += failed


@jit
def tally_tiles(
    out: Source,
    ref: Source,
    tiling: Tiling,
    first: int,
    stop: int,
    rule: Record,
    tolerances: np.ndarray,
    row: Record,
    cells: Cells,
    tally: Tally,
) -> None:
    """For the default rule, `tolerances` has been filled in by `judge_tiles`."""
    joint, failed_joint, worst, of_row = tally.joint, tally.failed_joint, tally.worst, cells.of_row
    for tile in range(first, stop):
        band, part = tile // tiling.across, tile % tiling.across
        # What a tile shares with the one before it has been counted.
        (top, tile_left), left = corner(tiling, tile), part * tiling.width
        width, bottom = tile_left + tiling.width - left, top + tiling.height
        for line in range(band * tiling.height, bottom):
            read(out, line, left, row.outs[:width])
            read(ref, line, left, row.refs[:width])
            _subtract(row, width, rule, tally.sums[0])
            end = ((tile - first) * tiling.height + line - top + 1) * tiling.width
            peak = _rate(row, tolerances[end - width : end], rule, tally.maxima[0])
            _count(row, width, joint)
            if _outranks(peak, line * tiling.columns + left, worst[kept.WORST - 1]):
                _rank(row, width, line * tiling.columns + left, worst)
            if peak > 1:
                tally.failed_rows[line] = True
                for at in range(width):
                    if row.ratios[at] > 1:
                        tally.failed_columns[left + at] = True
                        row.failures[at] += 1
                        failed_joint[row.joint_bins[at]] += 1
            if line + 1 == bottom or of_row[line + 1] != of_row[line]:
                cell = of_row[line]
                _flush(row, width, left, cells.shift, tally.cell_peaks[cell:], tally.cell_failures[cell:])
