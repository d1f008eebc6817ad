"""How far an output is from its reference, in units of the rounding noise that is to be expected.

Each element gets a standard deviation: two roundings at its local scale, or more if the reference
itself moves more when its inputs are nudged by a rounding error. The constants are fitted to the trial
in benchmarks/verification_trial.py.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import format_of, widen
from kernlab.numerics.formats import FORMATS, Format

RMS_LIMIT = 2.5  # Standard deviations, for a whole output.
ELEMENT_LIMIT = 5 * RMS_LIMIT
_SIGMA = 0.85  # Of the unit roundoff: twice the RMS error of one rounding.
_NUDGE = 1.5  # Of the unit roundoff: enough to move any value by one step.
_BLOCK = 1 << 18  # Elements judged at once, so that temporaries stay in cache.
_FEW = 16  # Fewer values than this say little about the scale of their row or column.
_MASK = 9900  # Attention masks are filled with -1e4 or less, which is no guide to the scale.
_PATTERN = 65521  # A prime, so that the pattern lines up with no row.


class Excess(NamedTuple):
    """`ratio` is above 1 if the output is wrong; `test` names the statistic that gave it."""

    ratio: float
    test: str
    max_error: float = math.nan
    relative_error: float = math.nan  # RMS, as a share of the reference's RMS.
    relative_noise: float = math.nan
    sigma: float = 0.0  # A typical element's standard deviation.


def working_unit(format: Format, terms: int) -> float:
    """The relative error that is allowed for one step. Sums run in 32 or 64 bits, so those get more."""
    if format.unit > FORMATS["float32"].unit:
        return min(format.unit, 2.0**-6)
    return format.unit * max(32, math.sqrt(terms) / 2) * (64 if format.part.bits > 32 else 1)


def real(array: np.ndarray) -> np.ndarray:
    """Any array as float32 or float64. A complex number's parts go side by side."""
    format = format_of(array)
    if format.kind == "complex":
        return np.ascontiguousarray(widen(array)).view(np.float64)
    return array.astype(np.float64 if format.exact or format.bits > 32 else np.float32, copy=False)


