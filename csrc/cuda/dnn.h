// What all users of cuDNN share.
#pragma once

#include <cudnn.h>

#include "core/program.h"
#include "cuda/runtime.h"

namespace zoo::cuda {

template <>
std::string describe(cudnnStatus_t status);

// The process's handle, aimed at stream(). Python's lock keeps it to one thread at a time.
cudnnHandle_t dnn_handle();

cudnnDataType_t dnn_type(DType dtype);

}  // namespace zoo::cuda
