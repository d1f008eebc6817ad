// Kernels as people write them by hand. They are compiled to measure registers, and never run.
#ifdef __clang__  // Without CUDA's headers, which a given clang may be too old for.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#include <__clang_cuda_builtin_vars.h>
#define LIBM(g) extern "C" __device__ float __nv_##g##f(float); extern "C" __device__ double __nv_##g(double); \
  __device__ inline float g(float x) { return __nv_##g##f(x); } __device__ inline double g(double x) { return __nv_##g(x); }
LIBM(exp) LIBM(log) LIBM(sqrt) LIBM(rsqrt) LIBM(sin) LIBM(cos) LIBM(tanh) LIBM(erf) LIBM(fabs) LIBM(floor)
#define __shfl_xor_sync(mask, v, lane) __nvvm_shfl_sync_bfly_f32(mask, v, lane, 31)
template <class T> __device__ T atomicAdd(T *p, T v) { return __atomic_fetch_add(p, v, __ATOMIC_RELAXED); }
#else
#include <cuda_fp16.h>
#include <mma.h>
#endif
#define TID (int)threadIdx.x
#define GID (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define GRID (int)(gridDim.x * blockDim.x)
#define UNROLL _Pragma("unroll")
#define KERNEL template <class T, int N> __global__ void
#define IN const T *__restrict__
#define OUT T *__restrict__
template <class T> __device__ T larger(T a, T b) { return a > b ? a : b; }
__device__ inline float warp_sum(float v) { for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d); return v; }
__device__ inline float warp_max(float v) { for (int d = 16; d; d /= 2) v = larger(v, __shfl_xor_sync(~0u, v, d)); return v; }

