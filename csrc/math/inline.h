// The qualifier of every per-element function.
#pragma once

#ifdef __CUDACC__
#define ZOO_FORMULA __host__ __device__ __forceinline__ static
#else
// Internal linkage keeps each instruction set's copy apart.
#define ZOO_FORMULA [[gnu::always_inline]] static inline
#endif
