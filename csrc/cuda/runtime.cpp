#include "cuda/runtime.h"

#include <mutex>
#include <utility>

#include "core/kernel.h"

namespace zoo::cuda {
namespace {

// None of this is ever released: at exit the CUDA runtime may have gone first.
struct Context {
  int device = -1, capability = 0;
  cudaStream_t shared = nullptr, recorder = nullptr;
  size_t total_bytes = 0;
  cudaMemPool_t pool = nullptr;
  BadIndex* bad_index = nullptr;
  std::mutex failure_mutex;
  std::string failure;
};
Context& process = *new Context;

thread_local cudaStream_t capturing = nullptr;

// The current device belongs to the thread, and other libraries may change it.
Context& context() {
  ZOO_CHECK(cudaSetDevice, process.device);
  return process;
}

uint64_t pool_bytes(cudaMemPoolAttr attribute) {
  uint64_t bytes = 0;
  ZOO_CHECK(cudaMemPoolGetAttribute, context().pool, attribute, &bytes);
  return bytes;
}

}  // namespace

template <>
std::string describe(cudaError_t status) {
  return cudaGetErrorString(status);
}

void postpone_failure(std::string message) {
  const std::lock_guard lock(process.failure_mutex);
  if (process.failure.empty()) process.failure = std::move(message);
}

void start(int device) {
  process.device = device;
  cudaDeviceProp gpu{};
  ZOO_CHECK(cudaGetDeviceProperties, &gpu, device);
  process.capability = 10 * gpu.major + gpu.minor;
  process.shared = create_stream();
  process.recorder = create_stream();  // It lasts, because cuDNN's handle remembers it.

  // A pool of its own leaves the device's default one as other libraries expect it.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  ZOO_CHECK(cudaMemPoolCreate, &process.pool, &properties);
  uint64_t kept = UINT64_MAX;  // By default, every wait gives the free blocks back to the driver.
  ZOO_CHECK(cudaMemPoolSetAttribute, process.pool, cudaMemPoolAttrReleaseThreshold, &kept);

  // With unified addressing, kernels reach pinned memory by its host address.
  void* pinned = nullptr;
  ZOO_CHECK(cudaHostAlloc, &pinned, sizeof(BadIndex), cudaHostAllocMapped);
  process.bad_index = new (pinned) BadIndex{};
  process.total_bytes = memory_use().total;
}

int capability() { return process.capability; }

cudaStream_t stream() { return capturing ? capturing : shared_stream(); }

cudaStream_t shared_stream() { return context().shared; }

cudaStream_t create_stream() {
  context();
  cudaStream_t created = nullptr;
  // A blocking stream would wait for the default one, which a capture forbids.
  ZOO_CHECK(cudaStreamCreateWithFlags, &created, cudaStreamNonBlocking);
  return created;
}

void make_wait(cudaStream_t waiter, cudaStream_t other) {
  const Event event;
  ZOO_CHECK(cudaEventRecord, event.get(), other);
  ZOO_CHECK(cudaStreamWaitEvent, waiter, event.get(), 0);
}

void synchronize() {
  check(cudaStreamSynchronize(shared_stream()), "work on the GPU");
  const std::lock_guard lock(process.failure_mutex);
  if (!process.failure.empty()) throw Error(std::exchange(process.failure, {}));
  if (process.bad_index->is_found) {
    const BadIndex found = std::exchange(*process.bad_index, {});
    throw std::out_of_range(describe_bad_index(found.index, found.length) +
                            ", in earlier work on the GPU");
  }
}

BadIndex* bad_index() { return process.bad_index; }

Memory::Memory(size_t bytes, cudaStream_t first) : bytes_(bytes) {
  if (bytes == 0) return;
  if (bytes > process.total_bytes) throw std::bad_alloc();  // CUDA may call such a size invalid.
  void* block = nullptr;
  const auto allocate = [&] { return cudaMallocFromPoolAsync(&block, bytes, process.pool, first); };
  cudaError_t status = allocate();
  if (status == cudaErrorMemoryAllocation) {
    // Blocks that earlier work still holds may be enough, once they are joined.
    ZOO_CHECK(cudaStreamSynchronize, shared_stream());
    ZOO_CHECK(cudaMemPoolTrimTo, process.pool, 0);
    status = allocate();
    cudaGetLastError();  // Or a library would take this failure for its own.
  }
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  check(status, "cudaMallocFromPoolAsync");
  block_.reset(block);
}

// Never on stream(): Python may collect a tensor in the middle of a capture.
cudaError_t Memory::release(void* block) {
  const cudaError_t status = cudaSetDevice(process.device);
  return status == cudaSuccess ? cudaFreeAsync(block, process.shared) : status;
}

MemoryUse memory_use() {
  const uint64_t used = pool_bytes(cudaMemPoolAttrUsedMemCurrent);
  MemoryUse use{0, 0, std::max(pool_bytes(cudaMemPoolAttrUsedMemHigh), used)};
  ZOO_CHECK(cudaMemGetInfo, &use.free, &use.total);
  use.free += pool_bytes(cudaMemPoolAttrReservedMemCurrent);
  use.free -= used;
  return use;
}

void reset_peak() {
  uint64_t zero = 0;
  ZOO_CHECK(cudaMemPoolSetAttribute, context().pool, cudaMemPoolAttrUsedMemHigh, &zero);
}

void download(void* target, const void* source, size_t bytes) {
  if (bytes) {
    ZOO_CHECK(cudaMemcpyAsync, target, source, bytes, cudaMemcpyDeviceToHost, shared_stream());
  }
  synchronize();
}

void copy(void* target, const void* source, size_t bytes) {
  if (bytes) ZOO_CHECK(cudaMemcpyAsync, target, source, bytes, cudaMemcpyDeviceToDevice, stream());
}

Event::Event(unsigned flags) {
  context();
  cudaEvent_t event = nullptr;
  ZOO_CHECK(cudaEventCreateWithFlags, &event, flags);
  event_.reset(event);
}

Owned<cudaGraph_t, cudaGraphDestroy> capture(const std::function<void()>& enqueue) {
  // On a stream of its own and in relaxed mode, a capture lets all threads allocate and copy.
  ZOO_CHECK(cudaStreamBeginCapture, context().recorder, cudaStreamCaptureModeRelaxed);
  capturing = process.recorder;
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t recorded = nullptr;
  const cudaError_t status = cudaStreamEndCapture(std::exchange(capturing, nullptr), &recorded);
  Owned<cudaGraph_t, cudaGraphDestroy> graph(recorded);
  if (failure) std::rethrow_exception(failure);
  check(status, "cudaStreamEndCapture");
  return graph;
}

}  // namespace zoo::cuda
