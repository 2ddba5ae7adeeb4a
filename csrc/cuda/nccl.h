// Collectives between GPUs. They run on a stream of their own, beside the work that follows them.
#pragma once

#include <nccl.h>

#include <string>

#include "cuda/runtime.h"
#include "math/types.h"

namespace zoo::cuda {

std::string nccl_version();

// The point that a stream has been filled to. Under a capture, it is a point of the graph.
class Milestone : Event {
 public:
  explicit Milestone(cudaStream_t of);

  // Makes what is enqueued on stream() from now on follow it. A capture must do this for each.
  void join() const;
  bool is_reached() const;
};

// It is never destroyed: NCCL would wait for every CUDA graph that has captured its work.
class Communicator {
 public:
  // One rank makes the id, and all then construct with it, together.
  static std::string make_id();
  Communicator(const std::string& id, int rank, int size);

  // Each follows the work that stream() holds, and works in place unless it has two addresses.
  Milestone all_reduce(void* data, size_t count, DType dtype, const std::string& op) const;
  Milestone reduce(void* data, size_t count, DType dtype, const std::string& op, int root) const;
  Milestone broadcast(void* data, size_t bytes, int root) const;
  Milestone all_gather(const void* part, void* whole, size_t part_bytes) const;

  // Throws if the network has failed.
  void check_health() const;

 private:
  template <class Enqueue>
  Milestone beside(const Enqueue& enqueue) const;

  cudaStream_t stream_;
  ncclComm_t handle_ = nullptr;
};

}  // namespace zoo::cuda
