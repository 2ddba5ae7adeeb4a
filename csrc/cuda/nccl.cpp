#include "cuda/nccl.h"

#include <map>

namespace zoo::cuda {

template <>
std::string describe(ncclResult_t status) {
  return std::string(ncclGetErrorString(status)) + ". " + ncclGetLastError(nullptr);
}

namespace {

ncclDataType_t type_of(DType dtype) {
  constexpr ncclDataType_t kTypes[] = {ncclFloat32, ncclBfloat16, ncclFloat16, ncclInt32,
                                       ncclInt64,   ncclUint8,    ncclUint8};
  return kTypes[int(dtype)];
}

ncclRedOp_t op_named(const std::string& name) {
  static const std::map<std::string, ncclRedOp_t> kOps{
      {"sum", ncclSum}, {"product", ncclProd}, {"min", ncclMin}, {"max", ncclMax}};
  return kOps.at(name);
}

}  // namespace

std::string nccl_version() {
  int code = 0;
  ZOO_CHECK(ncclGetVersion, &code);
  return std::to_string(code / 10000) + "." + std::to_string(code / 100 % 100) + "." +
         std::to_string(code % 100);
}

Milestone::Milestone(cudaStream_t of) { ZOO_CHECK(cudaEventRecord, get(), of); }

void Milestone::join() const { ZOO_CHECK(cudaStreamWaitEvent, stream(), get(), 0); }

bool Milestone::is_reached() const {
  const cudaError_t status = cudaEventQuery(get());
  if (status == cudaErrorNotReady) return false;
  check(status, "work on the GPU");
  return true;
}

std::string Communicator::make_id() {
  ncclUniqueId id;
  ZOO_CHECK(ncclGetUniqueId, &id);
  return {id.internal, sizeof id.internal};
}

// Making the stream also makes the process's GPU the current one, which is how NCCL learns of it.
Communicator::Communicator(const std::string& id, int rank, int size) : stream_(create_stream()) {
  ncclUniqueId unique{};
  id.copy(unique.internal, sizeof unique.internal);
  ZOO_CHECK(ncclCommInitRank, &handle_, size, unique, rank);
}

template <class Enqueue>
Milestone Communicator::beside(const Enqueue& enqueue) const {
  make_wait(stream_, stream());  // Under a capture, this draws the side stream into it.
  enqueue();
  return Milestone(stream_);
}

Milestone Communicator::all_reduce(void* data, size_t count, DType dtype,
                                   const std::string& op) const {
  return beside([&] {
    ZOO_CHECK(ncclAllReduce, data, data, count, type_of(dtype), op_named(op), handle_, stream_);
  });
}

Milestone Communicator::reduce(void* data, size_t count, DType dtype, const std::string& op,
                               int root) const {
  return beside([&] {
    ZOO_CHECK(ncclReduce, data, data, count, type_of(dtype), op_named(op), root, handle_, stream_);
  });
}

Milestone Communicator::broadcast(void* data, size_t bytes, int root) const {
  return beside(
      [&] { ZOO_CHECK(ncclBroadcast, data, data, bytes, ncclUint8, root, handle_, stream_); });
}

Milestone Communicator::all_gather(const void* part, void* whole, size_t part_bytes) const {
  return beside(
      [&] { ZOO_CHECK(ncclAllGather, part, whole, part_bytes, ncclUint8, handle_, stream_); });
}

void Communicator::check_health() const {
  ncclResult_t status = ncclSuccess;
  ZOO_CHECK(ncclCommGetAsyncError, handle_, &status);
  if (status != ncclInProgress) check(status, "communication between GPUs");
}

}  // namespace zoo::cuda
