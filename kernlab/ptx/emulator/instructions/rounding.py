"""Rounding once, to any format and in any direction.

A narrow result is worked out in float64 and "rounded to odd": if anything was lost, its last bit is set.
Rounding that to a format of at most 51 bits gives what rounding the exact result would.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from importlib import import_module

import numba
import numpy as np
from numba.extending import intrinsic

from kernlab.core.jit import jit
from kernlab.ptx.emulator.instructions.table import DTYPES, signed, unsigned
from kernlab.ptx.emulator.machine.atomics import values_of

TO_INTEGER: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),  # Ties go away from zero.
}
_TF32_BITS = 10


@intrinsic
def _fused(
    _: object, a: numba.types.Float, b: numba.types.Float, c: numba.types.Float
) -> tuple[object, object]:
    return a(a, b, c), lambda context, builder, signature, operands: builder.fma(*operands)


@jit
def _fma(a: np.ndarray, b: np.ndarray, c: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(result)):
        x, y, z, into = a[row % len(a)], b[row % len(b)], c[row % len(c)], result[row]
        if len(x) == len(y) == len(z):  # The usual case vectorises.
            for at in range(len(into)):
                into[at] = _fused(x[at], y[at], z[at])
        else:
            for at in range(len(into)):
                into[at] = _fused(x[min(at, len(x) - 1)], y[min(at, len(y) - 1)], z[min(at, len(z) - 1)])


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """`a * b + c` in float32 or float64, rounded once. NumPy has no such function."""
    shape = a.shape if a.shape == b.shape == c.shape else tuple(map(max, a.shape, b.shape, c.shape))
    result = np.empty(shape, a.dtype)
    _fma(a, b, c, result)
    return result


def widen(values: np.ndarray) -> np.ndarray:
    """Exactly, to float32 at least."""
    return values_of(values.dtype).take(unsigned(values)) if values.itemsize < 4 else values


def flush(values: np.ndarray) -> np.ndarray:
    """Subnormal numbers become zeros of their sign."""
    bits, sign = unsigned(values), 1 << 8 * values.itemsize - 1
    is_subnormal = bits & sign - 1 < 1 << _limits(values.dtype).nmant
    return np.where(is_subnormal, bits & sign, bits).view(values.dtype)


def sum_error(a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
    """What `total = a + b` lost, exactly (Knuth's two-sum)."""
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


def odd_sum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a + b` in float64, rounded to odd."""
    total = a + b
    error = sum_error(a, b, total)
    must_move = (np.abs(error) > 0) & (signed(total) & 1 == 0)
    return (signed(total) + must_move * np.where((error > 0) == (total > 0), 1, -1)).view(np.float64)


def narrow(values: np.ndarray, name: str, mode: str = "rn") -> np.ndarray:
    """Round float32 or float64 values to the format `name`."""
    dtype = DTYPES[name]
    # ml_dtypes goes from float64 by way of float32, which would round twice.
    if mode == "rn" and name != "tf32" and (values.itemsize == 4 or (dtype.kind == "f" and name != "e5m2")):
        return values.astype(dtype)
    limits = _limits(dtype)
    precision = _TF32_BITS if name == "tf32" else limits.nmant
    values = values.astype(np.float64)
    last_bit = np.maximum(np.frexp(values)[1] - 1, limits.minexp) - precision
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(values, -last_bit)), last_bit)
    largest = largest_finite(name)
    # Past the largest number, only rounding away from zero gives infinity.
    low = -largest if mode in ("rz", "rp") else -np.inf
    high = largest if mode in ("rz", "rm") else np.inf
    return np.where(np.isinf(values), values, rounded.clip(low, high)).astype(dtype)


def largest_finite(name: str) -> float:
    return (2 - 2.0**-_TF32_BITS) * 2.0**127 if name == "tf32" else float(_limits(DTYPES[name]).max)


def directed(nearest: np.ndarray, error: np.ndarray, mode: str) -> np.ndarray:
    """A float64 result in another direction, from the nearest and the sign of what that lacks."""
    goes_up = (error > 0) & (nearest < 0 if mode == "rz" else mode == "rp")
    goes_down = (error < 0) & (nearest > 0 if mode == "rz" else mode == "rm")
    return np.nextafter(nearest, np.where(goes_up, np.inf, np.where(goes_down, -np.inf, nearest)))


def exact_error(residual: Callable[..., Fraction], nearest: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    """The sign of `residual(nearest, *operands)` in rational arithmetic. It is slow, and seldom needed."""

    def sign(result: float, *numbers: float) -> int:
        if np.isnan(result) or not np.isfinite(numbers).all():
            return 0
        if np.isinf(result):  # An overflow lacks something toward zero. Division by zero is exact.
            return -int(np.sign(result)) if all(numbers[:2]) else 0
        value = residual(Fraction(result), *map(Fraction, numbers))
        return (value > 0) - (value < 0)

    return np.vectorize(sign, otypes=[np.int8])(nearest, *operands)


@cache
def _limits(dtype: np.dtype) -> np.finfo:
    return (np if hasattr(np, dtype.name) else import_module("ml_dtypes")).finfo(dtype)
