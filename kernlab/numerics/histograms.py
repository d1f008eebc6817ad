"""Histograms, counts at other tolerances and the map, all from what a scan kept."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kernlab.core.errors import InputError
from kernlab.numerics.arrays import widen
from kernlab.numerics.measurement import Measurement
from kernlab.numerics.rule.tally import ERRORS, FIRST_QUOTIENT, FIRST_RATIO, QUOTIENTS, RATIOS
from kernlab.numerics.tolerances import Thresholds

KINDS = ("absolute", "relative", "ulp", "tolerance")
SLACK = 1e-6  # Of an error. A scan may work out `rtol * |ref|` in float32.
_POINTS = 2.0 ** -((np.arange(8) + 0.5) / 8)  # Evenly spread over the octave below 1.
_MIDDLE = 0.5**0.5  # Of that octave.
_OFF_GRID = 1.01  # Keeps the quotients of those points off the edges of the octaves.
_PRIOR = 0.01  # Of a point. It keeps the share of a bin that is in doubt strictly between 0 and 1.
_LARGEST_QUOTIENT = (FIRST_QUOTIENT + QUOTIENTS - 1) // 2


class _Count(NamedTuple):
    count: int  # type: ignore[assignment]
    exact: bool


class Failures(_Count):
    """How many elements would fail, and whether that is a count or an estimate from `least` to `most`."""

    least: int
    most: int

    @classmethod
    def between(cls, least: int, most: int, estimate: float) -> "Failures":
        # An estimate of 0 would be read as a promise.
        failures = cls(min(max(round(estimate), least, 1), most), least == most)
        failures.least, failures.most = least, most
        return failures


class Failing(NamedTuple):
    failures: Failures
    by_bin: np.ndarray  # How they are spread over the `Bins`.
    ratios: np.ndarray  # As `finite_ratios`, for the other tolerance. Like `by_bin`, it may be an estimate.
    measured: Measurement | None = None  # At that tolerance, unless this is an estimate.


class Bins(NamedTuple):
    """The joint histogram's bins of finite, non-zero errors. An octave n spans (2^(n-1), 2^n]."""

    counts: np.ndarray
    absolute: np.ndarray  # The octave of the error.
    relative: np.ndarray  # That of error / |ref|.
    binade: np.ndarray  # |ref| is at least 2 to this power, and below twice that.
    open: np.ndarray  # The relative error may be any larger, and |ref| any smaller.
    zeros: int
    unmatched: int  # NaNs and infinities.


class Corners(NamedTuple):
    """Errors, each with the size of its reference. A fixed tolerance that allows these allows the rest."""

    errors: np.ndarray
    sizes: np.ndarray


