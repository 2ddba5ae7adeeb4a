// Launching a kernel that was compiled with the module.
#pragma once

#include <algorithm>

#include "cuda/runtime.h"
#include "cuda/thread.h"

namespace zoo::cuda {

constexpr size_t kMostSharedBytes = 48 << 10;  // What every GPU gives a block without being asked.

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  int phases = 1;
};

// On a GPU, and on the tests' emulator.
void launch_function(const Grid& grid, const void* function, void** parameters);
void emulate(const Grid& grid, std::function<void(const Thread&, int)> body);

#ifdef __CUDACC__
template <class Body>
__global__ void __launch_bounds__(kMostThreads)
    run_kernel(const __grid_constant__ Body body, int phases) {
  run_phases(body, phases);
}
#endif

template <class Body>
void launch(Grid grid, Body body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) < 4000);
#ifdef __CUDACC__
  void* parameters[] = {&body, &grid.phases};
  launch_function(grid, reinterpret_cast<const void*>(run_kernel<Body>), parameters);
#else
  emulate(grid, body);
#endif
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
