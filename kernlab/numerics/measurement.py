"""One pass over two arrays, and everything that is kept from it."""

import itertools
import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kernlab.numerics.arrays import Array, format_of, namespace_of, on_its_device, spaced, take, widen
from kernlab.numerics.formats import FORMATS, Format
from kernlab.numerics.rule import tally as portable
from kernlab.numerics.rule.elements import Job
from kernlab.numerics.rule.factor import unexplained_factor
from kernlab.numerics.rule.limits import BASELINE_PATTERN
from kernlab.numerics.rule.patterns import CLIFF, SPREAD_TEST
from kernlab.numerics.rule.reasons import Pattern, whole_box, worst_pattern
from kernlab.numerics.rule.scale import is_ordinary
from kernlab.numerics.rule.tally import NO_TOLERANCE, QUOTIENTS, Tally
from kernlab.numerics.rule.tiles import box_of
from kernlab.numerics.scan.sources import is_readable
from kernlab.numerics.tolerances import Tolerance

_SURVEYED = 512  # Elements of the reference that give its typical size.
# Array operations judge this many elements in a few milliseconds. The compiled loops take a second to load,
# and several to compile, so they wait until the calls are so many that they look like a test suite's.
_SMALL, _EARLY_CALLS = 1 << 16, 16
_BASELINES_SCANNED = 3
_small_calls = itertools.count()


@dataclass(frozen=True, repr=False, eq=False)
class Measurement:
    """The findings of a scan. It refers to neither array, so both may be overwritten afterwards."""

    shape: tuple[int, ...]
    out_dtype: str
    ref_dtype: str
    tolerance: Tolerance
    mismatches: int
    max_abs_error: float
    mean_abs_error: float
    max_rel_error: float
    max_ulp_error: float
    nan_count: int
    inf_count: int
    ref_nan_count: int
    ref_inf_count: int
    constant_reference: bool
    typical: float  # The median size of the reference's non-zero values, from a sample.
    bins: np.ndarray  # The bins in use of the joint histogram, and their counts, as two rows.
    ratio_counts: np.ndarray
    sampled: bool  # Only in files of format 1: the bulk of the histograms was estimated from a sample.
    cell_lengths: tuple[int, ...]
    cell_peaks: np.ndarray
    cell_failures: np.ndarray
    box: np.ndarray  # For each axis, the start and stop of the indices of mismatches.
    worst_places: np.ndarray
    worst_out: np.ndarray
    worst_ref: np.ndarray
    worst_errors: np.ndarray
    worst_tolerances: np.ndarray
    worst_ratios: np.ndarray  # Error over tolerance; see `NO_TOLERANCE`.
    pattern: Pattern | None = None  # Only if there is no mismatch.
    noise_share: float = 0.0
    bin_failures: np.ndarray | None = None  # The mismatches in each of `bins`. Format 1 did not keep them.

    @property
    def passed(self) -> bool:
        return self.mismatches == 0 and self.pattern is None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def format(self) -> Format:
        """Whose ulps the errors are counted in: the output's type, or that of its real part."""
        return FORMATS[self.out_dtype].part

    @property
    def max_error_over_tolerance(self) -> float:
        return self.pattern.over_limit if self.pattern else float(self._worst_ratios[0])

    @property
    def _worst_ratios(self) -> np.ndarray:
        return np.where((self.worst_tolerances == 0) & (self.worst_errors > 0), np.inf, self.worst_ratios)

    def index_of(self, place: int) -> tuple[int, ...]:
        return tuple(int(each) for each in np.unravel_index(place, self.shape))

    @cached_property
    def worst(self) -> pd.DataFrame:
        errors = self.worst_errors
        sizes = np.nan_to_num(np.abs(widen(self.worst_ref)), posinf=0.0)
        with np.errstate(all="ignore"):
            columns = {
                "index": [self.index_of(place) for place in self.worst_places],
                "out": self.worst_out,
                "ref": self.worst_ref,
                "abs_error": errors,
                "rel_error": np.where(errors > 0, errors / sizes, 0.0),
                "ulp_error": errors / self.format.ulp(sizes),
                "tolerance": self.worst_tolerances,
                "error_over_tolerance": self._worst_ratios,
                "passed": self.worst_ratios <= 1,
            }
        return pd.DataFrame(columns)


