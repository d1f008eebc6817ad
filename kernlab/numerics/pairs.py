"""Judging one output against its reference: from the caller's arrays and options to a measurement."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernlab.core.errors import InputError
from kernlab.numerics import arrays
from kernlab.numerics.arrays import Array, ArrayLike, format_of, namespace_of, to_numpy
from kernlab.numerics.formats import DType, Format, get_format
from kernlab.numerics.measurement import Measurement, measure, transposed
from kernlab.numerics.nested import MismatchError
from kernlab.numerics.noise import Baselines, measured_noise, outputs_of
from kernlab.numerics.products import Operands
from kernlab.numerics.rule.elements import Job
from kernlab.numerics.rule.limits import rule_for
from kernlab.numerics.rule.tiles import Tiling, tiling_of
from kernlab.numerics.tolerances import Hints, Tolerance, choose, positive
from kernlab.numerics.updates import wrong_update

# From this size on, a transposed or channels-last array is read in the order of its memory, if its
# innermost axis is long enough for the loops to vectorise.
_REORDERED, _LONG_AXIS = 1 << 20, 32


class Options(NamedTuple):
    """The arguments of `compare` that hold for every leaf of a nested output."""

    rtol: float | None = None
    atol: float | None = None
    rule: str = "auto"
    accumulations: int | None = None
    operands: tuple[ArrayLike, ArrayLike] | Operands | None = None
    compute_dtype: DType | None = None
    acc_dtype: DType | None = None
    roundings: int = 1
    equal_nan: bool = False


@dataclass(frozen=True, eq=False)
class Pair:
    """Two arrays of one shape, both NumPy's or both on one GPU, and what is known of them."""

    out: Array
    ref: Array
    hints: Hints
    operands: Operands | None
    equal_nan: bool

    @classmethod
    def of(cls, out: ArrayLike, ref: ArrayLike, options: Options) -> "Pair":
        out, ref = arrays.together(out, ref)
        if tuple(out.shape) != tuple(ref.shape):
            raise MismatchError(
                f"out has shape {tuple(out.shape)} and ref {tuple(ref.shape)}; nothing is broadcast"
            )
        if 0 in out.shape:
            raise InputError(
                f"the arrays are empty (shape {tuple(out.shape)}), so there is nothing to compare"
            )
        operands = _operands(options, ref)
        hints = hints_of(format_of(out), format_of(ref), math.prod(out.shape), options, operands)
        return cls(out, ref, hints, operands, bool(options.equal_nan))

    def tolerance(self, options: Options) -> Tolerance:
        return choose(options.rule, options.rtol, options.atol, self.hints, lambda: _largest(self.ref))

    def measure(
        self,
        tolerance: Tolerance,
        baseline: ArrayLike | Baselines | None = None,
        start: ArrayLike | None = None,
    ) -> Measurement:
        shape = tuple(self.ref.shape[axis] for axis in self._axes)
        tiling = tiling_of(shape)

        def matrix(name: str, given: ArrayLike) -> Array:
            array = arrays.beside(given, self.ref)
            if tuple(array.shape) != tuple(self.ref.shape):
                raise InputError(
                    f"{name} has shape {tuple(array.shape)}, but ref has {tuple(self.ref.shape)}"
                )
            return _as_matrix(array, self._axes, tiling)

        rule = rule_for(tolerance, self.hints, tiling, self.equal_nan)
        job, share = Job(tiling, rule, matrix("out", self.out), matrix("ref", self.ref)), 0.0
        job = job._replace(is_update=start is not None)
        if self.operands and rule.automatic:
            job = job._replace(terms=matrix("the product", self.operands.spread))
        if (baselines := outputs_of(baseline)) and tolerance.rule == "auto":
            job = job._replace(baselines=tuple(matrix("baseline", each) for each in baselines))
            noise, share = measured_noise(job)
            job = job._replace(noise=noise)
            tolerance = replace(
                tolerance, source=f"{tolerance.source}, or the baseline's noise where that is more"
            )
        found = replace(measure(job, shape, tolerance), noise_share=share)
        before = None if start is None else matrix("start", start)
        judges_update = before is not None and rule.automatic and not found.mismatches
        if judges_update and (pattern := wrong_update(job, before, shape, tolerance)):
            found = replace(found, pattern=pattern, box=pattern.box)
        return (
            found if self._axes == sorted(self._axes) else transposed(found, np.argsort(self._axes).tolist())
        )

    @cached_property
    def _axes(self) -> list[int]:
        return reading_order(self.ref)


def reading_order(ref: Array) -> list[int]:
    axes = list(range(ref.ndim))
    if math.prod(ref.shape) < _REORDERED:
        return axes
    strides = [abs(step) or math.inf for step in arrays.strides_of(ref)]
    long_axes = [axis for axis in axes if ref.shape[axis] > 1]
    innermost = min(reversed(long_axes), key=strides.__getitem__)
    if innermost == long_axes[-1] or ref.shape[innermost] < _LONG_AXIS:
        return axes
    return sorted(axes, key=lambda axis: -strides[axis])


def _as_matrix(array: Array, axes: list[int], tiling: Tiling) -> Array:
    """A view, if the strides allow one."""
    xp = namespace_of(array)
    with arrays.on_its_device(array):
        return xp.reshape(xp.permute_dims(array, tuple(axes)), (tiling.rows, tiling.columns))


def hints_of(out: Format, ref: Format, size: int, options: Options, operands: Operands | None) -> Hints:
    length = None if options.accumulations is None else positive("accumulations", options.accumulations)
    return Hints(
        out,
        ref,
        size,
        operands.length if operands else length,
        operands.formats if operands else (),
        None if options.compute_dtype is None else get_format(options.compute_dtype).part,
        None if options.acc_dtype is None else get_format(options.acc_dtype).part,
        positive("roundings", options.roundings),
    )


def _operands(options: Options, ref: Array) -> Operands | None:
    operands, length = options.operands, options.accumulations
    if operands is None:
        return None
    if not isinstance(operands, Operands):
        if not isinstance(operands, tuple | list) or len(operands) != 2:
            raise InputError("operands must be the pair (a, b) for which ref is a @ b")
        operands = Operands(*operands)
    if length not in (None, operands.length):
        raise InputError(f"accumulations is {length}, but the operands' sums have {operands.length} terms")
    operands.check(ref)
    return operands


def _largest(ref: Array) -> float:
    """The largest finite value, as Composable Kernel's callers take it: with its sign."""
    values = to_numpy(ref)
    values = np.abs(arrays.widen(values)) if format_of(ref).kind == "complex" else values
    with np.errstate(invalid="ignore"):
        largest = float(np.fmax.reduce(values, axis=None))
        if largest == math.inf:
            largest = float(np.fmax.reduce(values[np.isfinite(values)], initial=-math.inf))
    return largest if math.isfinite(largest) else 0.0