def can_nudge(values: np.ndarray, even_whole: bool = False) -> bool:
    """Masks, positions and counts are often floats, but whole ones, and carry no rounding error."""
    format = format_of(values)
    if format.exact or format.part.bits < 16 or format.dtype.names:
        return False
    sample = real(values.flat[:: max(1, values.size // 1021)])
    return bool(sample.any() if even_whole else (sample != np.rint(sample)).any())


@lru_cache(maxsize=32)
def _signs(draw: int, one_in: int) -> np.ndarray:
    turns = np.random.default_rng(draw // one_in).integers(0, one_in, _PATTERN)
    signs = np.random.default_rng([1, draw]).choice(np.float32([-1, 1]), _PATTERN)
    return np.tile(signs * (turns == draw % one_in), 2)


def nudged(values: np.ndarray, unit: float, draw: int, which: int, one_in: int = 3) -> np.ndarray:
    """`values` with one in three moved by a rounding error. Three draws in a row move every one."""
    start = which * 7919 % _PATTERN  # Two arrays of a call must not move alike.
    signs = np.resize(_signs(draw, one_in)[start : start + min(_PATTERN, values.size)], values.shape)
    wide = values if format_of(values).kind == "complex" else real(values)
    with np.errstate(all="ignore"):
        moved = np.asarray(wide + wide * (signs * (_NUDGE * unit)))
        return np.where(np.abs(moved) <= format_of(values).highest, moved, wide).astype(values.dtype)


class Scatter:
    """How one output of the reference has moved over the nudged runs so far."""

    def __init__(self, ref: np.ndarray) -> None:
        self._ref, self._draws = _matrix(real(ref)), 0
        self.latest, self.rms = np.zeros_like(self._ref), np.zeros_like(self._ref)

    def add(self, moved: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            difference = (_matrix(real(moved)) - self._ref).astype(self._ref.dtype, copy=False)
            self.latest = np.where(np.isfinite(difference), difference, 0)
            self._draws += 1
            self.rms = np.hypot(
                self.rms * math.sqrt(1 - 1 / self._draws), self.latest / math.sqrt(self._draws)
            )


def _matrix(array: np.ndarray) -> np.ndarray:
    shape = [length for length in array.shape if length > 1]
    return array.reshape(-1, shape[-1] if len(shape) > 1 else 1)


def exact_excess(out: np.ndarray, ref: np.ndarray, scatter: Scatter | None) -> Excess:
    """Indices and counts must be equal, except where a rounding error in the inputs changes them too."""
    wrong = _matrix(np.asarray(out != ref))
    excused = np.count_nonzero(wrong & (scatter.rms > 0)) if scatter else 0
    others = np.count_nonzero(wrong) - excused
    ratio = others / (excused / 4) if excused else math.inf if others else 0.0
    largest = float(np.abs(_matrix(real(out)) - _matrix(real(ref))).max())
    return Excess(ratio, "exact", largest, float(wrong.mean()))


def excess(out: np.ndarray, ref: np.ndarray, unit: float, scatter: Scatter | None) -> Excess:
    """The worst of the tests, over blocks of rows."""
    least = max(format_of(each).part.smallest for each in (out, ref) if not format_of(each).exact)
    outs, refs = _matrix(real(out)), _matrix(real(ref))
    pieces = max(1, min(refs.size // _BLOCK, len(refs) // 64))
    edges = np.arange(pieces + 1) * len(refs) // pieces
    found = []
    with np.errstate(all="ignore"):
        for rows in map(slice, edges[:-1], edges[1:]):
            moves = scatter and (scatter.rms[rows], scatter.latest[rows])
            found.append(_block_excess(outs[rows], refs[rows], unit, least, moves))
    worst = max(found, key=lambda each: each.ratio)
    return worst._replace(max_error=max(each.max_error for each in found))


def _block_excess(
    out: np.ndarray, ref: np.ndarray, unit: float, least: float, moves: tuple[np.ndarray, np.ndarray] | None
) -> Excess:
    error = out - ref
    top = float(max(ref.max(), -ref.min()))
    if not (top < _MASK and np.isfinite(error).all()):
        agreed = (out == ref) | (np.isnan(out) & np.isnan(ref))
        if not (agreed | np.isfinite(error)).all():
            return Excess(math.inf, "finite", math.inf)
        error = np.where(agreed, 0, error)
        ref = np.where(agreed & ~(np.isfinite(ref) & (ref > -_MASK) & (ref < 1e30)), 0, ref)
        top = float(np.abs(ref).max())
    largest = float(max(error.max(), -error.min()))
    if largest == 0:
        return Excess(0.0, "rms", 0.0, 0.0)
    # In units of the largest value and of one rounding, no square overflows.
    top = max(top or largest, float(np.finfo(ref.dtype).tiny) / unit)
    step = top * unit * _SIGMA
    ref, error = (ref / top).astype(np.float32, copy=False), (error / step).astype(np.float32, copy=False)
    squares, zeros = ref * ref, ref == 0
    variance = (squares + _local_mean(squares, zeros)) / 2 + np.float32(min(least / step, 1e15) ** 2 + 1e-30)
    latest = None
    if moves:
        moved, latest = (np.minimum(np.abs(moves[0] / step), 1e15).astype(np.float32) ** 2, moves[1] / step)
        variance = np.maximum(variance, np.maximum(_local_mean(moved, zeros), moved / 2))
    weight = 1 / np.sqrt(variance)
    tests = _tests(error * weight, ref * weight, None if latest is None else latest * weight)
    ratio, test = max((math.inf if math.isnan(ratio) else ratio, test) for ratio, test in tests)
    signal = math.sqrt(squares.mean()) / (unit * _SIGMA) or math.ulp(0)
    noise = math.sqrt(variance.mean())
    typical = math.sqrt(np.median(variance.flat[:: max(1, variance.size // 251)])) * step
    return Excess(ratio, test, largest, _rms(error) / signal, noise / signal, typical)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.einsum("i,i->", values.ravel(), values.ravel(), dtype=np.float64) / values.size)


def _local_mean(squares: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """A factor for each row times one for each column, fitted in turns so that one huge value misleads neither."""
    height, width = squares.shape
    rows, columns = np.ones(height, np.float32), np.ones(width, np.float32)
    if height < _FEW and width < _FEW:
        return squares.mean(keepdims=True)
    for _ in range(2 if min(height, width) >= _FEW else 1):
        if width >= _FEW:
            rows = _revived(squares @ (1 / columns) / width, zeros, 1)
        if height >= _FEW:
            columns = _revived((1 / rows) @ squares / height, zeros, 0)
    return rows[:, None] * columns


def _revived(factors: np.ndarray, zeros: np.ndarray, axis: int) -> np.ndarray:
    """A channel that a ReLU has all but switched off is as noisy as the others once it comes on."""
    if (
        zeros.any()
        and (dead := zeros.mean(axis, np.float32) > 0.75).any()
        and (alive := factors[factors > 1e-25]).size
    ):
        factors = np.where(dead, np.maximum(factors, np.median(alive)), factors)
    return np.maximum(factors, max(1e-30, 1e-20 * factors.max()))


def _tests(errors: np.ndarray, ref: np.ndarray, noise: np.ndarray | None) -> Iterator[tuple[float, str]]:
    """Each statistic over its limit. All three arrays are in standard deviations."""
    height, width = errors.shape
    squares = errors * errors

    def limit(n: int) -> float:
        return RMS_LIMIT + (ELEMENT_LIMIT - RMS_LIMIT) / math.sqrt(n)

    yield math.sqrt(squares.max()) / ELEMENT_LIMIT, "element"
    yield math.sqrt(squares.mean()) / limit(errors.size), "rms"
    # Rounding errors average out, and a fault's do not, unless the rows or the noise are alike too.
    for axis, n, line in ((0, height, "column"), (1, width, "row")):
        if min(height, width) >= 4:
            yield math.sqrt(squares.mean(axis).max()) / (1.5 * limit(n)), line
        if n >= _FEW:
            alike = (_rms(each.mean(axis)) / (_rms(each) or 1) for each in (ref, noise) if each is not None)
            allowed = 1 + limit(errors.size // n) * max(1 / math.sqrt(n), *alike)
            yield _rms(errors.mean(axis)) / allowed, f"{line} offset"
    if size := _rms(ref) * ref.size:
        alike_ref = 0 if noise is None else abs(float(np.vdot(noise, ref))) / size / (_rms(noise) or 1)
        allowed = 1.5 + RMS_LIMIT * max(4 / math.sqrt(ref.size), 2 * alike_ref)
        yield abs(float(np.vdot(errors, ref))) / size / allowed, "scale"