def is_worth_compiling(size: int) -> bool:
    """Whether to judge an array in host memory with the compiled loops. It counts the calls."""
    return "kernlab.numerics.scan.host" in sys.modules or size > _SMALL or next(_small_calls) >= _EARLY_CALLS


def _scan(job: Job, shape: tuple[int, ...]) -> Tally:
    scan = portable.scan
    on_host = isinstance(job.out, np.ndarray) and (job.rule.automatic or job.noise is None)
    if on_host and is_readable(job.out) and is_readable(job.ref) and is_worth_compiling(job.out.size):
        from kernlab.numerics.scan import host

        scan = host.scan
    tally = portable.new_tally(job.tiling, math.prod(portable.cell_counts_of(shape)))
    scan(job, portable.cells_of(shape), tally)
    return tally


def measure(job: Job, shape: tuple[int, ...], tolerance: Tolerance) -> Measurement:
    """Judge the matrices of `job`, which stand for arrays of `shape`."""
    size, format = math.prod(shape), format_of(job.out)
    sample = widen(_at(job.ref, spaced(_SURVEYED, size)))
    typical = _typical(sample)
    job = job._replace(rule=job.rule._replace(usual=typical if typical < job.rule.ceiling else 0.0))
    tally = _scan(job, shape)
    sums, maxima, worst = tally.sums[0], tally.maxima[0], tally.worst[tally.worst["ratio"] >= 0]
    if job.rule.equal_nan and sums["out_nans"] == size:  # Nothing but NaNs is never a result.
        return measure(job._replace(rule=job.rule._replace(equal_nan=False)), shape, tolerance)
    mismatches, cells = int(tally.cell_failures.sum()), portable.cell_counts_of(shape)
    pattern = None if mismatches else _pattern(job, shape, tally) or _factor_under_noise(job, shape)
    tally.joint[0], tally.joint[1:QUOTIENTS] = tally.joint[:QUOTIENTS].sum(), 0  # One bin for errors of 0.
    used = np.flatnonzero(tally.joint != 0)
    failed = (
        np.flatnonzero(each) if mismatches else each[:0] for each in (tally.failed_rows, tally.failed_columns)
    )
    largest = float(maxima["absolute"])
    return Measurement(
        shape,
        format.name,
        format_of(job.ref).name,
        tolerance,
        mismatches=mismatches,
        max_abs_error=largest,
        mean_abs_error=float(sums["error"]) / size,
        max_rel_error=float(maxima["relative"]) if largest < math.inf else math.inf,
        max_ulp_error=largest if format.exact else float(maxima["per_binade"]) * 2.0**format.fraction_bits,
        nan_count=int(sums["out_nans"]),
        inf_count=int(sums["out_infs"]),
        ref_nan_count=int(sums["ref_nans"]),
        ref_inf_count=int(sums["ref_infs"]),
        constant_reference=size > 1 and bool((sample == sample[0]).all()) and _is_constant(job.ref),
        typical=typical,
        bins=np.stack([used, tally.joint[used]]),
        ratio_counts=tally.ratios,
        sampled=False,
        cell_lengths=portable.cell_lengths_of(shape),
        cell_peaks=np.where(tally.cell_peaks > math.sqrt(NO_TOLERANCE), np.inf, tally.cell_peaks).reshape(
            cells
        ),
        cell_failures=tally.cell_failures.reshape(cells),
        box=pattern.box if pattern else box_of(shape, *failed),
        worst_places=worst["place"],
        worst_out=_printable(_at(job.out, worst["place"])),
        worst_ref=_printable(_at(job.ref, worst["place"])),
        worst_errors=worst["error"],
        worst_tolerances=worst["tolerance"],
        worst_ratios=worst["ratio"],
        pattern=pattern,
        bin_failures=tally.failed_joint[used],
    )


