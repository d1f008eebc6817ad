"""Judging what a step changed, where that is small beside the values that it changed."""

import numpy as np

from kernlab.numerics.arrays import Array, Namespace, format_of, namespace_of, on_its_device, to_numpy
from kernlab.numerics.measurement import measure
from kernlab.numerics.rule.elements import Job, binade_of, difference
from kernlab.numerics.rule.reasons import Pattern, whole_box
from kernlab.numerics.rule.tiles import box_of
from kernlab.numerics.tolerances import Tolerance

_ROUNDING = 0.3  # In ulps of the value, as measured noise: it allows an RMS error of 0.9, and 4.5 at most.
_MOVED = 8  # Elements that the reference moves and the output does not, before that is a skipped step.
_ROUNDED_AWAY, _NOT_LOST = 0.55, 2.0  # In ulps: a step that one rounding keeps, and one that several do.


def wrong_update(job: Job, start: Array, shape: tuple[int, ...], tolerance: Tolerance) -> Pattern | None:
    """Judge `out - start` against `ref - start` by the same rule, allowing for the rounding of the values."""
    xp, rule = namespace_of(job.out), job.rule
    with np.errstate(all="ignore"), on_its_device(job.out):
        *_, change = difference(xp, job.out, start, rule)
        after, before, wanted = difference(xp, job.ref, start, rule)
        counted = xp.isfinite(wanted) & xp.isfinite(after)
        size = xp.where(counted, xp.maximum(xp.abs(after), xp.abs(before)), 0.0)
        change, wanted = xp.where(counted, change, 0.0), xp.where(counted, wanted, 0.0)
        ulp = rule.ulp * binade_of(xp, size, rule)
        noise = _ROUNDING * ulp if job.noise is None else xp.maximum(_ROUNDING * ulp, job.noise)
        if not xp.any(change != 0) and _count(xp, xp.abs(wanted) >= _ROUNDED_AWAY * ulp) >= _MOVED:
            return Pattern("update", float("inf"), whole_box(shape))
        # Noise that happens to undo some steps spoils at least as many others.
        is_far = xp.abs(change - wanted) >= _NOT_LOST * ulp
        is_skipped = is_far & (change == 0)
        if _count(xp, is_skipped) >= _MOVED + _count(xp, is_far & ~is_skipped):
            lines = (np.flatnonzero(to_numpy(xp.any(is_skipped, axis=axis))) for axis in (1, 0))
            return Pattern("update", float("inf"), box_of(shape, *lines))
        if format_of(job.out).part.bits < 64:
            change, wanted = xp.astype(change, xp.float32), xp.astype(wanted, xp.float32)
    # The value's rounding is no symmetric noise to an update that is smaller, so it may look like any bias.
    rule = rule._replace(few=False, whole_below=0.0, bias=1.0, small_bias=1.0, accumulator=2.0)
    found = measure(Job(job.tiling, rule, change, wanted, noise=noise), shape, tolerance)
    return None if found.passed else Pattern("update", found.max_error_over_tolerance, found.box)


def _count(xp: Namespace, flags: Array) -> int:
    return int(xp.sum(xp.astype(flags, xp.int64)))
