// The process's one GPU: its stream, its memory, and waiting for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "cuda/status.h"

namespace zoo::cuda {

// Tensors reach cuDNN and cuBLASLt with this alignment, and workspaces with 256 bytes.
constexpr int kAlignment = 16;

// Must come once, before all that follows.
void start(int device);
int capability();  // Such as 90, for 9.0.

// Where the calling thread's work goes: the stream that it is capturing, or the one that all share.
cudaStream_t stream();
cudaStream_t shared_stream();
cudaStream_t create_stream();

// Makes what is enqueued on `waiter` from now on follow all that `other` holds now.
void make_wait(cudaStream_t waiter, cudaStream_t other);

// Waits for the shared stream, and throws what went wrong on it.
void synchronize();

// Kernels cannot throw. One that meets a bad index reports it here, and goes on without it.
struct BadIndex {
  int64_t is_found, index, length;
};
BadIndex* bad_index();

// A block from the stream-ordered allocator. Work on the shared stream may use it until it dies.
class Memory {
 public:
  // It is ready for the work that is enqueued on `first` from now on. Throws std::bad_alloc.
  explicit Memory(size_t bytes, cudaStream_t first = shared_stream());

  std::byte* data() const { return static_cast<std::byte*>(block_.get()); }
  size_t bytes() const { return bytes_; }

 private:
  static cudaError_t release(void* block);

  Owned<void*, release> block_;
  size_t bytes_;
};

struct MemoryUse {
  size_t free, total, peak;
};
MemoryUse memory_use();
void reset_peak();

// Returns once `source` has been read, without waiting for earlier work. Later work sees the copy.
Memory upload(const void* source, size_t bytes);
void download(void* target, const void* source, size_t bytes);
void copy(void* target, const void* source, size_t bytes);
void write_number(float* target, float value);  // Quicker than an upload.

class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming);
  cudaEvent_t get() const { return event_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

// All that `enqueue` puts on stream(), recorded instead of run.
Owned<cudaGraph_t, cudaGraphDestroy> capture(const std::function<void()>& enqueue);

}  // namespace zoo::cuda
