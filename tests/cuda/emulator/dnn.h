#pragma once

#include <cudnn.h>

#include "device.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
