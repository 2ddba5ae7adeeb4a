// The one __global__ function. A kernel is a plain object that it calls for each thread, once for
// each phase, with a barrier between phases. That is all that the tests' emulator must replace.
#pragma once

#include <algorithm>

#include "cuda/runtime.h"

#ifdef __CUDACC__
#define ZOO_DEVICE __host__ __device__ __forceinline__
#else
#define ZOO_DEVICE inline
#endif

namespace zoo::cuda {

constexpr int kMostThreads = 256;
constexpr size_t kMostSharedBytes = 48 << 10;  // What every GPU gives a block without being asked.
// Enough to fill the largest GPU. It is fixed, so that sums have one order on all of them.
constexpr int64_t kManyBlocks = 1024;

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  int phases = 1;
};

struct Thread {
  int64_t block;
  int index;
  std::byte* shared;  // All that lasts from one phase to the next.
};

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

#ifdef __CUDACC__
template <class Body>
__global__ void __launch_bounds__(kMostThreads)
    run_phases(const __grid_constant__ Body body, int phases) {
  extern __shared__ __align__(16) std::byte shared[];
  for (int phase = 0; phase < phases; ++phase) {
    if (phase) __syncthreads();
    body(Thread{blockIdx.x, int(threadIdx.x), shared}, phase);
  }
}

template <class Body>
cudaError_t launch_kernel(const Grid& grid, const Body& body) {
  const cudaLaunchConfig_t config{
      dim3(unsigned(grid.blocks)), dim3(grid.threads), grid.shared_bytes, stream(), nullptr, 0};
  return cudaLaunchKernelEx(&config, run_phases<Body>, body, grid.phases);
}
#else
cudaError_t emulate(const Grid& grid, std::function<void(const Thread&, int)> body);

template <class Body>
cudaError_t launch_kernel(const Grid& grid, const Body& body) {
  return emulate(grid, body);
}
#endif

template <class Body>
void launch(const Grid& grid, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) < 4000);
  if (grid.blocks > INT32_MAX) throw Error("a tensor is too large for one kernel");
  check(launch_kernel(grid, body), "a kernel's launch");
}

template <class Body>
struct ForEach {
  Body body;
  int64_t count;

  ZOO_DEVICE void operator()(const Thread& thread, int) const {
    const int64_t i = thread.block * kMostThreads + thread.index;
    if (i < count) body(i);
  }
};

// Calls body(i) for each i below `count`, in no order.
template <class Body>
void for_each(int64_t count, const Body& body) {
  launch({divide_up(count, kMostThreads), kMostThreads}, ForEach<Body>{body, count});
}

}  // namespace zoo::cuda
