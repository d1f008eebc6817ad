"""The judgement of one element. The CPU and the GPU compile these same functions."""

import math
from typing import Any

from kernlab.numerics.machine import bits, from_bits, inlined
from kernlab.numerics.tiling import FIRST_QUOTIENT, FIRST_RATIO, QUOTIENTS, RATIOS

_EXPONENT = 0x7FF << 52
_FRACTION = (1 << 52) - 1


@inlined
def difference(out: float, ref: float, rule: Any) -> float:
    """|out - ref|: 0 where the rule lets two infinities or NaNs match, infinite where it does not."""
    error = abs(out - ref)
    matched = ((out == ref) & rule.equal_inf) | ((out != out) & (ref != ref) & rule.equal_nan)
    return error if error < math.inf else (0.0 if matched else math.inf)


@inlined
def whole(first: float, second: float, rule: Any) -> float:
    """One value from its two parts: the modulus of a complex number, or the sum of an integer's."""
    return math.hypot(first, second) if rule.complex else first + second


@inlined
def paired_difference(out: float, ref: float, out2: float, ref2: float, rule: Any) -> float:
    if rule.complex:
        return math.hypot(difference(out, ref, rule), difference(out2, ref2, rule))
    return difference(out - ref, ref2 - out2, rule) if abs(ref + out) < math.inf else math.inf


@inlined
def magnitude(ref: float) -> float:
    """|ref|. An infinity or a NaN earns no tolerance."""
    return abs(ref) if abs(ref) < math.inf else 0.0


@inlined
def allowance(size: float, scale: float, rule: Any) -> tuple[float, float]:
    """The two parts of the tolerance: for the arithmetic, and for rounding its result."""
    slack = rule.relative * size + (rule.scaled * scale + rule.absolute)
    rounding = from_bits(bits(size + slack) & _EXPONENT) * rule.rounding
    return slack, (rounding if rounding > rule.least_rounding else rule.least_rounding)


@inlined
def ratio(error: float, tolerance: float) -> float:
    """Above 1 exactly where the element fails. With no tolerance at all, it still ranks the errors."""
    exact = 2.0 + error * 1e100 if error > 0 else 0.0
    return error / tolerance if tolerance > 0 else exact


@inlined
def relative(error: float, size: float) -> float:
    return error / size if size > 0 else 0.0


@inlined
def ulps(error: float, size: float, rule: Any) -> float:
    gap = max(bits(from_bits(bits(size) & _EXPONENT) * rule.gap), bits(rule.least_gap))
    return error * from_bits((2046 << 52) - gap)  # The reciprocal of a power of two.


@inlined
def joint_bin(error: float, size: float) -> int:
    """The octave of the error, then those of its quotient by |ref| and by the power of two below |ref|.

    The last two differ by 0 or 1, so their sum holds both. An octave includes its upper end.
    """
    raised = bits(error) + _FRACTION
    quotient = ((raised - bits(size)) >> 52) + (raised >> 52) - (bits(size) >> 52)
    return (raised >> 52) * QUOTIENTS + min(max(quotient - FIRST_QUOTIENT, 0), QUOTIENTS - 1)


@inlined
def ratio_bin(share: float) -> int:
    return min(max(((bits(share) + _FRACTION) >> 52) - 1023 - FIRST_RATIO, 0), RATIOS - 1)
