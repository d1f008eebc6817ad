// One step of an n-body simulation. Each thread moves several bodies at once.
constexpr int THREADS = 256, BODIES = 16;

extern "C" __global__ void __launch_bounds__(THREADS, 3)
forces(float4 *__restrict__ pull, const float4 *__restrict__ bodies, int n) {
  __shared__ float4 tile[THREADS];
  int first = blockIdx.x * THREADS * BODIES + threadIdx.x;
  float4 mine[BODIES];
  float3 sum[BODIES] = {};
#pragma unroll
  for (int b = 0; b < BODIES; b++) mine[b] = bodies[first + b * THREADS];

  for (int start = 0; start < n; start += THREADS) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
#pragma unroll 1
    for (int j = 0; j < THREADS; j++) {
      float4 other = tile[j];
#pragma unroll
      for (int b = 0; b < BODIES; b++) {
        float dx = other.x - mine[b].x, dy = other.y - mine[b].y, dz = other.z - mine[b].z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01);
        float strength = other.w * inverse * inverse * inverse;
        sum[b].x += dx * strength, sum[b].y += dy * strength, sum[b].z += dz * strength;
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int b = 0; b < BODIES; b++) pull[first + b * THREADS] = make_float4(sum[b].x, sum[b].y, sum[b].z, 0);
}

extern "C" __global__ void __launch_bounds__(THREADS)
advance(float4 *__restrict__ bodies, float4 *__restrict__ speeds, const float4 *__restrict__ pull, float dt) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  float4 p = bodies[i], v = speeds[i], a = pull[i];
  speeds[i] = v = make_float4(v.x + a.x * dt, v.y + a.y * dt, v.z + a.z * dt, 0);
  bodies[i] = make_float4(p.x + v.x * dt, p.y + v.y * dt, p.z + v.z * dt, p.w);
}

// The first few radial moments of the mass: the sum of m * r^k for each k.
constexpr int ORDERS = 9;

extern "C" __global__ void __launch_bounds__(THREADS)
moments(float *__restrict__ total, const float4 *__restrict__ bodies, int n, int orders) {
  float sum[ORDERS] = {};
#pragma unroll 1
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) {
    float4 p = bodies[i];
    float r = norm3df(p.x, p.y, p.z), term = p.w;
#pragma unroll 1
    for (int k = 0; k < orders; k++, term *= r) sum[k] += term;
  }
  for (int k = 0; k < orders; k++) atomicAdd(&total[k], sum[k]);
}
