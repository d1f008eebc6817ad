"""What the compiled loops need from the machine: raw loads, and the bits of a float.

The loops read arrays by address, so that one compiled version serves every type.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from kernlab.core.jit import helper, inlined, jit
from kernlab.numerics.scan.sources import BFLOAT16, FLOAT16, FLOAT32, Source

# Sums and maxima vectorise only if they may be reordered, and meet no NaN.
reducing = jit(no_cpython_wrapper=True, fastmath={"reassoc", "nnan", "nsz", "contract"})
summing = jit(no_cpython_wrapper=True, fastmath={"reassoc"})  # For a sum that may meet a NaN.


@intrinsic
def _peek(_: object, address: types.Type, index: types.Type, kind: types.NumberClass) -> tuple[object, ...]:
    """`((kind *) address)[index]`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]) -> ir.Value:
        first = builder.inttoptr(arguments[0], context.get_data_type(kind.dtype).as_pointer())
        return builder.load(builder.gep(first, [arguments[1]]))

    return kind.dtype(types.int64, types.int64, kind), emit


@intrinsic
def binade_of(_: object, value: types.Float) -> tuple[object, ...]:
    """The power of two below a float32 or float64: its exponent bits alone."""
    word, real = ir.IntType(value.bitwidth), np.dtype(value.name)
    exponent = int(np.array(np.inf, real).view(f"i{real.itemsize}"))

    def emit(_: BaseContext, builder: ir.IRBuilder, __: object, arguments: list[ir.Value]) -> ir.Value:
        return builder.bitcast(
            builder.and_(builder.bitcast(arguments[0], word), word(exponent)), arguments[0].type
        )

    return value(value), emit


def _selection(comparison: str) -> Any:
    """Numba's own `max` and `min` look out for NaNs, and so keep a loop from vectorising."""

    def select(_: object, first: types.Float, second: types.Float) -> tuple[object, ...]:
        def emit(_: BaseContext, builder: ir.IRBuilder, __: object, values: list[ir.Value]) -> ir.Value:
            flags = ("nnan", "nsz")
            return builder.select(
                builder.fcmp_ordered(comparison, *values, flags=flags), *values, flags=flags
            )

        wider = max(first, second)
        return wider(wider, wider), emit

    return intrinsic(select)


larger, smaller = _selection(">"), _selection("<")


@intrinsic
def _half_by_instruction(_: object, word: types.Type) -> tuple[object, ...]:
    def emit(_: BaseContext, builder: ir.IRBuilder, __: object, arguments: list[ir.Value]) -> ir.Value:
        return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.int16), emit


@inlined
def half_by_arithmetic(word: int) -> np.float32:
    size = np.int32(word & 0x7FFF)
    rebias = 0x70000000 if size >= 0x7C00 else 0x38000000  # Infinities and NaNs keep the top exponent.
    normal = np.int32((size << 13) + rebias).view(np.float32)
    value = np.float32(size) * np.float32(2.0**-24) if size < 0x400 else normal
    return -value if word < 0 else value


# Numba has no 16-bit floats. LLVM does, but without the instruction it calls a routine that Numba lacks.
_, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_from_half = _half_by_instruction if "+f16c" in _FEATURES.split(",") else half_by_arithmetic


@inlined
def bits(value: float) -> np.int64:
    """Floats that are not negative sort as their bits do."""
    return np.float64(value).view(np.int64)


@inlined
def from_bits(word: int) -> np.float64:
    return np.int64(word).view(np.float64)


@helper
def read(source: Source, row: int, left: int, into: np.ndarray) -> None:
    """Fill `into` with part of a row, converted to its type."""
    address = source.address + row * source.row_bytes
    if source.code == FLOAT32:
        for at in range(len(into)):
            into[at] = _peek(address, left + at, np.float32)
    elif source.code == FLOAT16:
        for at in range(len(into)):
            into[at] = _from_half(_peek(address, left + at, np.int16))
    elif source.code == BFLOAT16:
        for at in range(len(into)):
            into[at] = np.int32(_peek(address, left + at, np.int16) << 16).view(np.float32)
    else:
        for at in range(len(into)):
            into[at] = _peek(address, left + at, np.float64)
