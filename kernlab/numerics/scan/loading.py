"""From the two arrays to one tile's references and errors."""

import math

import numpy as np

from kernlab.core.jit import helper, inlined
from kernlab.numerics.rule.tiles import Tiling
from kernlab.numerics.scan.machine import read
from kernlab.numerics.scan.records import Record
from kernlab.numerics.scan.sources import FLOAT64, Source


@inlined
def corner(tiling: Tiling, tile: int) -> tuple[int, int]:
    band, part = tile // tiling.across, tile % tiling.across
    return min(band * tiling.height, tiling.rows - tiling.height), min(
        part * tiling.width, tiling.columns - tiling.width
    )


@inlined
def is_matched(out: float, ref: float, rule: Record) -> bool:
    """Whether two values that are not both finite count as equal."""
    return ((out == ref) & rule.equal_inf) | ((out != out) & (ref != ref) & rule.equal_nan)


@helper
def read_tile(source: Source, top: int, left: int, width: int, into: np.ndarray) -> None:
    for row in range(len(into) // width):
        read(source, top + row, left, into[row * width : (row + 1) * width])


@helper
def load(out: Source, ref: Source, tiling: Tiling, tile: int, rule: Record, scratch: Record) -> None:
    """No NaN is left anywhere, and no infinity among the references."""
    (top, left), width = corner(tiling, tile), tiling.width
    real, wide_refs = scratch.refs.dtype.type, scratch.wide_refs[:width]
    zero, infinity = real(0), real(math.inf)
    for row in range(tiling.height):
        start = row * width
        errors, refs = scratch.errors[start : start + width], scratch.refs[start : start + width]
        read(out, top + row, left, errors)
        if ref.code != FLOAT64:  # The usual case, in a third of the time.
            read(ref, top + row, left, refs)
            not_finite = np.int32(0)
            for at in range(width):
                error = errors[at] = errors[at] - refs[at]
                not_finite = np.int32(not_finite + (not abs(error) < infinity))
            if not not_finite:
                continue
            read(out, top + row, left, errors)
        read(ref, top + row, left, wide_refs)
        for at in range(width):
            value, exact = errors[at], wide_refs[at]
            error, narrowed = real(value - exact), real(exact)
            unmatched = zero if is_matched(value, exact, rule) else infinity
            errors[at] = error if abs(error) < infinity else unmatched
            refs[at] = narrowed if abs(narrowed) < infinity else zero
