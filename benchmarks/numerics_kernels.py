"""Emulated GEMM kernels, some right and some with a planted fault. Nothing here comes from a GPU."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernlab.numerics.formats import FORMATS

# Input type -> (output type, products summed by one matrix instruction).
KERNELS = {
    "float32": ("float32", 8),
    "tf32": ("float32", 8),
    "float16": ("float16", 16),
    "bfloat16": ("bfloat16", 16),
    "float8_e4m3fn": ("bfloat16", 32),
}


def quantize(x, dtype, mode=np.rint):
    return FORMATS[dtype].round(x, mode)


# The kernels all take and return float64 arrays and round explicitly, so that results do not
# depend on the summation order of the installed BLAS beyond float64 noise.


def round32(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32).astype(np.float64)


def cut32(x: np.ndarray) -> np.ndarray:
    """Round toward zero to float32 by clearing the 29 extra fraction bits."""
    return (x.view(np.int64) & ~((1 << 29) - 1)).view(np.float64)


def accumulate(a, b, step, rounder=round32) -> np.ndarray:
    """Add ``step`` exact products at a time, rounding the running sum each time."""
    total = np.zeros((a.shape[0], b.shape[1]))
    columns = np.ascontiguousarray(a.T)
    for k in range(0, a.shape[1], step):
        total = rounder(total + np.dot(columns[k : k + step].T, b[k : k + step]))
    return total


def aligned_accumulate(a, b, group, bits) -> np.ndarray:
    """Tensor-core style: line ``group`` products and the running sum up with the
    largest of them, cut each to ``bits`` fraction bits, add, and cut the result."""
    total = np.zeros((a.shape[0], b.shape[1]))
    for k in range(0, a.shape[1], group):
        products = a.T[k : k + group, :, None] * b[k : k + group, None, :]
        largest = np.maximum(np.abs(products).max(0), np.abs(total))
        gap = np.ldexp(1.0, np.frexp(largest)[1] - 1 - bits)
        total = cut32((np.trunc(products / gap).sum(0) + np.trunc(total / gap)) * gap)
    return total


def partial_sums(a, b, parts, step) -> list[np.ndarray]:
    edges = np.linspace(0, a.shape[1], parts + 1).astype(int)
    return [accumulate(a[:, i:j], b[i:j], step) for i, j in itertools.pairwise(edges)]


def tree_sum(terms: list[np.ndarray]) -> np.ndarray:
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return round32(tree_sum(terms[:half]) + tree_sum(terms[half:]))


def variants(a, b, in_dtype, rng) -> Iterator[tuple[str, bool, np.ndarray]]:
    """Yield (name, is_right, accumulator value before the output is rounded)."""
    out_dtype, group = KERNELS[in_dtype]
    k = a.shape[1]
    # A tf32 kernel is handed float32 values and narrows them itself.
    x, y = quantize(a, in_dtype), quantize(b, in_dtype)
    good = accumulate(x, y, 32)

    yield "blocked", True, good
    yield "sequential", True, accumulate(x, y, 1)
    yield "reversed", True, accumulate(x[:, ::-1], y[::-1].copy(), 4)
    yield "pairwise", True, tree_sum(partial_sums(x, y, min(k, 64), group))
    split = np.zeros_like(good)
    for part in partial_sums(x, y, 8, group):
        split = round32(split + part)
    yield "split_k", True, split
    yield "truncating_mma", True, accumulate(x, y, group, cut32)
    if in_dtype != "float32":
        for size, bits in [(4, 23), (16, 25)]:
            mixed = good.copy()  # this model is slow, so it supplies 8 rows only
            mixed[:8] = aligned_accumulate(x[:8], y, size, bits)
            yield f"aligned_mma_{bits}", True, mixed
    if in_dtype == "tf32":
        cut = [quantize(m, "tf32", np.trunc) for m in (a, b)]
        yield "truncating_inputs", True, accumulate(*cut, group, cut32)

    yield "drop_last_k", False, round32(good - x[:, -1:] @ y[-1:])
    tile = slice(k // 2, k // 2 + 16)
    yield "drop_k_tile", False, round32(good - x[:, tile] @ y[tile])
    if out_dtype != "float32":
        narrow = accumulate(x, y, group, lambda s: quantize(s, out_dtype))
        yield "narrow_accumulator", False, narrow
        yield "truncated_output", False, quantize(good, out_dtype, np.trunc)
    if in_dtype == "float32":
        yield "tf32_for_fp32", False, accumulate(quantize(a, "tf32"), quantize(b, "tf32"), 32)
    for name, where, value in [
        ("zero_tile", np.s_[16:32, 16:32], 0.0),
        # Stale: what an earlier launch on like data would have left behind.
        ("stale_tile", np.s_[16:32, 16:32], x[16:32, rng.permutation(k)] @ y[:, 16:32]),
        ("last_row_unwritten", np.s_[-1], 0.0),
        ("swapped_columns", np.s_[:, [3, 4]], good[:, [4, 3]]),
    ]:
        broken = good.copy()
        broken[where] = value
        yield name, False, broken
    yield "scale_1pct", False, good * 1.01
    yield "all_zeros", False, np.zeros_like(good)


def draw(kind: str, shape: tuple[int, int], axis: int, rng) -> np.ndarray:
    """One operand. ``axis`` is the one that is not summed over."""
    if kind == "uniform":
        return rng.random(shape)
    x = rng.standard_normal(shape)
    if kind == "relu":  # non-negative activations times signed weights
        return np.maximum(x, 0) if axis == 0 else x / np.sqrt(shape[0])
    if kind == "row_scales":  # rows of A and columns of B differ up to 100-fold
        return x * np.expand_dims(10 ** rng.uniform(-1.5, 0.5, shape[axis]), 1 - axis)
    if kind == "heavy_tails":
        return rng.standard_t(3, shape) / 4
    if kind == "sparse":
        return x * (rng.random(shape) < 0.1)
    return x * {"normal": 1.0, "small": 1e-3, "large": 1e2}[kind]


USUAL = ("normal", "uniform", "small", "large")
# Suite -> ((M, N, K) shapes, kinds of input).
SUITES = {
    "main": ([(128, 128, 64), (128, 128, 1024), (128, 128, 16384)], USUAL),
    "shapes": ([(256, 256, 40), (255, 129, 333), (33, 250, 4097), (48, 40, 65536)], USUAL),
    "hard": ([(128, 128, 64), (128, 128, 2048)], ("relu", "row_scales", "heavy_tails", "sparse")),
}
# Inputs underflow, or outputs overflow, in these pairs.
OUT_OF_RANGE = {("float8_e4m3fn", "small"), ("float16", "large")}


class Case(NamedTuple):
    name: str  # input type/kind of input/MxNxK/variant
    is_right: bool
    out: np.ndarray  # stored in the output type
    ref: np.ndarray  # float64 product of a and b
    a: np.ndarray  # stored in the input type; for tf32, float32 not yet narrowed
    b: np.ndarray
    in_dtype: str
    out_dtype: str


def cases(seed: int, suite="main", shapes=None) -> Iterator[Case]:
    """Yield every case. A fault that changes no output bit is left out."""
    rng = np.random.default_rng(seed)
    shapes, kinds = shapes or SUITES[suite][0], SUITES[suite][1]
    for (m, n, k), in_dtype, kind in itertools.product(shapes, KERNELS, kinds):
        if (in_dtype, kind) in OUT_OF_RANGE:
            continue
        out_dtype = KERNELS[in_dtype][0]
        storage = FORMATS[in_dtype].dtype
        top = FORMATS[in_dtype].highest
        a = draw(kind, (m, k), 0, rng).clip(-top, top).astype(storage)
        b = draw(kind, (k, n), 1, rng).clip(-top, top).astype(storage)
        a64, b64 = a.astype(np.float64), b.astype(np.float64)
        ref = a64 @ b64
        first = None
        for variant, is_right, value in variants(a64, b64, in_dtype, rng):
            out = quantize(value, out_dtype)
            first = out if first is None else first
            if is_right or not np.array_equal(out, first):
                name = f"{in_dtype}/{kind}/{m}x{n}x{k}/{variant}"
                stored = out.astype(FORMATS[out_dtype].dtype)
                yield Case(name, is_right, stored, ref, a, b, in_dtype, out_dtype)
