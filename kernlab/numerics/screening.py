"""The verdict alone, for a test suite: most outputs pass, and then nobody reads their statistics."""

import math
import sys
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernlab.numerics.arrays import Array, ArrayLike, addressable, format_of, library_of, on_gpu, to_numpy
from kernlab.numerics.formats import Format
from kernlab.numerics.measurement import is_worth_compiling
from kernlab.numerics.pairs import Options, hints_of, reading_order
from kernlab.numerics.rule.limits import Rule, rule_for
from kernlab.numerics.rule.tiles import Tiling, tiling_of
from kernlab.numerics.scan.sources import CODES, Source, readable, source_of
from kernlab.numerics.tolerances import choose

_NUMBERS = (int, float, type(None))  # Options of other types may not be fit for a cache's key.


class _Plan(NamedTuple):
    tiling: Tiling
    rule: Rule
    real: type  # What the loops work in.


def surely_passes(out: ArrayLike, ref: ArrayLike, options: Options) -> bool:
    """For two arrays in host memory. False settles nothing."""
    numbers = options.rtol, options.atol, options.accumulations, options.roundings
    if (
        options.operands is not None
        or options.rule == "ck"
        or not all(isinstance(n, _NUMBERS) for n in numbers)
    ):
        return False
    if _is_dense_tensor(out) and _is_dense_tensor(ref):  # Converting these would cost more than judging them.
        if out.shape != ref.shape or not out.numel() or not is_worth_compiling(out.numel()):
            return False
        plan = _plan(format_of(out), format_of(ref), tuple(out.shape), options)
        return _screen(_tensor_source(out, plan.tiling), _tensor_source(ref, plan.tiling), plan)
    if on_gpu(out) or on_gpu(ref):
        return False
    out, ref = addressable(to_numpy(out)), addressable(to_numpy(ref))
    if out.shape != ref.shape or not out.size:
        return False
    axes, out_format, ref_format = reading_order(ref), format_of(out), format_of(ref)
    plan = _plan(out_format, ref_format, tuple(ref.shape[axis] for axis in axes), options)
    if out_format.exact:
        return out_format is ref_format and np.array_equal(out, ref)
    if out_format.kind != "float" or ref_format.kind != "float" or not is_worth_compiling(out.size):
        return False
    out, ref = (readable(each.transpose(axes).reshape(-1, plan.tiling.columns)) for each in (out, ref))
    return _screen(source_of(out), source_of(ref), plan)


def _is_dense_tensor(value: ArrayLike) -> bool:
    if library_of(value) != "torch":
        return False
    torch = sys.modules["torch"]
    is_plain = type(value) is torch.Tensor and value.is_cpu and value.layout is torch.strided
    is_read = value.dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float64)
    return (
        is_plain
        and is_read
        and not (value.is_nested or value.is_neg())
        and value.is_contiguous()
        and value.data_ptr() != 0
    )


def _tensor_source(tensor: Array, tiling: Tiling) -> Source:
    return Source(tensor.data_ptr(), tiling.columns * tensor.element_size(), CODES[format_of(tensor).name])


def _screen(out: Source, ref: Source, plan: _Plan) -> bool:
    from kernlab.numerics.scan.host import screen  # Late, since it loads Numba.

    return screen(out, ref, plan.tiling, plan.rule, plan.real)


@lru_cache(maxsize=1024)
def _plan(out: Format, ref: Format, shape: tuple[int, ...], options: Options) -> _Plan:
    hints, tiling = hints_of(out, ref, math.prod(shape), options, None), tiling_of(shape)
    tolerance = choose(options.rule, options.rtol, options.atol, hints, largest=float)
    rule = rule_for(tolerance, hints, tiling, equal_nan=False)
    # Only the default rule has a floor, below which it does not matter that float32 loses an error.
    bits = out.bits if rule.automatic else max(out.bits, ref.bits)
    return _Plan(tiling, rule, np.float64 if bits == 64 else np.float32)
