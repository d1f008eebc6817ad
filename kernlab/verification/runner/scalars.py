"""Other values for the scalar arguments of a call."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple, SupportsFloat, cast

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import on_host
from kernlab.verification.runner.graph import is_array

_SHRINK = 0.75  # It keeps a share a share, and shows in 16 bits.
_ORDINARY = 0.25  # An epsilon or a cap of this size changes ordinary values.
_SLIGHT = 0.1  # Below this, a fault in an epsilon or a rate of decay may be lost in rounding.
_TINY = 1e-3
_BEYOND_ANY_AXIS = 5


class Scalar(NamedTuple):
    name: str
    near: tuple[float, ...]  # A kernel must get one of these right.
    far: float  # It need not be right here, but its result must not stay as it was.
    # An integer is a quantity if these give two results. An axis refuses the second, and a flag gives one.
    probes: tuple[int, int] | None = None
    is_tiny: bool = False  # Such as an epsilon, whose own square or gradient a kernel may neglect.


def scalars_of(arguments: Arguments) -> Iterator[Scalar]:
    """Without flags, negative integers, and integers that may be a size of one of the arrays."""
    shapes = [tuple(array.shape) for array in arguments.arrays().values()]
    sizes = {size for shape in shapes for size in (*shape, math.prod(shape))}
    for name, given in arguments.numbers().items():
        value = on_host(given).ravel()[0] if is_array(given) else given
        if isinstance(value, bool | np.bool_) or (is_array(given) and format_of(given).kind == "complex"):
            continue
        if not isinstance(value, Integral):
            if math.isfinite(number := float(cast(SupportsFloat, value))):
                yield Scalar(name, _near(number), _ORDINARY, is_tiny=0 < abs(number) < _TINY)
        elif (whole := int(value)) in (0, 1) and whole not in sizes:
            yield Scalar(name, (whole + 1,), whole + 1, (whole + 1, whole + _BEYOND_ANY_AXIS))
        elif whole == 1 or (whole > 1 and whole not in sizes):
            # A kernel may need a multiple of its tile, and a larger length could send it out of bounds.
            yield Scalar(name, (), whole - 1, (whole - 1, whole + _BEYOND_ANY_AXIS))


def _near(number: float) -> tuple[float, ...]:
    """A whole float also gets a whole value, since it may be a count that a kernel takes as an integer."""
    if number == 0:
        return _ORDINARY, 1.0
    if abs(number) < _SLIGHT:
        return (math.copysign(_ORDINARY, number),)
    return (_SHRINK * number, 2 * number) if number.is_integer() else (_SHRINK * number,)
