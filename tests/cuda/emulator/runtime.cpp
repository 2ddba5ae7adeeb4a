// The CUDA runtime. ZOO_EMULATED_DRIVER, _GPUS, _CAPABILITY and _BYTES describe the machine.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "core/threads.h"
#include "cuda/launch.h"
#include "device.h"

using Work = std::function<void()>;
using Clock = std::chrono::steady_clock;

struct CUgraphNode_st {
  Work work;
  std::vector<cudaGraphNode_t> awaited;
  bool is_listed = false;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::set<cudaStream_t> streams, unjoined;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> work;
};

struct CUstream_st {
  std::deque<Work> pending;
  uint64_t done = 0;
  cudaGraph_t capture = nullptr;
  std::vector<cudaGraphNode_t> frontier;
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  uint64_t position = 0;
  cudaGraph_t capture = nullptr;
  std::vector<cudaGraphNode_t> frontier;
  std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

namespace emulator {
namespace {

int64_t setting(const char* name, int64_t usual) {
  const char* text = std::getenv(name);
  return text ? std::atoll(text) : usual;
}

struct Block {
  size_t bytes;
  bool is_ready;  // Its stream has reached the allocation.
};

struct Device {
  std::recursive_mutex mutex;
  std::map<const std::byte*, Block> blocks;
  uint64_t used = 0, peak = 0, total = setting("ZOO_EMULATED_BYTES", int64_t{8} << 30);
  uint64_t unreleased = 0;  // Freed, but the stream has not got there.
  bool has_failed = false;
};
Device& device = *new Device;

#define LOCKED const std::lock_guard lock(emulator::device.mutex)

void advance(cudaStream_t stream, uint64_t position) {
  while (stream->done < position && !stream->pending.empty()) {
    const Work work = std::move(stream->pending.front());
    stream->pending.pop_front();
    ++stream->done;
    try {
      work();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "emulated GPU: %s\n", error.what());
      device.has_failed = true;
    }
  }
}

cudaError_t wait(cudaStream_t stream, uint64_t position = UINT64_MAX) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  advance(stream, position);
  return std::exchange(device.has_failed, false) ? cudaErrorIllegalAddress : cudaSuccess;
}

}  // namespace

void enqueue(cudaStream_t stream, Work work) {
  LOCKED;
  if (stream->capture) {
    stream->frontier = {&stream->capture->nodes.emplace_back(std::move(work), stream->frontier)};
    stream->capture->unjoined.insert(stream);
    return;
  }
  stream->pending.push_back(std::move(work));
  if (stream->pending.size() > 1024 || device.unreleased > (256 << 20)) advance(stream, UINT64_MAX);
}

void check_memory(const void* address, size_t bytes, size_t alignment) {
  if (bytes == 0) return;
  const auto* start = static_cast<const std::byte*>(address);
  auto block = device.blocks.upper_bound(start);
  if (block == device.blocks.begin() || !(--block)->second.is_ready ||
      start + bytes > block->first + block->second.bytes) {
    throw std::out_of_range("an access outside device memory");
  }
  if (uintptr_t(address) % alignment) throw std::out_of_range("a misaligned address");
}

std::vector<double> read(const void* address, zoo::DType dtype, int64_t count, size_t alignment) {
  check_memory(address, count * zoo::size_of(dtype), alignment);
  std::vector<double> values(count);
  zoo::with_type(dtype, [&]<class T>(T) {
    std::transform(static_cast<const T*>(address), static_cast<const T*>(address) + count,
                   values.begin(), zoo::convert<float, T>);
  });
  return values;
}

void write(void* address, zoo::DType dtype, const std::vector<double>& values, size_t alignment) {
  check_memory(address, values.size() * zoo::size_of(dtype), alignment);
  zoo::with_type(dtype, [&]<class T>(T) {
    std::transform(values.begin(), values.end(), static_cast<T*>(address), zoo::convert<T, float>);
  });
}

void round_to_tf32(std::vector<double>& values) {
  for (double& x : values) x = zoo::math::from_bits((zoo::math::bits_of(x) + 0x1000) & ~0x1fffu);
}

}  // namespace emulator

using emulator::device, emulator::enqueue, emulator::setting;

void zoo::cuda::emulate(const Grid& grid, std::function<void(const Thread&, int)> body) {
  if (grid.blocks < 1 || grid.threads < 1 || grid.threads > kMostThreads ||
      grid.shared_bytes > kMostSharedBytes) {
    check(cudaErrorInvalidConfiguration, "a kernel's launch");
  }
  enqueue(stream(), [grid, body = std::move(body)] {
    parallel_for(1, [&](int64_t) {  // It flushes denormals.
      std::vector<std::byte> shared;
      // Backwards, so that a kernel which counts on an order shows it.
      for (int64_t block = grid.blocks; block-- > 0;) {
        shared.assign(grid.shared_bytes, std::byte{0xff});
        for (int phase = 0; phase < grid.phases; ++phase) {
          for (int i = grid.threads; i-- > 0;) body({block, i, shared.data()}, phase);
        }
      }
    });
  });
}

