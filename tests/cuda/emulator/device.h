// A stand-in for a GPU, as unforgiving as is cheap: work runs only when something waits for it, new
// memory is full of NaNs, and addresses, alignments and captures are checked.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "math/types.h"

namespace emulator {

// Work that throws makes the next wait fail, as a fault on a GPU does.
void enqueue(cudaStream_t stream, std::function<void()> work);

// Throws unless the bytes lie within one living block of device memory.
void check_memory(const void* address, size_t bytes, size_t alignment = 1);

// The elements of a dense array in device memory, as doubles.
std::vector<double> read(const void* address, zoo::DType dtype, int64_t count, size_t alignment);
void write(void* address, zoo::DType dtype, const std::vector<double>& values, size_t alignment);

// Keeps 11 significant bits.
void round_to_tf32(std::vector<double>& values);

}  // namespace emulator