def joint_bins(found: Measurement) -> Bins:
    keys, counts = found.bins
    rows, columns = np.divmod(keys, QUOTIENTS)
    zeros, unmatched = rows == 0, rows == ERRORS - 1
    keep = ~(zeros | unmatched)
    octaves, quotients = rows[keep] - (ERRORS // 2 - 1), columns[keep] + FIRST_QUOTIENT
    binades, is_open = octaves - (quotients + 1) // 2, quotients // 2 == _LARGEST_QUOTIENT
    ends = int(counts[zeros].sum()), int(counts[unmatched].sum())
    return Bins(counts[keep], octaves, quotients // 2, binades, is_open, *ends)


def octaves(found: Measurement, kind: str) -> tuple[np.ndarray, np.ndarray, float]:
    """For each bin of a kind of error, its octave and count; then the octave that holds all above it."""
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    bins, format = joint_bins(found), found.format
    if kind == "tolerance":
        counts = finite_ratios(found)
        return np.flatnonzero(counts) + FIRST_RATIO, counts[counts > 0], FIRST_RATIO + RATIOS - 1
    if kind == "relative":
        return bins.relative, bins.counts, _LARGEST_QUOTIENT
    if kind == "absolute" or format.exact:
        return bins.absolute, bins.counts, np.inf
    gaps = np.maximum(bins.binade, format.min_exponent) - format.fraction_bits
    top = _LARGEST_QUOTIENT + format.fraction_bits
    return np.minimum(bins.absolute - gaps, top), bins.counts, top


def histogram(found: Measurement, kind: str) -> pd.DataFrame:
    each, counts, top = octaves(found, kind)
    bins = joint_bins(found)
    first = each.min() if len(each) else 0
    summed = np.zeros(each.max() - first + 1 if len(each) else 0, np.int64)
    np.add.at(summed, each - first, counts)
    powers = np.arange(len(summed)) + first
    lower, upper = np.ldexp(1.0, powers - 1), np.where(powers < top, np.ldexp(1.0, powers), np.inf)
    if kind == "tolerance":
        lower[powers == FIRST_RATIO] = 0.0
    columns = {
        "lower": [0.0, *lower, np.inf],
        "upper": [0.0, *upper, np.inf],
        "count": [bins.zeros, *summed, bins.unmatched],
    }
    return pd.DataFrame(columns)


def counted(found: Measurement) -> Failing:
    """The failures at the tolerance by which `found` was measured."""
    count = found.mismatches
    return Failing(Failures.between(count, count, count), own_failures(found), finite_ratios(found), found)


def bin_corners(found: Measurement) -> Corners:
    """Two rows, with the corners of each of the `Bins` that are hardest to pass.

    A bin limits the error, the size of the reference, and their quotient. The first two meet the third
    at these corners.
    """
    bins = joint_bins(found)
    if found.sampled:  # Then only the largest error is known for certain.
        return Corners(np.full((2, len(bins.counts)), found.max_abs_error), np.zeros((2, len(bins.counts))))
    with np.errstate(all="ignore"):
        error = np.minimum(np.ldexp(1.0, bins.absolute), found.max_abs_error)
        quotient = np.minimum(np.ldexp(1.0, bins.relative), found.max_rel_error)
        size = np.ldexp(1.0, bins.binade)
        errors = np.stack([error, np.minimum(error, quotient * size)])
        sizes = np.stack([np.maximum(size, error / quotient), size])
    return Corners(np.where(bins.open, error, errors), np.where(bins.open, 0.0, sizes))


def _bounds(found: Measurement, bins: Bins, rtol: float, atol: float) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and the most elements of each bin that can fail."""
    errors, sizes = bin_corners(found)
    with np.errstate(all="ignore"):
        never = (errors <= atol + rtol * sizes).all(axis=0)
        low, size, quotient = (
            np.ldexp(1.0, each) for each in (bins.absolute - 1, bins.binade, bins.relative)
        )
        # An element fails if atol / error + rtol / (error / |ref|) < 1. The first column of the table is
        # open: it also holds all smaller relative errors.
        by_relative = (atol / low + rtol / (quotient / 2) <= 1) | (low >= atol + 2 * rtol * size)
        surely = np.where(bins.relative == FIRST_QUOTIENT // 2, (rtol == 0) & (low >= atol), by_relative)
    least, most = np.where(surely & ~never, bins.counts, 0), np.where(never, 0, bins.counts)
    own = found.tolerance
    if own.rule != "auto" and found.bin_failures is not None:  # The verdict's own counts are exact.
        if rtol <= own.relative and atol <= own.absolute:
            least = np.maximum(least, own_failures(found))
        if rtol >= own.relative and atol >= own.absolute:
            most = np.minimum(most, own_failures(found))
    return least, most


def _failing_shares(
    found: Measurement, bins: Bins, chosen: np.ndarray, rtol: float, atol: float
) -> np.ndarray:
    """Take errors and references to be evenly spread, in logarithm, over what each chosen bin allows."""
    absolute, relative, binade = (
        each[chosen, None, None] for each in (bins.absolute, bins.relative, bins.binade)
    )
    with np.errstate(all="ignore"):
        low, high = np.ldexp(0.5, absolute), np.minimum(np.ldexp(1.0, absolute), found.max_abs_error)
        errors = low * (high / low) ** -np.log2(_POINTS)[:, None]
        sizes = 2 * _OFF_GRID * np.ldexp(1.0, binade) * _POINTS
        inside = np.abs(np.log2(errors / sizes) - relative + 0.5) <= 0.5
        over = inside & (errors > atol + rtol * sizes)
    return (over.sum((1, 2)) + _PRIOR) / (inside.sum((1, 2)) + 2 * _PRIOR)


def estimated(found: Measurement, rtol: float, atol: float) -> Failing:
    """The failures at another tolerance, from the joint histogram and the worst elements alone."""
    bins = joint_bins(found)
    least, most = _bounds(found, bins, rtol, atol)
    counts, unsure = least.astype(float), least < most
    counts[unsure] = _failing_shares(found, bins, unsure, rtol, atol) * bins.counts[unsure]
    counts = np.clip(counts, least, most)
    fewest, all_that_may = (bins.unmatched + int(each.sum()) for each in (least, most))
    if found.sampled and atol < found.max_abs_error:
        fewest, all_that_may = 0, found.size
    with np.errstate(over="ignore"):
        allowed = atol + rtol * np.nan_to_num(np.abs(widen(found.worst_ref)), posinf=0.0)
    known = int((found.worst_errors * (1 - SLACK) > allowed).sum())
    failures = Failures.between(max(fewest, known), all_that_may, bins.unmatched + counts.sum())
    return Failing(failures, counts, _estimated_ratios(bins, counts, rtol, atol))


def _ratio_octaves(bins: Bins, rtol: float, atol: float) -> np.ndarray:
    """About where the middle of each bin lies, as error over a fixed tolerance."""
    with np.errstate(all="ignore"):
        inverse = atol / np.ldexp(_MIDDLE, bins.absolute) + rtol / np.ldexp(_MIDDLE, bins.relative)
        return np.clip(np.ceil(-np.log2(inverse)), FIRST_RATIO, FIRST_RATIO + RATIOS - 1).astype(int)


def _estimated_ratios(bins: Bins, failed: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    octave = _ratio_octaves(bins, rtol, atol)
    passing = np.bincount(np.minimum(octave, 0) - FIRST_RATIO, bins.counts - failed, RATIOS)
    return passing + np.bincount(np.maximum(octave, 1) - FIRST_RATIO, failed, RATIOS)


def finite_ratios(found: Measurement) -> np.ndarray:
    """The counts in each octave of error over tolerance, without errors of 0 and infinite ones."""
    bins, counts = joint_bins(found), found.ratio_counts.copy()
    counts[0] -= bins.zeros
    counts[-1] -= bins.unmatched
    return counts


def nearest_fixed(found: Measurement) -> Thresholds:
    """The verdict's own `rtol` and `atol`; or for the default rule, round ones that are much like it."""
    own = found.tolerance
    if own.rule != "auto":
        return Thresholds(own.relative, own.absolute)
    terms = own.relative + own.rounding, own.absolute + own.scaled * (found.typical or 1.0)
    return Thresholds(*(float(f"{term:.2g}") for term in terms))


def own_failures(found: Measurement) -> np.ndarray:
    """The verdict's mismatches in each of the `Bins`."""
    bins = joint_bins(found)
    if found.bin_failures is not None:
        rows = found.bins[0] // QUOTIENTS
        return found.bin_failures[(rows > 0) & (rows < ERRORS - 1)]
    # Format 1 kept only their number. They are given to the bins that are furthest out.
    order = np.argsort(-_ratio_octaves(bins, *nearest_fixed(found)), kind="stable")
    reached = np.minimum(np.cumsum(bins.counts[order]), found.mismatches - bins.unmatched)
    return np.diff(reached, prepend=0)[np.argsort(order)]


def map_axes(found: Measurement) -> list[int]:
    """The axes along which errors can lie."""
    return [axis for axis, length in enumerate(found.shape) if length > 1]


def choose_axes(
    found: Measurement, x: int | None = None, y: int | None = None
) -> tuple[int | None, int | None]:
    """The axes across and down a map. Those not given are the last ones, or None if there are too few."""
    rank = len(found.shape)
    if any(axis is not None and not -rank <= axis < rank for axis in (x, y)):
        raise InputError(f"x and y must be axes of an array of shape {found.shape}, not {x} and {y}")
    x, y = (axis if axis is None else axis % rank for axis in (x, y))
    if x is not None and x == y:
        raise InputError("x and y must be different axes")
    others = [None, None, *(axis for axis in map_axes(found) if axis not in (x, y))]
    return others.pop() if x is None else x, others.pop() if y is None else y


def error_map(found: Measurement, x: int | None, y: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The largest error over tolerance, and the mismatches, in each cell along two axes (rows are `y`)."""
    others = tuple(axis for axis in range(len(found.shape)) if axis not in (x, y))
    peaks, failures = found.cell_peaks.max(others), found.cell_failures.sum(others)
    if x is not None and y is not None and x < y:
        return peaks.T, failures.T
    return np.atleast_2d(peaks), np.atleast_2d(failures)


def map_frame(found: Measurement, x: int | None, y: int | None) -> pd.DataFrame:
    x, y = choose_axes(found, x, y)
    peaks, _ = error_map(found, x, y)
    lengths = (1 if axis is None else found.cell_lengths[axis] for axis in (y, x))
    return pd.DataFrame(
        peaks, *(np.arange(n) * length for n, length in zip(peaks.shape, lengths, strict=True))
    )