def _ratios(tally: Tally) -> np.ndarray:
    """A row of `Patterns` for each tile. A test whose sums overflowed, on fillers, says nothing."""
    return np.where(tally.patterns > 0, tally.patterns, 0.0).reshape(-1, tally.patterns.shape[-1])


def _pattern(job: Job, shape: tuple[int, ...], tally: Tally) -> Pattern | None:
    """A pattern that the baselines show too is no sign of a fault."""
    ratios = _ratios(tally)
    slack = np.ones(ratios.shape[1])
    if job.is_update:  # Values that all start alike, as running variances do, differ by little but rounding.
        slack[SPREAD_TEST] = math.inf
    for baseline in job.baselines[:_BASELINES_SCANNED]:
        if (ratios / slack > 1).any() and not (
            own := _scan(job._replace(out=baseline), shape)
        ).cell_failures.any():
            shown = _ratios(own).max(0)
            slack = np.maximum(slack, BASELINE_PATTERN * shown)
            if shown[CLIFF] > 0:  # How many values a kernel loses, if it loses any, is much down to chance.
                slack[CLIFF] = math.inf
    return worst_pattern(job, shape, ratios / slack)


def _factor_under_noise(job: Job, shape: tuple[int, ...]) -> Pattern | None:
    """Baselines that only scatter do not excuse an output that is plainly the reference times a factor."""
    if not (job.baselines and job.rule.automatic):
        return None
    places = spaced(_SURVEYED, math.prod(shape))
    out, ref = (widen(_at(each, places)) for each in (job.out, job.ref))
    baselines = (widen(_at(each, places)) for each in job.baselines)
    if over_limit := unexplained_factor(out, ref, baselines, job.rule):
        alone = _scan(job._replace(noise=None, baselines=()), shape)  # A baseline never tightens the rule.
        if alone.cell_failures.any() or (_ratios(alone) > 1).any():
            return Pattern("factor", over_limit, whole_box(shape))
    return None


def transposed(found: Measurement, axes: list[int]) -> Measurement:
    """The same findings, for the arrays with their axes in another order."""
    shape = tuple(found.shape[axis] for axis in axes)
    index = np.unravel_index(found.worst_places, found.shape)
    return replace(
        found,
        shape=shape,
        cell_lengths=tuple(found.cell_lengths[axis] for axis in axes),
        cell_peaks=found.cell_peaks.transpose(axes),
        cell_failures=found.cell_failures.transpose(axes),
        box=found.box[axes],
        worst_places=np.ravel_multi_index(tuple(index[axis] for axis in axes), shape),
        pattern=found.pattern and found.pattern._replace(box=found.box[axes]),
    )


def _at(matrix: Array, places: np.ndarray) -> np.ndarray:
    return take(matrix, np.divmod(places, matrix.shape[1]))


def _is_constant(matrix: Array) -> bool:
    with on_its_device(matrix):
        return bool(namespace_of(matrix).all(matrix == matrix[:1, :1]))


def _typical(sample: np.ndarray) -> float:
    values = np.abs(sample) if np.iscomplexobj(sample) else sample
    with np.errstate(over="ignore"):
        counted = (values != 0) & is_ordinary(np, values[None, None], math.inf)[0, 0]
    sizes = np.sort(np.abs(values[counted]))
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else 0.0


def _printable(values: np.ndarray) -> np.ndarray:
    """The same values in a type that pandas knows."""
    if values.dtype.kind in "iu":
        return values.astype(values.dtype.name)
    return values.astype(np.int8) if format_of(values).exact else widen(values)
