"""Make the saved runs beside this file: python data/verification/make_runs.py"""

from pathlib import Path

import numpy as np

import kernlab as kl

WIDTH, HIDDEN, DEPTH, TOKENS = 64, 176, 6, 48


class Linear:
    def __init__(self, rng, inputs, outputs):
        self.weight = rng.standard_normal((outputs, inputs), np.float32) / inputs**0.5
        self.bias = rng.standard_normal(outputs, np.float32) / 10

    def __call__(self, x):
        return x @ self.weight.T + self.bias


class LayerNorm:
    def __init__(self, rng):
        self.weight, self.bias = rng.normal([[1], [0]], 0.1, (2, WIDTH)).astype(np.float32)
        self.eps = 1e-5

    def __call__(self, x):
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.eps)
        return normal * self.weight + self.bias


class Gelu:
    def __call__(self, x):
        return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


class Block:
    def __init__(self, rng):
        self.norm, self.act = LayerNorm(rng), Gelu()
        self.up, self.down = Linear(rng, WIDTH, HIDDEN), Linear(rng, HIDDEN, WIDTH)

    def __call__(self, x):
        return x + self.down(self.act(self.up(self.norm(x))))


class ResidualMlp:
    def __init__(self):
        rng = np.random.default_rng(0)
        self.blocks = [Block(rng) for _ in range(DEPTH)]

    def __call__(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def inputs(seed):
    return (np.random.default_rng(seed).standard_normal((TOKENS, WIDTH), np.float32),)


def split_k(a, b):
    half = len(b) // 2
    return a[:, :half] @ b[:half] + a[:, half:] @ b[half:]


def tiled(a, b, tile=16):
    return sum(a[:, k : k + tile] @ b[k : k + tile] for k in range(0, len(b), tile))


def whole_tiles_only(a, b, tile=32):
    """The bug: when k is no multiple of the tile, its last terms are left out."""
    whole = len(b) // tile * tile
    return a[:, :whole] @ b[:whole]


def layer_norm(x, weight, bias, eps):
    centred = x - x.mean(-1, keepdims=True)
    centred *= (np.einsum("ij,ij->i", centred, centred)[:, None] / x.shape[-1] + eps) ** -0.5
    return centred * weight + bias


def gelu(x):
    """The same curve as a sigmoid, in one buffer."""
    out = x * x
    out *= -0.0713548163
    out -= 1.5957691216
    out *= x
    np.exp(out, out=out)
    out += 1
    return np.divide(x, out, out=out)


def kernels(matmul):
    return {
        Linear: kl.from_kernel_fn(matmul),
        LayerNorm: kl.from_kernel_fn(layer_norm),
        Gelu: lambda original: gelu,
    }


RUNS = {
    "right": kernels(split_k),
    "one_bad_kernel": kernels(whole_tiles_only),
    "right_but_slower": {Linear: kl.from_kernel_fn(tiled)},
}

if __name__ == "__main__":
    for name, replace in RUNS.items():
        run = kl.verify(ResidualMlp(), inputs, replace=replace, timing=2.0)
        run.save(Path(__file__).with_name(f"{name}.kernlab"))
        print(run, end="\n\n")
