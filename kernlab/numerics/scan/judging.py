"""`rule/elements.py` for some tiles, in float32 unless the output has more digits."""

import numpy as np

from kernlab.core.jit import helper, jit
from kernlab.numerics.rule import limits, patterns
from kernlab.numerics.rule.tiles import Tiling
from kernlab.numerics.scan.levels import local_scale
from kernlab.numerics.scan.loading import corner, load, read_tile
from kernlab.numerics.scan.machine import binade_of, larger, reducing, smaller
from kernlab.numerics.scan.records import Record
from kernlab.numerics.scan.sources import ABSENT, Sources
from kernlab.numerics.scan.summing import Sizes, sum_errors, sum_places

MARGIN = 1 - 1e-6  # Within this of its tolerance, an error is for float64 to judge.
_over_limits = helper(patterns.over_limits)


@helper
def is_whole(refs: np.ndarray) -> bool:
    for at in range(len(refs)):  # noqa: SIM110 (Numba has no generator expressions)
        if refs[at] != np.floor(refs[at]):
            return False
    return True


@reducing
def distances(refs: np.ndarray) -> float:
    """Between neighbours, in sum."""
    total, following = refs.dtype.type(0), refs[1:]
    for at in range(len(following)):
        total += abs(following[at] - refs[at])
    return total


@reducing
def _judge(
    scratch: Record, tolerances: np.ndarray, rule: Record, whole_below: float, is_measured: bool
) -> tuple[bool, Sizes]:
    """Whether every element surely passes. `tolerances` arrives with the scales."""
    refs, errors, noises = scratch.refs, scratch.errors, scratch.noises
    real = refs.dtype.type
    relative, scaled, absolute = real(rule.relative), real(rule.scaled), real(rule.absolute)
    rounding, least_normal, whole_below = real(rule.rounding), real(rule.least_normal), real(whole_below)
    noise, underflow, largest = real(rule.noise), real(rule.underflow), real(patterns.LARGEST_ERROR)
    zero = excess = error_size = binades = allowed = real(0)
    for at in range(len(tolerances)):
        ref, error, scale = refs[at], errors[at], tolerances[at]
        extent, binade = larger(abs(ref), scale), larger(binade_of(ref), least_normal)
        tolerance = relative * abs(ref) + absolute + scaled * scale + rounding * binade
        tolerance = smaller(tolerance, real(limits.WHOLE)) if extent < whole_below else tolerance
        allowed_rms = noise * extent + underflow
        if is_measured:
            tolerance = larger(tolerance, real(limits.NOISE_PEAK) * noises[at])
            allowed_rms = larger(allowed_rms, real(limits.NOISE_RMS) * noises[at])
        excess = larger(excess, abs(error) - real(MARGIN) * tolerance)
        error, unit = error if abs(error) > underflow else zero, real(1) / allowed_rms
        error_size += abs(error)
        binades += binade
        allowed += allowed_rms
        tolerances[at], refs[at] = tolerance, ref * noise * unit
        errors[at] = larger(smaller(error * unit, largest), -largest)
    return excess <= 0, Sizes(error_size, binades, allowed)


@jit
def judge_tiles(
    sources: Sources, tiling: Tiling, first: int, stop: int, rule: Record, scratch: Record, ratios: np.ndarray
) -> bool:
    """Whether these tiles, at most a task's, surely pass the default rule.

    Their tolerances are left in `scratch`, one after the other, and their `Patterns` in the rows of `ratios`.
    """
    width, size, passed = tiling.width, tiling.height * tiling.width, True
    refs, errors, is_measured = scratch.refs[:size], scratch.errors[:size], sources.noise.code != ABSENT
    for tile in range(first, stop):
        load(sources.out, sources.ref, tiling, tile, rule, scratch)
        (top, left), start = corner(tiling, tile), (tile - first) * size
        scales = scratch.tolerances[start : start + size]
        if sources.terms.code == ABSENT:
            local_scale(scales, width, rule, scratch)
        else:
            read_tile(sources.terms, top, left, width, scales)
        if is_measured:
            read_tile(sources.noise, top, left, width, scratch.noises[:size])
        spread = distances(refs) + abs(refs[0] - refs[size - 1])
        whole_below = rule.whole_below if is_whole(refs) else 0.0
        is_within, sizes = _judge(scratch, scales, rule, whole_below, is_measured)
        passed &= is_within
        places = sum_places(errors, width, scratch.columns)
        sums = sum_errors(errors, refs, width, places, sizes, spread, rule)
        for at, ratio in enumerate(_over_limits(sums, tiling.height, width, rule)):
            passed &= not ratio > 1
            ratios[tile - first, at] = ratio
    return passed
