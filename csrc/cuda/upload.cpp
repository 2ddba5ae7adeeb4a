// Copies to the GPU go through a ring of pinned buffers, on a stream of their own. So they overlap
// the step before them, and the host never waits for that step.
#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "cuda/runtime.h"

namespace zoo::cuda {
namespace {

class Ring {
 public:
  Ring() {
    for (Slot& slot : slots_) {
      ZOO_CHECK(cudaHostAlloc, &slot.pinned, kSlotBytes, cudaHostAllocDefault);
    }
  }

  Memory upload(const std::byte* source, size_t bytes) {
    const std::lock_guard lock(mutex_);
    Memory target(bytes, stream_);
    for (size_t done = 0; done < bytes; done += kSlotBytes) {
      const Slot& slot = slots_[turn_++ % slots_.size()];
      const size_t size = std::min(kSlotBytes, bytes - done);
      ZOO_CHECK(cudaEventSynchronize, slot.emptied.get());  // At once, if it was never recorded.
      std::memcpy(slot.pinned, source + done, size);
      ZOO_CHECK(cudaMemcpyAsync, target.data() + done, slot.pinned, size, cudaMemcpyHostToDevice,
                stream_);
      ZOO_CHECK(cudaEventRecord, slot.emptied.get(), stream_);
    }
    make_wait(shared_stream(), stream_);
    return target;
  }

 private:
  static constexpr size_t kSlotBytes = 4 << 20;

  struct Slot {
    void* pinned = nullptr;
    Event emptied;
  };

  cudaStream_t stream_ = create_stream();
  std::array<Slot, 8> slots_;
  size_t turn_ = 0;
  std::mutex mutex_;
};

}  // namespace

Memory upload(const void* source, size_t bytes) {
  static Ring& ring = *new Ring;
  shared_stream();  // It makes the device current on a loader's thread.
  return ring.upload(static_cast<const std::byte*>(source), bytes);
}

}  // namespace zoo::cuda
