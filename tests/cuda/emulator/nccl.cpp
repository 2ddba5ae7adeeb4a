// NCCL. The ranks of one machine exchange their data through files in a temporary folder.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "device.h"

namespace fs = std::filesystem;

struct ncclComm {
  fs::path folder;
  int rank, size;
  int64_t round = 0;

  fs::path file(int64_t of_round, int of_rank) const {
    return folder / (std::to_string(of_round) + "-" + std::to_string(of_rank));
  }

  // Every rank's bytes. All must make the same `call`, on as many.
  std::vector<std::string> exchange(const std::string& call, const void* data, size_t bytes) {
    emulator::check_memory(data, bytes);
    const fs::path draft = file(-1, rank);
    (std::ofstream(draft) << call).write(static_cast<const char*>(data), bytes);
    fs::rename(draft, file(round, rank));
    std::vector<std::string> parts;
    for (int other = 0; other < size; ++other) {
      while (!fs::exists(file(round, other))) usleep(500);
      std::ifstream input(file(round, other));
      const std::string text(std::istreambuf_iterator<char>(input), {});
      if (!text.starts_with(call) || text.size() != call.size() + bytes) {
        throw std::runtime_error("the ranks have made different calls to NCCL");
      }
      parts.push_back(text.substr(call.size()));
    }
    if (round++ > 0) fs::remove(file(round - 2, rank));  // All have read it, to have come here.
    return parts;
  }
};

namespace {

zoo::DType type_of(ncclDataType_t type) {
  constexpr ncclDataType_t kTypes[] = {ncclFloat32, ncclBfloat16, ncclFloat16,
                                       ncclInt32,   ncclInt64,    ncclUint8};
  return zoo::DType(std::ranges::find(kTypes, type) - kTypes);
}

void store(void* target, const std::string& bytes) {
  emulator::check_memory(target, bytes.size());
  std::memcpy(target, bytes.data(), bytes.size());
}

std::string combine(std::vector<std::string> parts, zoo::DType dtype, ncclRedOp_t op) {
  zoo::with_type(dtype, [&]<class T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
    T* total = reinterpret_cast<T*>(parts[0].data());
    for (size_t rank = 1; rank < parts.size(); ++rank) {
      for (size_t i = 0; i < parts[0].size() / sizeof(T); ++i) {
        const Wide a = zoo::convert<Wide>(total[i]);
        const Wide b = zoo::convert<Wide>(reinterpret_cast<T*>(parts[rank].data())[i]);
        const Wide results[] = {a + b, a * b, std::max(a, b), std::min(a, b)};
        total[i] = zoo::convert<T>(results[op]);
      }
    }
  });
  return parts[0];
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t) { return "emulated error"; }
const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::string folder = fs::temp_directory_path() / "nccl-XXXXXX";
  if (folder.size() >= sizeof id->internal || !mkdtemp(folder.data())) return ncclSystemError;
  std::strcpy(id->internal, folder.c_str());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  *comm = new ncclComm{id.internal, rank, size};
  return rank < size && fs::is_directory(id.internal) ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* status) {
  return *status = ncclSuccess;
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  emulator::enqueue(stream, [=] {
    const auto parts = comm->exchange("reduce to " + std::to_string(root), from,
                                      count * zoo::size_of(type_of(type)));
    if (root < 0 || root == comm->rank) store(to, combine(parts, type_of(type), op));
  });
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return ncclReduce(from, to, count, type, op, -1, comm, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  emulator::enqueue(stream, [=] {
    const size_t bytes = count * zoo::size_of(type_of(type));
    store(to, comm->exchange("broadcast from " + std::to_string(root), from, bytes)[root]);
  });
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  emulator::enqueue(stream, [=] {
    std::string whole;
    for (const auto& part : comm->exchange("gather", from, count * zoo::size_of(type_of(type)))) {
      whole += part;
    }
    store(to, whole);
  });
  return ncclSuccess;
}

// Work here runs only when something waits for it, so asking has to count as waiting.
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
