"""Write the PTX of Triton kernels into a folder: `python with_triton.py FOLDER`. Needs no GPU."""

import sys
from itertools import cycle
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(out, x, y, n, B: tl.constexpr):
    at = tl.program_id(0) * B * 16 + tl.arange(0, B * 16)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def swiglu(out, x, y, n, B: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, B * 32)
    gate = tl.load(x + at, at < n).to(tl.float32)
    tl.store(out + at, gate * tl.sigmoid(gate) * tl.load(y + at, at < n), at < n)


@triton.jit
def cross_entropy(out, x, y, n, B: tl.constexpr):
    cols = tl.arange(0, B * 32)
    logits = tl.load(x + tl.program_id(0) * n + cols, cols < n, -1e4).to(tl.float32)
    top = tl.max(logits, 0)
    total = tl.log(tl.sum(tl.exp(logits - top), 0)) + top
    tl.store(out + tl.program_id(0) * n + cols, tl.exp(logits - total) - tl.load(y + cols), cols < n)


@triton.jit
def rms_norm(out, x, y, n, B: tl.constexpr):
    row, squares = tl.program_id(0) * n, tl.zeros((B * 16,), tl.float32)
    for start in range(0, n, B * 16):
        cols = start + tl.arange(0, B * 16)
        value = tl.load(x + row + cols, cols < n, 0).to(tl.float32)
        squares += value * value
    scale = tl.rsqrt(tl.sum(squares, 0) / n + 1e-6)
    for start in range(0, n, B * 16):
        cols = start + tl.arange(0, B * 16)
        value = tl.load(x + row + cols, cols < n) * scale * tl.load(y + cols, cols < n)
        tl.store(out + row + cols, value, cols < n)


@triton.jit
def dropout(out, x, y, n, B: tl.constexpr):
    at = tl.program_id(0) * B * 8 + tl.arange(0, B * 8)
    tl.store(out + at, tl.where(tl.rand(n, at) > 0.1, tl.load(x + at, at < n) / 0.9, 0), at < n)


@triton.jit
def running_sum(out, x, y, n, B: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, B * 16)
    tl.store(out + at, tl.cumsum(tl.load(x + at).to(tl.float32), 0))


@triton.jit
def flip_tile(out, x, y, n, B: tl.constexpr):
    rows, cols = tl.program_id(0) * B + tl.arange(0, B), tl.program_id(1) * 32 + tl.arange(0, 32)
    tile = tl.load(x + rows[:, None] * n + cols[None, :], rows[:, None] < n)
    tl.store(out + cols[:, None] * n + rows[None, :], tl.trans(tile), cols[:, None] < n)


@triton.jit
def matvec(out, x, y, n, B: tl.constexpr):
    rows, total = tl.program_id(0) * 16 + tl.arange(0, 16), tl.zeros((16, B), tl.float32)
    for start in range(0, n, B):
        cols = start + tl.arange(0, B)
        total += tl.load(x + rows[:, None] * n + cols[None, :]) * tl.load(y + cols)[None, :]
    tl.store(out + rows, tl.sum(total, 1))


@triton.jit
def linear(out, x, y, n, B: tl.constexpr):
    rows, cols = tl.program_id(0) * B + tl.arange(0, B), tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros((B, 64), tl.float32)
    for start in range(0, n, 32):
        ks = start + tl.arange(0, 32)
        left = tl.load(x + rows[:, None] * n + ks[None, :], ks[None, :] < n, 0)
        total = tl.dot(left, tl.load(y + ks[:, None] * n + cols[None, :], ks[:, None] < n, 0), total)
    tl.store(out + rows[:, None] * n + cols[None, :], tl.maximum(total, 0), rows[:, None] < n)


@triton.jit
def flash(out, x, y, n, B: tl.constexpr):
    rows, dims = tl.program_id(0) * B + tl.arange(0, B), tl.arange(0, 64)
    query = tl.load(x + rows[:, None] * 64 + dims[None, :])
    top, total = tl.full((B,), -1e9, tl.float32), tl.zeros((B,), tl.float32)
    mixed = tl.zeros((B, 64), tl.float32)
    for start in range(0, n, 32):
        at = (start + tl.arange(0, 32))[:, None] * 64 + dims[None, :]
        scores = tl.dot(query, tl.trans(tl.load(y + at)))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, old = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        mixed = tl.dot(weights.to(query.dtype), tl.load(y + n + at), mixed * old[:, None])
        top, total = new_top, total * old + tl.sum(weights, 1)
    tl.store(out + rows[:, None] * 64 + dims[None, :], mixed / total[:, None])


@triton.jit
def permute(out, x, y, n, B: tl.constexpr):
    at = tl.program_id(0) * B * 8 + tl.arange(0, B * 8)
    value = tl.load(x + at % n * 49 + at // n, at < n * 49) + tl.load(y + at // 49 % n, at < n * 49)
    tl.store(out + at, tl.maximum(value, 0), at < n * 49)


@triton.jit
def column_sums(out, x, y, n, B: tl.constexpr):
    rows, cols = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * B + tl.arange(0, B)
    at = rows[:, None] * n + cols[None, :]
    tl.atomic_add(out + cols, tl.sum(tl.load(x + at) * tl.load(y + at), 0), cols < n)


if __name__ == "__main__":
    kernels = [value for value in list(globals().values()) if isinstance(value, triton.JITFunction)]
    shapes = [(32, 4, "fp32", 16), (64, 4, "fp16", 16), (128, 8, "fp16", 16), (64, 4, "fp16", 1)]
    shapes += [
        (128, 4, "fp16", 16),
        (16, 2, "fp32", 1),
        (256, 4, "fp16", 16),
        (128, 2, "fp16", 1),
        (256, 8, "bf16", 16),
    ]
    capabilities = cycle([80, 86, 89, 90, 100, 120, 90])
    for kernel in kernels:
        for number, (block, warps, dtype, divisor) in enumerate(shapes):
            signature = dict(zip(kernel.arg_names, [f"*{dtype}"] * 3 + ["i32", "constexpr"], strict=True))
            aligned = {(at,): [["tt.divisibility", 16]] for at in range(4 if divisor > 1 else 3)}
            compiled = triton.compile(
                ASTSource(kernel, signature, {"B": block}, aligned),
                target=GPUTarget("cuda", next(capabilities), 32),
                options={"num_warps": warps, "num_stages": 2 + number % 2},
            )
            Path(sys.argv[1], f"{kernel.__name__}_{number}.ptx").write_text(compiled.asm["ptx"])
