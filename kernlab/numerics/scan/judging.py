"""`rule/elements.py` for some tiles, in float32 unless the output has more digits."""

import numpy as np

from kernlab.numerics.rule import limits, patterns
from kernlab.numerics.rule.tiles import Tiling
from kernlab.numerics.scan import shortcuts
from kernlab.numerics.scan.levels import local_scale
from kernlab.numerics.scan.loading import corner, load, read_tile
from kernlab.numerics.scan.machine import binade_of, entry, inner, larger, reducing, smaller
from kernlab.numerics.scan.records import Record
from kernlab.numerics.scan.sources import ABSENT, Sources
from kernlab.numerics.scan.summing import Sizes, sum_errors, sum_places

_over_limits = inner(patterns.over_limits)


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
        excess = larger(excess, abs(error) - real(shortcuts.MARGIN) * tolerance)
        error, unit = error if abs(error) > underflow else zero, real(1) / allowed_rms
        error_size += abs(error)
        binades += binade
        allowed += allowed_rms
        tolerances[at], refs[at] = tolerance, ref * noise * unit
        errors[at] = larger(smaller(error * unit, largest), -largest)
    return excess <= 0, Sizes(error_size, binades, allowed)


@entry
def judge_tiles(
    sources: Sources, tiling: Tiling, first: int, stop: int, rule: Record, scratch: Record, ratios: np.ndarray
) -> bool:
    """Whether all of these tiles surely pass.

    Unless `ratios` is empty, each tile leaves its `Patterns` in its row, and its tolerances in `scratch`.
    """
    width, size, passed = tiling.width, tiling.height * tiling.width, True
    refs, errors, is_kept = scratch.refs[:size], scratch.errors[:size], len(ratios) > 0
    # A shortcut that fails is not tried again, as the next tile is likely the same.
    is_negligible = is_quiet = not is_kept
    for tile in range(first, stop):
        load(sources.out, sources.ref, tiling, tile, rule, scratch)
        if not rule.automatic:
            passed &= shortcuts.is_within(refs, errors, rule)
            continue
        is_negligible = is_negligible and shortcuts.is_negligible(refs, errors, rule)
        if is_negligible:
            continue
        (top, left), start = corner(tiling, tile), (tile - first) * size if is_kept else 0
        scales, is_measured = scratch.tolerances[start : start + size], sources.noise.code != ABSENT
        if sources.terms.code == ABSENT:
            local_scale(scales, width, rule, scratch)
        else:
            read_tile(sources.terms, top, left, width, scales)
        if is_measured:
            read_tile(sources.noise, top, left, width, scratch.noises[:size])
        is_quiet = is_quiet and shortcuts.is_quiet(refs, errors, scales, rule)
        if is_quiet:
            continue
        spread = shortcuts.distances(refs) + abs(refs[0] - refs[size - 1])
        whole_below = rule.whole_below if shortcuts.is_whole(refs) else 0.0
        is_within, sizes = _judge(scratch, scales, rule, whole_below, is_measured)
        passed &= is_within
        sums = sum_errors(errors, refs, sum_places(errors, width, scratch.columns), sizes, spread, rule)
        for at, ratio in enumerate(_over_limits(sums, tiling.height, width, rule)):
            passed &= not ratio > 1
            if is_kept:
                ratios[tile, at] = ratio
    return passed
