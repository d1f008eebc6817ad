"""The first half of the rule: each error must be small."""

import math
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import Array, Namespace, format_of, namespace_of, widen
from kernlab.numerics.rule.limits import LEAST_SCALE, NOISE_PEAK, NOISE_RMS, OWN_SCALE, WHOLE, Rule
from kernlab.numerics.rule.scale import is_ordinary, local_scale
from kernlab.numerics.rule.tiles import Chunk, Tiling

POWERS = np.ldexp(1.0, np.arange(-1022, 1024))  # Array libraries share no `frexp`, but all can search.
_LOW_BITS = 2047  # Without these, a 64-bit integer fits in a float64.


class Job(NamedTuple):
    """What is to be judged. The arrays are matrices of the tiling's shape, in one memory."""

    tiling: Tiling
    rule: Rule
    out: Array
    ref: Array
    terms: Array | None = None  # The size of each element's terms. If known, it replaces the local scale.
    noise: Array | None = None  # The mean size of each element's error, as measured on baselines.
    baselines: tuple[Array, ...] = ()
    is_update: bool = False  # The change from its starting values is judged too.


class Judged(NamedTuple):
    """Float64 arrays of shape (tiles, height, width). Complex numbers are moduli, signed as the real part."""

    out: Array
    ref: Array
    finite_ref: Array  # 0 for an infinity or a NaN, which earns no tolerance.
    error: Array  # Signed. Infinite for a NaN or an infinity that is not matched.
    binade: Array  # The power of two below |ref|, but no less than the output's smallest normal number.
    tolerance: Array
    allowed_rms: Array  # The unit in which patterns are measured.


def judge(job: Job, chunk: Chunk) -> Judged:
    xp, rule = namespace_of(job.out), job.rule
    out, ref = (cut(xp, job.tiling, each[chunk.elements]) for each in (job.out, job.ref))
    out, ref, error = difference(xp, out, ref, rule)
    terms, noise = (
        None if each is None else _as_float64(xp, cut(xp, job.tiling, each[chunk.elements]))
        for each in (job.terms, job.noise)
    )
    finite_ref = xp.where(xp.isfinite(ref), ref, 0.0)
    size = xp.abs(finite_ref)
    binade = binade_of(xp, size, rule)

    tolerance = allowed_rms = rule.relative * size + rule.absolute
    if rule.automatic:
        scale = _scale(xp, finite_ref, rule) if terms is None else terms
        tolerance = tolerance + rule.scaled * scale + rule.rounding * binade
        extent = xp.maximum(size, scale)
        allowed_rms = rule.noise * extent + rule.underflow
        is_whole = xp.all(finite_ref == xp.floor(finite_ref), axis=(1, 2), keepdims=True)
        tolerance = xp.where(is_whole & (extent < rule.whole_below), xp.clip(tolerance, max=WHOLE), tolerance)
    if noise is not None:
        tolerance = xp.maximum(tolerance, NOISE_PEAK * noise)
        allowed_rms = xp.maximum(allowed_rms, NOISE_RMS * noise)
    return Judged(out, ref, finite_ref, error, binade, tolerance, allowed_rms)


def binade_of(xp: Namespace, size: Array, rule: Rule) -> Array:
    powers = xp.asarray(POWERS, device=size.device)
    below = xp.clip(xp.searchsorted(powers, xp.reshape(size, (-1,)), side="right") - 1, min=0)
    return xp.clip(xp.reshape(xp.take(powers, below), size.shape), min=rule.least_normal)


def _scale(xp: Namespace, ref: Array, rule: Rule) -> Array:
    counted = (xp.abs(ref) >= rule.floor) & is_ordinary(xp, ref, rule.ceiling)
    scale = local_scale(xp, ref, counted, rule.usual)
    if rule.few:
        return xp.minimum(scale, xp.maximum(OWN_SCALE * xp.abs(ref), LEAST_SCALE * scale))
    return scale


def difference(xp: Namespace, out: Array, ref: Array, rule: Rule) -> tuple[Array, Array, Array]:
    """`out`, `ref` and `out - ref`, from arrays of any two types."""
    formats = format_of(out), format_of(ref)
    if any(each.kind == "complex" for each in formats):
        out, ref = (
            xp.astype(widen(each) if isinstance(each, np.ndarray) else each, xp.complex128)
            for each in (out, ref)
        )
        real, imag = (_subtract(xp, part(out), part(ref), rule) for part in (xp.real, xp.imag))
        out, ref = (xp.copysign(xp.abs(each), xp.real(each)) for each in (out, ref))
        return out, ref, xp.copysign(xp.hypot(real, imag), real)
    if any(each.exact and each.bits == 64 for each in formats):
        (out, out_rest), (ref, ref_rest) = _split(xp, out), _split(xp, ref)
        return out + out_rest, ref + ref_rest, _subtract(xp, out, ref, rule) + (out_rest - ref_rest)
    out, ref = _as_float64(xp, out), _as_float64(xp, ref)
    return out, ref, _subtract(xp, out, ref, rule)


def _subtract(xp: Namespace, out: Array, ref: Array, rule: Rule) -> Array:
    error = out - ref
    error = xp.where(xp.isfinite(error), error, math.inf)
    if rule.equal_inf:
        error = xp.where(out == ref, 0.0, error)
    if rule.equal_nan:
        error = xp.where(xp.isnan(out) & xp.isnan(ref), 0.0, error)
    return error


def _split(xp: Namespace, array: Array) -> tuple[Array, Array]:
    """Two float64 arrays whose sum is exactly `array`."""
    if format_of(array).name in ("int64", "uint64"):
        rest = array & _LOW_BITS
        return _as_float64(xp, array ^ rest), _as_float64(xp, rest)
    wide = _as_float64(xp, array)
    return wide, xp.zeros_like(wide)


def _as_float64(xp: Namespace, array: Array) -> Array:
    return xp.astype(array, xp.float64, copy=False)


def cut(xp: Namespace, tiling: Tiling, matrix: Array) -> Array:
    """A chunk as tiles, row by row."""
    grid = xp.reshape(matrix, (-1, tiling.height, matrix.shape[1] // tiling.width, tiling.width))
    return xp.reshape(xp.permute_dims(grid, (0, 2, 1, 3)), (-1, tiling.height, tiling.width))


def joined(xp: Namespace, chunk: Chunk, tiles: Array) -> Array:
    """Tiles as a matrix again, without the elements that belong to an earlier chunk."""
    _, height, width = tiles.shape
    across = chunk.columns.tiles.stop - chunk.columns.tiles.start
    grid = xp.permute_dims(xp.reshape(tiles, (-1, across, height, width)), (0, 2, 1, 3))
    return xp.reshape(grid, (-1, across * width))[chunk.rows.overlap :, chunk.columns.overlap :]
