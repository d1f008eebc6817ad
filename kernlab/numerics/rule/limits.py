"""The numbers by which a comparison is judged. Their constants are fitted to trials, not proved."""

import math
from typing import NamedTuple

from kernlab.numerics.formats import FORMATS
from kernlab.numerics.rule.tiles import LINE, TILE_WIDTH, Tiling
from kernlab.numerics.tolerances import Hints, Tolerance, error_sources

FEW = 12  # In an array of no more elements, one earns no allowance from its neighbours:
OWN_SCALE, LEAST_SCALE = 16.0, 2.0**-9  # its scale is at most 16 times itself, or this share of theirs.
SHORT = 256  # Up to this size, one lost value among correctly rounded ones is no accident.
WHOLE = 0.49  # The tolerance between whole numbers: a result must still round to the right one.
# Measured noise is a mean size, 0.8 standard deviations. Another right kernel may have twice as much.
NOISE_PEAK, NOISE_RMS = 15.0, 3.0
PART = 1.25  # Some rows, columns and blocks have more noise than others, and the worst of many is tested.
BASELINE_PATTERN = 2.5  # A pattern may be this many times as strong as in a baseline.

_INNER_RMS = 0.6  # Of the working type's unit roundoff: what a few roundings inside a kernel add.
_BIAS = 1.1  # Of the unit roundoff. One rounded constant puts up to 1 into every element.
_SMALL_BIAS = 0.15  # Of the unit roundoff: `1 + tanh(x)` in the working type cuts off the tail of a GELU.
_SUM_RMS, _SUM_BIAS = 1 / 4, 1 / 16  # Of what an unknown operation may lose: 128 and 32 units in float32.
_DRIFT = 16.0  # n truncations drift by about 10 times the square of their scatter, both in unit roundoffs.
_WHOLE_EVIDENCE = 12  # Fraction bits that must be 0, in all, before whole numbers are taken as no accident.


class Rule(NamedTuple):
    """What a scan needs to know. The first four are the terms of `Tolerance`."""

    relative: float
    scaled: float
    absolute: float
    rounding: float
    least_normal: float  # Of the output's type. Below it, ulps shrink no further.
    equal_nan: bool
    equal_inf: bool
    # The rest is only for the default rule on floats, which also asks whether errors look like rounding.
    automatic: bool = False
    few: bool = False
    short: bool = False
    usual: float = 0.0  # The scale of a tile that has none of its own.
    floor: float = 0.0  # Smaller values say nothing of the scale.
    ceiling: float = math.inf  # Values this large are fillers, such as a type's highest.
    whole_below: float = 0.0  # Up to here, the types are fine enough to keep whole numbers whole.
    underflow: float = 0.0  # Errors up to this size have no pattern.
    ulp: float = 0.0  # The gap between values just above 1.
    noise: float = 0.0  # The RMS error allowed, as a share of an element or of its scale if that is larger.
    # Relative errors within both of these pass every test, whatever the scale. It saves working that out.
    negligible_peak: float = 0.0
    negligible_rms: float = 0.0
    # These are shares of `noise`.
    bias: float = 0.0  # The mean error allowed,
    small_bias: float = 0.0  # and that among small values of both signs.
    accumulator: float = 0.0  # What the accumulator may leave where there should be nothing.
    drift: float = 0.0  # For an accumulator that truncates; 0 if `relative` already allows for that.


def rule_for(tolerance: Tolerance, hints: Hints, tiling: Tiling, equal_nan: bool) -> Rule:
    out, unit = hints.out.part, hints.coarsest.unit
    rule = Rule(
        float(tolerance.relative),
        float(tolerance.scaled),
        float(tolerance.absolute),
        float(tolerance.rounding),
        least_normal=2.0**out.min_exponent,
        equal_nan=equal_nan,
        equal_inf=tolerance.rule != "ck",
    )
    if tolerance.rule != "auto" or out.exact:
        return rule
    sources, chain = error_sources(hints), math.sqrt(hints.roundings)
    narrowest = max(filter(None, (hints.coarsest, hints.narrowed, hints.acc)), key=lambda each: each.unit)
    if hints.accumulations or sources.accumulator > FORMATS["float32"].unit:
        # The tolerance describes these sums closely, or they are too rough to show a pattern.
        left = common = tolerance.relative + tolerance.scaled
        scatter, inner, drift = left, 0.0, 0.0
    else:
        narrowed = 3 * hints.narrowed.unit if hints.narrowed else 0.0  # Both factors may be truncated.
        scatter = chain * _SUM_RMS * sources.lost + narrowed
        left = chain * _SUM_BIAS * sources.lost + narrowed
        # A row may be divided by its own sum, whose error is then common to all of it.
        common = left + math.sqrt(tiling.columns) * sources.accumulator
        inner, drift = chain * sources.work, _DRIFT if unit <= sources.accumulator else 0.0
    noise = unit + _INNER_RMS * inner + scatter
    # Nobody rounds a constant to 8 bits, and what two such arrays' own rounding has of a bias is in both.
    is_quantised = hints.out.part is hints.ref.part and out.bits <= 8
    bias = _BIAS * max(unit / 4 if is_quantised else unit, inner) + common
    working = FORMATS["float64" if out.bits == 64 else "float32"]  # That of the compiled loops.
    floats = [each.part for each in (hints.out, hints.ref) if not each.exact]
    # A reference of integers is whole by no accident, as far as the other types hold every whole number.
    spare_bits = -1 if hints.ref.exact else math.ceil(_WHOLE_EVIDENCE / hints.size)
    return rule._replace(
        automatic=True,
        few=hints.size <= FEW and not hints.accumulations,
        short=FEW < hints.size <= SHORT,
        floor=2.0**working.min_exponent,
        ceiling=working.highest / (LINE * TILE_WIDTH),  # So that the sum of a row stays finite.
        whole_below=2.0 ** (narrowest.fraction_bits - spare_bits),
        underflow=max(tolerance.absolute, *(each.smallest for each in floats)),
        ulp=2 * unit,
        noise=noise,
        negligible_peak=min(PART * noise, 2 * bias, tolerance.relative + tolerance.rounding / 2),
        negligible_rms=min(noise, bias),
        bias=bias / noise,
        small_bias=(_SMALL_BIAS * inner + left) / noise,
        accumulator=left / noise,
        drift=drift * noise / sources.accumulator,
    )
