"""Emulating launches with every check on, beside Triton's interpreter and Numba's simulator.

Times are the best of a few, in CPU time, as Numba's simulator uses threads.
"""

import json
import tempfile

import numpy as np

import kernlab as kl
from benchmarks.emulation_peers import NAIVE_SIZES, best_ms, triton_jobs
from benchmarks.harness import Row, clock, python, timed

SOURCE = """
__global__ void naive(int n, const float *a, const float *b, float *c) {
    int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
    float total = 0;
    for (int k = 0; k < n; ++k) total += a[row * n + k] * b[k * n + column];
    c[row * n + column] = total;
}
__global__ void tiled(int n, const float *a, const float *b, float *c) {  // 8 x 8 outputs for each thread.
    __shared__ float left[8][132], right[8][128];
    int t = threadIdx.x, x = t % 16, y = t / 16;
    a += blockIdx.y * 128 * n, b += blockIdx.x * 128, c += blockIdx.y * 128 * n + blockIdx.x * 128;
    float sums[8][8] = {};
    for (int start = 0; start < n; start += 8) {
        for (int i = 0; i < 4; ++i) {
            left[t % 8][t / 8 + 32 * i] = a[(t / 8 + 32 * i) * n + start + t % 8];
            right[t / 128 + 2 * i][t % 128] = b[(start + t / 128 + 2 * i) * n + t % 128];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; ++k)
            for (int i = 0; i < 8; ++i)
                for (int j = 0; j < 8; ++j) sums[i][j] += left[k][y * 8 + i] * right[k][x + 16 * j];
        __syncthreads();
    }
    for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 8; ++j) c[(y * 8 + i) * n + x + 16 * j] = sums[i][j];
}
__global__ void scale(int n, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * in[i];
}
"""
_PEAK = """
import resource, numpy as np, kernlab as kl
from benchmarks.time_emulation import SOURCE
x = np.ones({n}, "f4")
y = x if {in_place} else np.ones({n}, "f4")
assert kl.emulate(SOURCE, "scale", grid=-(-{n} // 256), block=256, args=({n}, x, y)) and y[-1] == 2
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def product(name, n, **options):
    a, b, c = np.random.default_rng(0).standard_normal((3, n, n), "f4")
    grid, block = ((n // 32, n // 8), (32, 8)) if name == "naive" else ((n // 128, n // 128), 256)
    return lambda: kl.emulate(SOURCE, name, grid=grid, block=block, args=(n, a, b, c), **options)


def last_block_sum():
    source = """__global__ void k(int *parts, int *done) {
        __shared__ int sum;
        if (threadIdx.x == 0) sum = 0;
        __syncthreads();
        atomicAdd(&sum, threadIdx.x);
        __syncthreads();
        if (threadIdx.x) return;
        parts[blockIdx.x] = sum;
        __threadfence();
        if (atomicAdd(done, 1) == 1) *done = parts[0] + parts[1];
    }"""
    return kl.emulate(source, grid=2, block=64, args=(np.zeros(2, "i4"), np.zeros(1, "i4")))


def peer_ms(name, **environment):
    return json.loads(python("-m", "benchmarks.emulation_peers", name, **environment)().stdout)


def run():
    simulator = peer_ms("numba", NUMBA_ENABLE_CUDASIM="1")
    for n, (name, theirs) in zip(NAIVE_SIZES, simulator.items(), strict=True):
        yield Row("emulate", "function", name, best_ms(product("naive", n), 5), "Numba's simulator", theirs)
    interpreter = peer_ms("triton", TRITON_INTERPRET="1")
    for gpu in ("A100", "H100"):
        with kl.emulated_gpu(gpu):
            for name, job in triton_jobs().items():
                yield Row(
                    "emulated_gpu", gpu, name, best_ms(job, 4), "Triton's interpreter", interpreter[name]
                )
    for name, n in [("naive", 512), ("tiled", 512)]:
        yield Row("emulate", "function", f"{name} product {n}³", best_ms(product(name, n), 2))
    for name, n in [("naive", 4096), ("tiled", 2048), ("tiled", 4096)]:
        yield Row(
            "emulate, sampled", "function", f"{name} product {n}³", best_ms(product(name, n, sample=True), 2)
        )

    x, edits = np.ones(256, "f4"), iter(range(10**6))

    def edited():
        source = f"__global__ void k(float *x) {{ x[threadIdx.x] += {next(edits)}; }}"
        return kl.emulate(source, grid=1, block=256, args=(x,))._repr_mimebundle_()

    yield timed("emulate", "compile, run and display", "one block, just edited", edited)
    first = "from benchmarks.time_emulation import product; product('naive', 32)()._repr_html_()"
    yield timed("emulate", "new process", "naive product 32³", python("-c", first), samples=3)
    synchronising = "from benchmarks.time_emulation import last_block_sum; last_block_sum()._repr_html_()"
    for about, code in {
        "naive product 32³": first,
        "shared memory, atomics and a fence": synchronising,
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            cold = python("-c", code, NUMBA_CACHE_DIR=folder)
            yield Row("emulate", "first use on a machine", about, clock(cold))


if __name__ == "__main__":
    for in_place in (False, True):
        peak = int(python("-c", _PEAK.format(n=100_000_000, in_place=in_place))().stdout)
        print(f"{400 if in_place else 800} MB of arrays: the process peaks at {peak / 1e6:,.0f} MB")