KERNEL axpy(T *y, const T *x, T a, int n) { UNROLL for (int k = 0; k < N; k++) { int i = GID + k * GRID; if (i < n) y[i] += a * x[i]; } }
KERNEL triad(OUT c, IN a, IN b, T s, long n) { for (long i = GID; i < n; i += GRID) { T v = a[i]; for (int k = 0; k < N; k++) v = v * s + b[i]; c[i] = v; } }
KERNEL gelu(OUT y, IN x) { UNROLL for (int k = 0; k < N; k++) { T v = x[GID * N + k]; y[GID * N + k] = T(.5) * v * (1 + tanh(T(.8) * (v + T(.04) * v * v * v))); } }
KERNEL gather(OUT y, IN x, const int *at, int n, int width) { int row = GID / width, col = GID % width; if (row < n) for (int k = 0; k < N; k++) y[(long)GID * N + k] = x[((long)at[row] * width + col) * N + k]; }
KERNEL naive_gemm(T *c, const T *a, const T *b, int m, int n, int depth) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = GID * N;
  if (i >= m || j >= n) return;
  T sum[N] = {};
  for (int k = 0; k < depth; k++) UNROLL for (int u = 0; u < N; u++) sum[u] += a[i * depth + k] * b[k * n + j + u];
  UNROLL for (int u = 0; u < N; u++) c[i * n + j + u] = sum[u];
}
template <class T, int N> __device__ inline __attribute__((always_inline)) void tiles(OUT c, IN a, IN b, int n) {
  __shared__ T left[8][16 * N], right[8][16 * N];
  T sum[N][N] = {};
  int x = TID % 16, y = TID / 16, row = blockIdx.y * 16 * N, col = blockIdx.x * 16 * N;
  for (int k0 = 0; k0 < n; k0 += 8) {
    for (int i = TID; i < 128 * N; i += 256) { left[i % 8][i / 8] = a[(row + i / 8) * n + k0 + i % 8]; right[i / (16 * N)][i % (16 * N)] = b[(k0 + i / (16 * N)) * n + col + i % (16 * N)]; }
    __syncthreads();
    UNROLL for (int k = 0; k < 8; k++) UNROLL for (int i = 0; i < N; i++) UNROLL for (int j = 0; j < N; j++) sum[i][j] += left[k][y * N + i] * right[k][x * N + j];
    __syncthreads();
  }
  UNROLL for (int i = 0; i < N; i++) UNROLL for (int j = 0; j < N; j++) c[(row + y * N + i) * n + col + x * N + j] = sum[i][j];
}
KERNEL tiled_gemm(OUT c, IN a, IN b, int n) { tiles<T, N>(c, a, b, n); }
KERNEL __launch_bounds__(256, 2) tiled_gemm__bounded(OUT c, IN a, IN b, int n) { tiles<T, N>(c, a, b, n); }
KERNEL transpose(OUT y, IN x, int n) {
  __shared__ T tile[32][33];
  for (int k = 0; k < 32; k += 32 / N) tile[threadIdx.y + k][TID] = x[(blockIdx.y * 32 + threadIdx.y + k) * n + blockIdx.x * 32 + TID];
  __syncthreads();
  for (int k = 0; k < 32; k += 32 / N) y[(blockIdx.x * 32 + threadIdx.y + k) * n + blockIdx.y * 32 + TID] = tile[TID][threadIdx.y + k];
}
KERNEL tree_sum(T *total, IN x, int n) {
  __shared__ T part[256];
  T sum = 0;
  for (int i = GID * N; i < n; i += GRID * N) for (int k = 0; k < N; k++) sum += x[i + k];
  part[TID] = sum;
  for (int step = blockDim.x / 2; step; step /= 2) { __syncthreads(); if (TID < step) part[TID] += part[TID + step]; }
  if (!TID) atomicAdd(total, part[0]);
}
KERNEL softmax(OUT y, IN x, int n) {
  float v[4 * N], top = -1e30f, sum = 0;
  UNROLL for (int k = 0; k < 4 * N; k++) top = larger(top, v[k] = TID + 32 * k < n ? x[blockIdx.x * n + TID + 32 * k] : -1e30f);
  top = warp_max(top);
  UNROLL for (int k = 0; k < 4 * N; k++) sum += v[k] = exp(v[k] - top);
  sum = warp_sum(sum);
  UNROLL for (int k = 0; k < 4 * N; k++) if (TID + 32 * k < n) y[blockIdx.x * n + TID + 32 * k] = v[k] / sum;
}
KERNEL __launch_bounds__(128) layer_norm(OUT y, IN x, IN gain, IN bias, int n) {
  float sum = 0, squares = 0;
  for (int i = TID * N; i < n; i += 32 * N) for (int k = 0; k < N; k++) { float v = x[blockIdx.x * n + i + k]; sum += v; squares += v * v; }
  float mean = warp_sum(sum) / n, scale = rsqrt(warp_sum(squares) / n - mean * mean + 1e-5f);
  for (int i = TID * N; i < n; i += 32 * N) for (int k = 0; k < N; k++) y[blockIdx.x * n + i + k] = (x[blockIdx.x * n + i + k] - mean) * scale * gain[i + k] + bias[i + k];
}
KERNEL stencil(OUT y, IN x, IN w, int nx, int ny, int nz) {
  int at = GID + nx * (blockIdx.y * blockDim.y + threadIdx.y);
  T column[2 * N + 1];
  UNROLL for (int k = 0; k < 2 * N; k++) column[k + 1] = x[at + k * nx * ny];
  for (int z = N; z < nz - N; z++, at += nx * ny) {
    UNROLL for (int k = 0; k < 2 * N; k++) column[k] = column[k + 1];
    column[2 * N] = x[at + 2 * N * nx * ny];
    T sum = w[0] * column[N];
    UNROLL for (int k = 1; k <= N; k++) sum += w[k] * (column[N - k] + column[N + k] + x[at - k] + x[at + k] + x[at - k * nx] + x[at + k * nx]);
    y[at] = sum;
  }
}
KERNEL convolve(OUT y, IN x, IN w, int channels, int height, int width) {
  int col = GID % width, row = GID / width;
  T sum = 0;
  for (int c = 0; c < channels; c++) for (int i = 0; i <= N; i++) for (int j = 0; j <= N; j++)
    if (row + i < height && col + j < width) sum += x[(c * height + row + i) * width + col + j] * w[(c * (N + 1) + i) * (N + 1) + j];
  y[GID] = larger(sum, T(0));
}
KERNEL nbody(OUT force, IN at, int n) {
  __shared__ T near[4 * 128];
  T p[N][3], f[N][3] = {};
  UNROLL for (int k = 0; k < 3 * N; k++) p[k / 3][k % 3] = at[GID * 4 * N + k];
  for (int start = 0; start < n; start += 128) {
    for (int k = 0; k < 4; k++) near[4 * TID + k] = at[4 * (start + TID) + k];
    __syncthreads();
    for (int j = 0; j < 128; j++) UNROLL for (int k = 0; k < N; k++) {
      T x = near[4 * j] - p[k][0], y = near[4 * j + 1] - p[k][1], z = near[4 * j + 2] - p[k][2], r = rsqrt(x * x + y * y + z * z + T(1e-6)), s = near[4 * j + 3] * r * r * r;
      f[k][0] += x * s; f[k][1] += y * s; f[k][2] += z * s;
    }
    __syncthreads();
  }
  UNROLL for (int k = 0; k < 3 * N; k++) force[GID * 3 * N + k] = f[k / 3][k % 3];
}
KERNEL black_scholes(OUT call, IN price, IN strike, IN years, T rate, T sigma) {
  UNROLL for (int k = 0; k < N; k++) { int i = GID + k * GRID; T root = sigma * sqrt(years[i]), d = (log(price[i] / strike[i]) + (rate + sigma * sigma / 2) * years[i]) / root;
    call[i] = price[i] * (1 + erf(d)) / 2 - strike[i] * exp(-rate * years[i]) * (1 + erf(d - root)) / 2; }
}
KERNEL mandelbrot(int *steps, T x0, T y0, T scale, int limit) {
  for (int k = 0; k < N; k++) { T a = x0 + scale * (GID * N + k), b = y0 + scale * blockIdx.y, x = 0, y = 0; int i = 0;
    for (; i < limit && x * x + y * y < 4; i++) { T t = x * x - y * y + a; y = 2 * x * y + b; x = t; }
    steps[(blockIdx.y * GRID + GID) * N + k] = i; }
}
KERNEL spmv(OUT y, IN x, IN values, const int *starts, const int *cols, int rows) {
  if (GID >= rows) return;
  T sum[N] = {};
  for (int i = starts[GID]; i < starts[GID + 1]; i++) UNROLL for (int k = 0; k < N; k++) sum[k] += values[i] * x[cols[i] * N + k];
  UNROLL for (int k = 0; k < N; k++) y[GID * N + k] = sum[k];
}
KERNEL histogram(int *counts, IN x, T low, T width, int n) {
  __shared__ int bins[256];
  bins[TID] = 0;
  __syncthreads();
  for (int i = GID * N; i < n; i += GRID * N) for (int k = 0; k < N; k++) atomicAdd(&bins[int((x[i + k] - low) / width) & 255], 1);
  __syncthreads();
  atomicAdd(&counts[TID], bins[TID]);
}
KERNEL __launch_bounds__(64) attention(OUT o, IN q, IN keys, IN values, int n) {
  __shared__ T k[16][4 * N], v[16][4 * N];
  T mine[4 * N], sum[4 * N] = {}, top = -1e30f, total = 0;
  UNROLL for (int d = 0; d < 4 * N; d++) mine[d] = q[GID * 4 * N + d];
  for (int start = 0; start < n; start += 16) {
    for (int i = TID; i < 64 * N; i += 64) { k[0][i] = keys[start * 4 * N + i]; v[0][i] = values[start * 4 * N + i]; }
    __syncthreads();
    for (int j = 0; j < 16; j++) {
      T score = 0;
      UNROLL for (int d = 0; d < 4 * N; d++) score += mine[d] * k[j][d];
      T next = larger(top, score), old = exp(top - next), p = exp(score - next);
      UNROLL for (int d = 0; d < 4 * N; d++) sum[d] = sum[d] * old + p * v[j][d];
      total = total * old + p; top = next;
    }
    __syncthreads();
  }
  UNROLL for (int d = 0; d < 4 * N; d++) o[GID * 4 * N + d] = sum[d] / total;
}
KERNEL chacha(unsigned *out, const unsigned *key) {
  unsigned s[16];
  UNROLL for (int i = 0; i < 16; i++) s[i] = key[i] + GID;
  for (int round = 0; round < N * sizeof(T) / 2; round++) UNROLL for (int i = 0; i < 32; i++) {
    unsigned &a = s[i % 4], &b = s[4 + (i + i / 16) % 4], &c = s[8 + (i + i / 8) % 4], &d = s[12 + (i + 3 * (i / 16)) % 4];
    a += b; d ^= a; d = d << 7 | d >> 25; c += d; b ^= c; }
  UNROLL for (int i = 0; i < 16; i++) out[GID * 16 + i] = s[i] + key[i];
}
KERNEL runge_kutta(T *state, T dt, int steps) {
  const int M = N + 2;
  T y[M], k[4][M], t[M];
  UNROLL for (int i = 0; i < M; i++) y[i] = state[i * GRID + GID];
  while (steps--) {
    UNROLL for (int s = 0; s < 4; s++) {
      UNROLL for (int i = 0; i < M; i++) t[i] = s ? y[i] + dt * k[s - 1][i] : y[i];
      UNROLL for (int i = 0; i < M; i++) k[s][i] = (t[(i + 1) % M] - t[(i + M - 2) % M]) * t[(i + M - 1) % M] - t[i] + 8;
    }
    UNROLL for (int i = 0; i < M; i++) y[i] += dt / 6 * (k[0][i] + 2 * k[1][i] + 2 * k[2][i] + k[3][i]);
  }
  UNROLL for (int i = 0; i < M; i++) state[i * GRID + GID] = y[i];
}
KERNEL cholesky(T *batch) {
  const int M = N + 1;
  T a[M][M];
  UNROLL for (int i = 0; i < M; i++) UNROLL for (int j = 0; j <= i; j++) a[i][j] = batch[(i * M + j) * GRID + GID];
  UNROLL for (int i = 0; i < M; i++) UNROLL for (int j = 0; j <= i; j++) { UNROLL for (int k = 0; k < j; k++) a[i][j] -= a[i][k] * a[j][k]; a[i][j] = i == j ? sqrt(a[i][j]) : a[i][j] / a[j][j]; }
  UNROLL for (int i = 0; i < M; i++) UNROLL for (int j = 0; j <= i; j++) batch[(i * M + j) * GRID + GID] = a[i][j];
}
KERNEL rotary(T *x, const int *position, T base, int width) { for (int k = 0; k < (N + 1) / 2; k++) { int i = GID + k * GRID; T angle = position[i / width] * exp(base * (i % width)), a = x[2 * i], b = x[2 * i + 1]; x[2 * i] = a * cos(angle) - b * sin(angle); x[2 * i + 1] = a * sin(angle) + b * cos(angle); } }
KERNEL adam(OUT p, OUT m, OUT v, IN g, T rate, T b1, T b2, int n) { UNROLL for (int k = 0; k < N; k++) { int i = GID * N + k; if (i < n) { m[i] = b1 * m[i] + (1 - b1) * g[i]; v[i] = b2 * v[i] + (1 - b2) * g[i] * g[i]; p[i] -= rate * m[i] / (sqrt(v[i]) + T(1e-8)); } } }
KERNEL nearest(int *found, IN points, IN queries, int n) {
  T best[2 * N]; int at[2 * N];
  for (int k = 0; k < 2 * N; k++) best[k] = 1e30f;
  for (int i = 0; i < n; i++) {
    T d = fabs(points[2 * i] - queries[2 * GID]) + fabs(points[2 * i + 1] - queries[2 * GID + 1]); int k = 2 * N - 1;
    if (d >= best[k]) continue;
    for (; k && best[k - 1] > d; k--) { best[k] = best[k - 1]; at[k] = at[k - 1]; }
    best[k] = d; at[k] = i;
  }
  for (int k = 0; k < 2 * N; k++) found[GID * 2 * N + k] = at[k];
}
KERNEL resample(OUT y, IN x, int width, int height, T sx, T sy) {
  T u = GID * sx, v = blockIdx.y * sy, fu = u - floor(u), fv = v - floor(v);
  if (u + 1 < width && v + 1 < height) for (int c = 0; c < N; c++) { const T *p = x + ((long)c * height + int(v)) * width + int(u);
    y[(c * gridDim.y + blockIdx.y) * GRID + GID] = (p[0] * (1 - fu) + p[1] * fu) * (1 - fv) + (p[width] * (1 - fu) + p[width + 1] * fu) * fv; }
}
KERNEL __launch_bounds__(256, 1) lattice(OUT next, IN f, int n, T omega) {
  T cell[3 * N + 3], density = 0, speed = 0;
  UNROLL for (int q = 0; q < 3 * N + 3; q++) { density += cell[q] = f[q * n + GID + q % 3 - 1]; speed += (q % 3 - 1) * cell[q]; }
  speed /= density;
  UNROLL for (int q = 0; q < 3 * N + 3; q++) { T e = 3 * (q % 3 - 1) * speed; next[q * n + GID] = cell[q] + omega * (density * (1 + e + e * e / 2 - speed * speed) / (q + 2) - cell[q]); }
}
template <class T, int N> __device__ __attribute__((noinline)) T series(const T *c, T x) { T p[2 * N], sum = 0; for (int k = 0; k < 2 * N; k++) p[k] = c[k] * x; for (int k = 0; k < 2 * N; k++) sum = sum * p[k] + p[2 * N - 1 - k]; return sum; }
KERNEL outlined(T *x, const T *c, int n) { for (int i = GID; i < n; i += GRID) x[i] = series<T, N>(c, x[i]) + series<T, N>(c + i, x[i + 1]); }
KERNEL bitonic(T *x) {
  __shared__ T s[128 * N];
  for (int i = TID; i < 128 * N; i += 128) s[i] = x[blockIdx.x * 128 * N + i];
  for (int k = 2; k <= 128 * N; k *= 2) for (int j = k / 2; j; j /= 2) { __syncthreads();
    for (int i = TID; i < 128 * N; i += 128) if ((i ^ j) > i && (s[i] > s[i ^ j]) == !(i & k)) { T t = s[i]; s[i] = s[i ^ j]; s[i ^ j] = t; } }
  for (int i = TID; i < 128 * N; i += 128) x[blockIdx.x * 128 * N + i] = s[i];
}
KERNEL fill(T *x, T value, int n) { if (GID < n) for (int k = 0; k < N; k++) x[GID * N + k] = value + k; }
KERNEL search(int *at, IN sorted, IN x, int n) { for (int k = 0; k < N; k++) { int low = 0, high = n; while (low < high) { int mid = (low + high) / 2; if (sorted[mid] < x[GID * N + k]) low = mid + 1; else high = mid; } at[GID * N + k] = low; } }
KERNEL dequantise(OUT y, const unsigned *packed, IN scales, IN x, int n) {
  float sum[N] = {};
  for (int i = TID; i < n / 8; i += 32) UNROLL for (int r = 0; r < N; r++) { unsigned w = packed[(blockIdx.x * N + r) * n / 8 + i]; UNROLL for (int k = 0; k < 8; k++) sum[r] += (int(w >> 4 * k & 15) - 8) * scales[r * n + i / 4] * x[8 * i + k]; }
  UNROLL for (int r = 0; r < N; r++) { sum[r] = warp_sum(sum[r]); if (!TID) y[blockIdx.x * N + r] = sum[r]; }
}
#ifndef __clang__
KERNEL warp_mma(float *c, const half *a, const half *b, int n) {
  using namespace nvcuda::wmma;
  const int M = sizeof(T) / 4;
  fragment<accumulator, 16, 16, 16, float> sum[M][N]; fragment<matrix_a, 16, 16, 16, half, row_major> left; fragment<matrix_b, 16, 16, 16, half, col_major> right;
  UNROLL for (int i = 0; i < M * N; i++) fill_fragment(sum[i / N][i % N], 0);
  for (int k = 0; k < n; k += 16) UNROLL for (int i = 0; i < M; i++) { load_matrix_sync(left, a + (blockIdx.y * M + i) * 16 * n + k, n);
    UNROLL for (int j = 0; j < N; j++) { load_matrix_sync(right, b + (blockIdx.x * N + j) * 16 * n + k, n); mma_sync(sum[i][j], left, right, sum[i][j]); } }
  UNROLL for (int i = 0; i < M * N; i++) store_matrix_sync(c + (blockIdx.y * M + i / N) * 16 * n + (blockIdx.x * N + i % N) * 16, sum[i / N][i % N], n, mem_row_major);
}
#define TENSOR(X) X(warp_mma)
#else
#define TENSOR(X)
#endif
#define EACH(X) X(axpy) X(triad) X(gelu) X(gather) X(naive_gemm) X(tiled_gemm) X(tiled_gemm__bounded) X(transpose) X(tree_sum) X(softmax) \
  X(layer_norm) X(stencil) X(convolve) X(nbody) X(black_scholes) X(mandelbrot) X(spmv) X(histogram) X(attention) X(chacha) X(runge_kutta) \
  X(cholesky) X(rotary) X(adam) X(nearest) X(resample) X(lattice) X(outlined) X(bitonic) X(fill) X(search) X(dequantise) TENSOR(X)
#define USE(kernel) (void *)kernel<TYPE, SIZE>,
void *instances[] = {EACH(USE)};
