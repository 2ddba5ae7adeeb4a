#include "cuda/dnn.h"

namespace zoo::cuda {

template <>
std::string describe(cudnnStatus_t status) {
  char detail[512] = {};
  cudnnGetLastErrorString(detail, sizeof(detail));
  return cudnnGetErrorString(status) + (detail[0] ? std::string(": ") + detail : "");
}

cudnnHandle_t dnn_handle() {
  const cudaStream_t target = stream();  // First, because a handle serves the current device.
  static const cudnnHandle_t kHandle = [] {
    cudnnHandle_t created = nullptr;
    ZOO_CHECK(cudnnCreate, &created);
    return created;
  }();
  ZOO_CHECK(cudnnSetStream, kHandle, target);
  return kHandle;
}

cudnnDataType_t dnn_type(DType dtype) {
  if (dtype == DType::float32) return CUDNN_DATA_FLOAT;
  return dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

}  // namespace zoo::cuda
