"""Noise that was measured: how far outputs that are known to be right lie from the reference."""

import math
from collections.abc import Iterable

import numpy as np

from kernlab.numerics.arrays import Array, ArrayLike, Namespace, format_of, namespace_of, on_its_device
from kernlab.numerics.rule.elements import Job, cut, difference, joined
from kernlab.numerics.rule.limits import NOISE_PEAK
from kernlab.numerics.rule.scale import is_ordinary, local_scale
from kernlab.numerics.rule.tiles import LINE

# Rows are erratic if the worst one's relative error is this many times the usual, plus the next over √width.
_ERRATIC, _ERRATIC_CHANCE = 1.4, 2.0
_LUCK = 8.0  # A row's noise is then raised by up to this factor, towards half of the noisiest row's.


class Baselines:
    """Several outputs, each as right as the reference, to pass as `baseline=`.

    Parameters
    ----------
    outputs : iterable of arrays
        Such as those of the reference on inputs that were moved by a rounding error.

    Examples
    --------
    >>> import numpy as np, kernlab as kl
    >>> from kernlab.numerics.noise import Baselines
    >>> ref = np.linspace(1, 2, 100)
    >>> kl.compare(ref + 1e-6, ref, baseline=Baselines([ref + 2e-6, ref - 1e-6])).passed
    True
    """

    def __init__(self, outputs: Iterable[ArrayLike]) -> None:
        self.outputs = tuple(outputs)


def outputs_of(baseline: ArrayLike | Baselines | None) -> tuple[ArrayLike, ...]:
    if isinstance(baseline, Baselines):
        return baseline.outputs
    return () if baseline is None else (baseline,)


def measured_noise(job: Job) -> tuple[Array, float]:
    """The mean size of error to expect of each element; then their sum over that of the reference's sizes.

    A few baselines say little about one element, so they are pooled along its row and column. An element
    that jumps, as at a near tie, keeps half of its largest deviation.
    """
    xp, exact = namespace_of(job.ref), format_of(job.out).exact
    total_noise = total_size = 0.0
    with np.errstate(all="ignore"), on_its_device(job.ref):
        noise = xp.empty(job.ref.shape, dtype=xp.float64, device=job.ref.device)
        for chunk in job.tiling.chunks():
            stored = cut(xp, job.tiling, job.ref[chunk.elements])
            mean = largest = xp.zeros(stored.shape, dtype=xp.float64, device=stored.device)
            for baseline in job.baselines:
                _, ref, error = difference(
                    xp, cut(xp, job.tiling, baseline[chunk.elements]), stored, job.rule
                )
                deviation = xp.where(xp.isfinite(error), xp.abs(error), 0.0)
                mean, largest = mean + deviation / len(job.baselines), xp.maximum(largest, deviation)
            # Elsewhere are the fillers of masks, and zeros that no baseline moves.
            counted = is_ordinary(xp, ref, job.rule.ceiling) & ((ref != 0) | (mean > 0))
            if exact:
                level = largest
            else:
                pooled = xp.where(counted, local_scale(xp, mean, counted, 0.0), mean)
                level = xp.maximum(pooled * _luck(xp, mean, ref, counted), largest / 2)
                total_noise += float(xp.sum(xp.where(counted, mean, 0.0)))
                total_size += float(xp.sum(xp.where(counted, xp.abs(ref), 0.0)))
            rows, columns = (slice(span.elements.start + span.overlap, span.elements.stop) for span in chunk)
            noise[rows, columns] = joined(xp, chunk, level)
        if exact:  # An integer may differ where a baseline's does, as at a near tie, and as far as any does.
            return xp.where(noise > 0, (xp.max(noise) + 0.5) / NOISE_PEAK, noise), 0.0
    if not total_noise:
        return noise, 0.0
    return noise, total_noise / total_size if total_size else float("inf")


def _luck(xp: Namespace, deviations: Array, ref: Array, counted: Array) -> Array:
    """For each row of each tile, how many times too low the baselines' noise may be by chance.

    Where one rounded number, such as a row's sum, spoils a whole row, a baseline shows just one draw of that
    error. The sign of it is that some rows are far less precise than the others.
    """
    errors, sizes = (
        xp.sum(xp.where(counted, xp.abs(each), 0.0), axis=2, keepdims=True) for each in (deviations, ref)
    )
    usual = xp.sum(errors, axis=1, keepdims=True) / xp.sum(sizes, axis=1, keepdims=True)
    worst = xp.max(xp.where(sizes > 0, errors / sizes, 0.0), axis=1, keepdims=True)
    width = ref.shape[2]
    is_erratic = (worst > (_ERRATIC + _ERRATIC_CHANCE / math.sqrt(width)) * usual) & (width >= LINE)
    shortfall = xp.max(errors, axis=1, keepdims=True) / 2 / errors
    return xp.where(is_erratic & (errors > 0), xp.clip(shortfall, min=1.0, max=_LUCK), 1.0)