const char* cudaGetErrorString(cudaError_t status) {
  thread_local std::string text;
  return (text = "emulated error " + std::to_string(status)).c_str();
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = int(setting("ZOO_EMULATED_DRIVER", 13000));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = int(setting("ZOO_EMULATED_GPUS", 1));
  return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int index) {
  static const int64_t kCount = setting("ZOO_EMULATED_GPUS", 1);
  return index >= 0 && index < kCount ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  const int capability = int(setting("ZOO_EMULATED_CAPABILITY", 90));
  std::strcpy(properties->name, "Emulated GPU");
  properties->major = capability / 10;
  properties->minor = capability % 10;
  properties->totalGlobalMem = device.total;
  properties->multiProcessorCount = 1;
  return cudaSetDevice(index);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) { return cudaSuccess; }

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr attribute, void*) {
  if (attribute == cudaMemPoolAttrUsedMemHigh) device.peak = 0;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr attribute, void* value) {
  LOCKED;
  *static_cast<uint64_t*>(value) =
      attribute == cudaMemPoolAttrUsedMemHigh ? device.peak : device.used;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  LOCKED;
  *free = device.total - device.used;
  *total = device.total;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return (*address = std::malloc(bytes)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t,
                                    cudaStream_t stream) {
  LOCKED;
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  if (bytes > device.total - device.used || posix_memalign(address, 256, bytes)) {
    return cudaErrorMemoryAllocation;
  }
  auto* start = static_cast<std::byte*>(*address);
  device.blocks[start] = {bytes, false};
  device.peak = std::max(device.peak, device.used += bytes);
  enqueue(stream, [=] {
    std::memset(start, 0xff, bytes);
    device.blocks.at(start).is_ready = true;
  });
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  LOCKED;
  auto* start = static_cast<std::byte*>(address);
  if (stream->capture || !device.blocks.contains(start)) return cudaErrorInvalidValue;
  const size_t bytes = device.blocks[start].bytes;
  device.used -= bytes;
  device.unreleased += bytes;
  enqueue(stream, [=] {
    emulator::check_memory(start, bytes);
    device.unreleased -= bytes;
    device.blocks.erase(start);
    std::free(std::memset(start, 0xff, bytes));
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  enqueue(stream, [=] {
    if (kind != cudaMemcpyDeviceToHost) emulator::check_memory(to, bytes);
    if (kind != cudaMemcpyHostToDevice) emulator::check_memory(from, bytes);
    std::memcpy(to, from, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  delete stream;
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  LOCKED;
  return emulator::wait(stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  LOCKED;
  if (!stream->capture) enqueue(stream, [time = event->time] { *time = Clock::now(); });
  *event = {stream, stream->done + stream->pending.size(), stream->capture, stream->frontier,
            event->time};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  LOCKED;
  return event->stream ? emulator::wait(event->stream, event->position) : cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  LOCKED;
  if (event->capture) {  // A fork or a join.
    (stream->capture = event->capture)->streams.insert(stream);
    stream->frontier.insert(stream->frontier.end(), event->frontier.begin(), event->frontier.end());
    event->capture->unjoined.erase(event->stream);
    event->capture->unjoined.insert(stream);
  } else if (stream->capture) {
    return cudaErrorStreamCaptureIsolation;
  } else if (event->stream) {
    enqueue(stream,
            [other = event->stream, until = event->position] { emulator::advance(other, until); });
  }
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  LOCKED;
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = new CUgraph_st{{}, {stream}, {}};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  LOCKED;
  *graph = stream->capture;
  for (const cudaStream_t member : (*graph)->streams) {
    member->capture = nullptr;
    member->frontier.clear();
  }
  (*graph)->unjoined.erase(stream);
  return (*graph)->unjoined.empty() ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus*,
                                     unsigned long long*, cudaGraph_t*,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData**,
                                     size_t* count) {
  *nodes = stream->frontier.data();
  *count = stream->frontier.size();
  return cudaSuccess;
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData*, size_t count, unsigned) {
  stream->frontier.assign(nodes, nodes + count);
  return stream->capture ? cudaSuccess : cudaErrorIllegalState;
}

// Each node runs as late as its edges allow, so that a missing edge shows.
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  auto order = std::make_shared<std::vector<Work>>();
  const std::function<void(cudaGraphNode_t)> list = [&](cudaGraphNode_t node) {
    if (std::exchange(node->is_listed, true)) return;
    std::for_each(node->awaited.rbegin(), node->awaited.rend(), std::cref(list));
    order->push_back(node->work);
  };
  for (size_t i = graph->nodes.size(); i-- > 0;) list(&graph->nodes[i]);
  *executable = new CUgraphExec_st{order};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  enqueue(stream, [all = executable->work] {
    for (const Work& work : *all) work();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
