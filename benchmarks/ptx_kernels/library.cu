// Thrust and CUB algorithms, whose kernels are compiled for one PART and one TYPE at a time.
#include <cub/cub.cuh>
#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

using T = TYPE;
struct Before { __host__ __device__ bool operator()(T a, T b) const { return a * a < b * b; } };
struct Large { __host__ __device__ bool operator()(T a) const { return a > T(3); } };

void use(T *a, T *b, T *c, int *keys, int *more, int n, void *scratch, size_t bytes) {
  auto on = thrust::device;
#if PART & 1
  thrust::sort(on, a, a + n);
  thrust::sort_by_key(on, a, a + n, keys, Before());
  thrust::reduce(on, a, a + n);
  thrust::inclusive_scan(on, a, a + n, b);
  thrust::transform(on, a, a + n, b, c, cuda::std::plus<T>());
  thrust::copy_if(on, a, a + n, b, Large());
#endif
#if PART & 2
  thrust::reduce_by_key(on, keys, keys + n, a, more, b);
  thrust::inclusive_scan_by_key(on, keys, keys + n, a, b);
  thrust::unique_by_key(on, keys, keys + n, a);
  thrust::merge(on, a, a + n, b, b + n, c);
  thrust::set_union(on, a, a + n, b, b + n, c);
  thrust::lower_bound(on, a, a + n, b, b + n, keys);
  thrust::max_element(on, a, a + n);
#endif
#if PART & 4
  cub::DeviceHistogram::HistogramEven(scratch, bytes, a, keys, 65, T(0), T(64), n);
  cub::DeviceSegmentedReduce::Sum(scratch, bytes, a, b, n, keys, keys + 1);
  cub::DeviceSegmentedRadixSort::SortKeys(scratch, bytes, a, b, n, n, keys, keys + 1);
  cub::DeviceRunLengthEncode::NonTrivialRuns(scratch, bytes, a, keys, more, more, n);
  cub::DeviceAdjacentDifference::SubtractLeftCopy(scratch, bytes, a, b, n);
  cub::DevicePartition::If(scratch, bytes, a, b, c, c, keys, n, Large(), Large());
#endif
}
