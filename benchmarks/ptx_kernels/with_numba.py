"""Write the PTX of Numba kernels into a folder: `python with_numba.py FOLDER`. Needs no GPU."""

import math
import sys
from itertools import cycle
from pathlib import Path

from numba import cuda, float32, float64, void


def scale(out, x, y):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = 2 * x[i, j] + y[i, j]


def product(out, x, y):
    i, j = cuda.grid(2)
    total = 0.0
    for k in range(x.shape[1]):
        total += x[i, k] * y[k, j]
    out[i, j] = total


def shared_product(out, x, y):
    left, right = cuda.shared.array((16, 16), float32), cuda.shared.array((16, 16), float32)
    (i, j), row, col, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
    for start in range(0, x.shape[1], 16):
        left[row, col], right[row, col] = x[i, start + col], y[start + row, j]
        cuda.syncthreads()
        for k in range(16):
            total += left[row, k] * right[k, col]
        cuda.syncthreads()
    out[i, j] = total


def heat(out, x, y):
    i, j = cuda.grid(2)
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] = x[i, j] + y[i, j] * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1] - 4 * x[i, j])


def haversine(out, x, y):
    i, j = cuda.grid(2)
    across = math.cos(x[i, 0]) * math.cos(y[j, 0]) * math.sin(x[i, 1] - y[j, 1]) ** 2
    out[i, j] = math.asin(math.sqrt(math.sin(x[i, 0] - y[j, 0]) ** 2 + across))


def assign(out, x, y):
    for i in range(cuda.grid(1), x.shape[0], cuda.gridsize(1)):
        best, at = math.inf, 0
        for centre in range(y.shape[0]):
            distance = 0.0
            for k in range(x.shape[1]):
                distance += (x[i, k] - y[centre, k]) ** 2
            if distance < best:
                best, at = distance, centre
        cuda.atomic.add(out, (at, 0), 1)


def blur(out, x, y):
    i, j = cuda.grid(2)
    total = 0
    for a in range(y.shape[0]):
        for b in range(y.shape[1]):
            total += y[a, b] * x[(i + a) % x.shape[0], (j + b) % x.shape[1]]
    out[i, j] = total


def walk(out, x, y):
    i = cuda.grid(1)
    state, price = i * 2654435761, x[i, 0]
    for step in range(out.shape[1]):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        price *= math.exp(y[0, 0] + y[0, 1] * math.sqrt(-2 * math.log(state / 2**31)))
        out[i, step] = price


def median(out, x, y):
    (i, j), near = cuda.grid(2), cuda.local.array(9, float32)
    for k in range(9):
        at, value = k, x[i + k // 3, j + k % 3]
        while at and near[at - 1] > value:
            near[at], at = near[at - 1], at - 1
        near[at] = value
    out[i, j] = near[4]


def clip(out, x, y):
    i = cuda.grid(1)
    out[0, i] = min(max(x[0, i], 0), 1)


if __name__ == "__main__":
    capabilities = cycle([(7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0)])
    for kernel in [scale, product, shared_product, heat, haversine, assign, blur, walk, median, clip]:
        for number, array in enumerate([float32[:, ::1], float64[:, ::1], float32[:, :], float64[:, :]]):
            ptx, _ = cuda.compile_ptx(kernel, void(array, array, array), cc=next(capabilities))
            Path(sys.argv[1], f"{kernel.__name__}_{number}.ptx").write_text(ptx)
