// What a kernel's code may use. NVRTC compiles it too, so it needs nothing of the host's.
#pragma once

#include <cstdint>

#include "math/types.h"

#ifdef __CUDACC__
#define ZOO_DEVICE __host__ __device__ __forceinline__
#else
#define ZOO_DEVICE inline
#endif

#ifdef __CUDA_ARCH__
#define ZOO_UNROLL _Pragma("unroll")
#define ZOO_KEEP_ROLLED _Pragma("unroll 1")
#else
#define ZOO_UNROLL
#define ZOO_KEEP_ROLLED
#endif

namespace zoo::cuda {

constexpr int kMostThreads = 256;

struct Thread {
  int64_t block;
  int index;
  void* shared;  // All that lasts from one phase to the next.
};

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Division {
  int64_t quotient, remainder;
};

// For numbers that are not negative. A GPU divides 32 bits several times quicker than 64.
ZOO_DEVICE Division divided(int64_t a, int64_t b) {
  const int64_t quotient = (a | b) >> 32 ? a / b : uint32_t(a) / uint32_t(b);
  return {quotient, a - quotient * b};
}

// Neighbouring values, which a thread moves in one or two accesses.
template <class T, int kWidth>
struct alignas(kWidth * sizeof(T) < 16 ? kWidth * sizeof(T) : 16) Pack {
  T values[kWidth];

  ZOO_DEVICE T& operator[](int i) { return values[i]; }
  ZOO_DEVICE const T& operator[](int i) const { return values[i]; }

  ZOO_DEVICE static Pack all(T value) {
    Pack pack;
    ZOO_UNROLL for (int i = 0; i < kWidth; ++i) pack[i] = value;
    return pack;
  }

  template <class From>
  ZOO_DEVICE static Pack load(const From* first) {
    const Pack<From, kWidth> stored = *reinterpret_cast<const Pack<From, kWidth>*>(first);
    Pack pack;
    ZOO_UNROLL for (int i = 0; i < kWidth; ++i) pack[i] = convert<T>(stored[i]);
    return pack;
  }

  template <class To>
  ZOO_DEVICE void store(To* first) const {
    Pack<To, kWidth> stored;
    ZOO_UNROLL for (int i = 0; i < kWidth; ++i) stored[i] = convert<To>(values[i]);
    *reinterpret_cast<Pack<To, kWidth>*>(first) = stored;
  }
};

// Orders this thread's accesses to global memory for all other blocks.
ZOO_DEVICE void fence() {
#ifdef __CUDA_ARCH__
  __threadfence();
#endif
}

// Whether this is the last of `count` arrivals. The counter is then zero again.
ZOO_DEVICE bool arrives_last(uint32_t* counter, uint32_t count) {
#ifdef __CUDA_ARCH__
  return atomicInc(counter, count - 1) == count - 1;
#else
  return (*counter = (*counter + 1) % count) == 0;
#endif
}

#ifdef __CUDACC__
// A kernel is a plain object that is called for each thread, once for each phase, with a barrier
// between phases. The tests' emulator does the same with loops.
template <class Body>
__device__ __forceinline__ void run_phases(const Body& body, int phases) {
  extern __shared__ __align__(16) char shared[];
#if __CUDA_ARCH__ >= 900
  // It may have been started before the kernels that it follows have ended, and so may the next.
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  const Thread thread{blockIdx.x, int(threadIdx.x), shared};
  body(thread, 0);
  for (int phase = 1; phase < phases; ++phase) {
    __syncthreads();
    body(thread, phase);
  }
}
#endif

}  // namespace zoo::cuda
