"""How far an output is from its reference, in units of the rounding noise that is to be expected.

Each element gets a standard deviation: two roundings at its local scale, or more if the reference
itself moves more when its inputs are nudged by a rounding error. The constants are fitted to the trial
in benchmarks/verification_trial.py.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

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
    everywhere: bool = False  # Nearly every row is far out, so no near tie is to blame.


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
    signs = np.random.default_rng([1, draw]).choice(np.array([-1, 1], np.float32), _PATTERN)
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
        self._ref, self._exact, self._draws = _matrix(real(ref)), format_of(ref).exact, 0
        self.latest, self.rms = np.zeros_like(self._ref), np.zeros_like(self._ref)
        self.jumps = False

    def _difference(self, moved: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            difference = (_matrix(real(moved)) - self._ref).astype(self._ref.dtype, copy=False)
        return np.where(np.isfinite(difference), difference, 0)

    def add(self, moved: np.ndarray) -> None:
        self.latest, self._draws = self._difference(moved), self._draws + 1
        self.rms = np.hypot(self.rms * math.sqrt(1 - 1 / self._draws), self.latest / math.sqrt(self._draws))

    def add_jumps(self, moved: np.ndarray, gain: float) -> None:
        """From a run nudged `gain` times as hard, keep the rows that jumped, as at a near tie in a top-k."""
        size = np.abs(self._difference(moved))
        usual = self.rms.mean(1) if size.shape[1] >= _FEW else np.maximum(self.rms.mean(1), self.rms.mean())
        jumped = self._exact | (size.mean(1) > 4 * gain * usual)
        self.jumps |= bool(size[jumped].any())
        self.rms = np.where(jumped[:, None], np.maximum(self.rms, size), self.rms)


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


def excess(
    out: np.ndarray, ref: np.ndarray, unit: float, scatter: Scatter | None, source: np.ndarray | None
) -> Excess:
    """The worst of the tests, over blocks of rows. `source` is an input of the output's shape, if any."""
    least = max(format_of(each).part.smallest for each in (out, ref) if not format_of(each).exact)
    sides = [out, ref, source, *((scatter.rms, scatter.latest) if scatter else (None, None))]
    matrices: list[Any] = [None if each is None else _matrix(real(each)) for each in sides]
    height, width = matrices[1].shape
    pieces = max(1, min(height * width // _BLOCK, height // 64))
    edges = np.arange(pieces + 1) * height // pieces
    blocks = ([each if each is None else each[a:b] for each in matrices] for a, b in pairwise(edges))
    with np.errstate(all="ignore"):
        found = [_block_excess(unit, least, *block) for block in blocks]
    worst = max(found, key=lambda each: each.ratio)
    return worst._replace(max_error=max(each.max_error for each in found))


def _block_excess(
    unit: float, least: float, out: Any, ref: Any, source: Any, moved: Any, latest: Any
) -> Excess:
    error = out - ref
    top, largest = _peak(ref), _peak(error)
    if not (top < _MASK and largest < math.inf):
        agreed = (out == ref) | (np.isnan(out) & np.isnan(ref))
        if not (agreed | np.isfinite(error)).all():
            return Excess(math.inf, "finite", math.inf)
        error = np.where(agreed, 0, error)
        ref = np.where(agreed & ~((ref > -_MASK) & (ref < 1e30)), 0, ref)
        top, largest = _peak(ref), _peak(error)
    if largest == 0:
        return Excess(0.0, "rms", 0.0, 0.0)
    # In units of the largest value and of its rounding noise, no square overflows.
    top = max(top or largest, float(np.finfo(ref.dtype).tiny) / unit)
    step = top * unit * _SIGMA

    def scaled(values: np.ndarray, by: float) -> np.ndarray:
        return (values / by).astype(np.float32, copy=False)

    ref, error = scaled(ref, top), scaled(error, step)
    squares, zeros = ref * ref, ref == 0
    signal = float(squares.mean())
    variance = (squares + _local_mean(squares, zeros)) / 2
    variance += np.float32(min(least / step, 1e15) ** 2 + 1e-30)
    if source is not None:  # In `x * (1 + erf(x))`, a tiny result carries the rounding error of `x`.
        variance += np.fmin(np.square(scaled(source, 8 * top)), signal)
    if moved is not None:
        moved, latest = np.square(np.minimum(scaled(moved, step), 1e15)), scaled(latest, step)
        variance = np.maximum(variance, np.maximum(_local_mean(moved, zeros), moved / 2))
    weight = 1 / np.sqrt(variance)
    errors = error * weight
    tests = dict(_tests(errors, ref * weight, None if latest is None else latest * weight))
    ratio = max(math.inf if math.isnan(each) else each for each, _ in tests.values())
    # The plainest account of a failure is the first test that fails and sees most of the error.
    failed = [test for test, (over, _) in tests.items() if not over <= 1]
    test = next((test for test in failed if tests[test][1] > 0.8), failed[0] if failed else "rms")
    size = math.sqrt(signal) / (unit * _SIGMA) or math.ulp(0)
    typical = math.sqrt(_quantile(variance.flat[:: max(1, variance.size // 251)], 0.5)) * step
    far = ratio > 1 and len(ref) >= _FEW and _quantile(np.abs(errors).mean(1), 0.05) > 3 * RMS_LIMIT
    return Excess(ratio, test, largest, _rms(error) / size, math.sqrt(variance.mean()) / size, typical, far)


def _peak(values: np.ndarray) -> float:
    return float(np.maximum(values.max(), -values.min()))


def _quantile(values: np.ndarray, share: float) -> float:
    """Ten times as fast as NumPy's on the short vectors that it is used for."""
    return float(np.sort(values)[int(share * len(values))])


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.einsum("i,i->", values.ravel(), values.ravel(), dtype=np.float64) / values.size)


def _local_mean(squares: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """Row factors times column factors, fitted in turns so that one huge value misleads neither.

    A channel that an activation has all but switched off still has the noise of the others. So no column
    counts as smaller than most, nor does a row that is mostly zeros.
    """
    height, width = squares.shape
    if width < _FEW:
        return squares.mean(0 if height >= _FEW else None, keepdims=True)
    rows, columns = squares.mean(1) + 1e-30, np.ones(width, np.float32)
    if height >= _FEW:
        for _ in range(2):
            columns = (1 / rows) @ squares / height + 1e-20
            rows = squares @ (1 / np.maximum(columns, 1e-6 * _quantile(columns, 0.75))) / width + 1e-30
        columns = np.maximum(columns, _quantile(columns, 0.75))
    if zeros.any() and (alive := rows[rows > 1e-25]).size:
        rows = np.where(zeros.sum(1) > 0.75 * width, np.maximum(rows, _quantile(alive, 0.5)), rows)
    return rows[:, None] * columns


def _constant_share(values: np.ndarray | None, axis: int) -> float:
    return 0.0 if values is None else _rms(values.mean(axis)) / (_rms(values) or 1)


def _tests(
    errors: np.ndarray, ref: np.ndarray, noise: np.ndarray | None
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each test, its statistic over its limit, and the share of the error that it accounts for.

    All three arrays are in standard deviations.
    """
    height, width = errors.shape
    squares, overall = errors * errors, _rms(errors) or 1.0
    lines = ((0, height, "column"), (1, width, "row"))
    constant = [_constant_share(ref, axis) for axis in (0, 1)]

    def limit(n: float) -> float:
        return RMS_LIMIT + (ELEMENT_LIMIT - RMS_LIMIT) / math.sqrt(n)

    # Rounding errors average out, and a fault's do not, unless the rows or the noise are alike too.
    if (size := _rms(ref) * ref.size) and ref.size >= _FEW:
        alike = 0 if noise is None else abs(float(np.vdot(noise, ref))) / size / (_rms(noise) or 1)
        slope = abs(float(np.vdot(errors, ref))) / size
        yield "scale", (slope / (1.5 + RMS_LIMIT * max(4 / math.sqrt(ref.size), 2 * alike)), slope / overall)
    for axis, n, line in lines:
        if n >= _FEW:
            offset, by_chance = _rms(errors.mean(axis)), max(1 / math.sqrt(n), _constant_share(noise, axis))
            allowed = 1 + max(limit(errors.size // n) * by_chance, 1.5 * constant[axis] ** 2)
            yield f"{line} offset", (offset / allowed, offset / overall)
    yield "rms", (overall / (RMS_LIMIT * (1 + 2.5 / math.sqrt(errors.size))), 1.0)
    for axis, n, line in lines if min(height, width) >= 4 else ():
        independent = 1 / (1 / n + constant[axis] ** 4)  # Equal rows, as of padding, have equal errors.
        yield line, (math.sqrt(squares.mean(axis).max()) / (1.5 * limit(independent)), 1.0)
    yield "element", (math.sqrt(squares.max()) / ELEMENT_LIMIT, 1.0)
