// Every call into NVIDIA's libraries has its status checked.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace zoo::cuda {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each library specialises this for its status type. In all of them, zero means success.
template <class Status>
std::string describe(Status status);

template <>
std::string describe(cudaError_t status);

template <class Status>
void check(Status status, const char* call) {
  if (status != Status{}) throw Error(std::string(call) + " failed: " + describe(status));
}

#define ZOO_CHECK(function, ...) ::zoo::cuda::check(function(__VA_ARGS__), #function)

// A destructor cannot throw, so its failure is kept until the next wait for the GPU.
void postpone_failure(std::string message);

template <auto kDestroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const {
    const auto status = kDestroy(handle);
    if (status != decltype(status){}) postpone_failure("a release failed: " + describe(status));
  }
};

// A library's handle, which `kDestroy` releases.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace zoo::cuda
