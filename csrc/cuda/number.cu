#include "cuda/launch.h"

namespace zoo::cuda {
namespace {

struct Write {
  float* target;
  float value;

  ZOO_DEVICE void operator()(int64_t) const { *target = value; }
};

}  // namespace

void write_number(float* target, float value) { for_each(1, Write{target, value}); }

}  // namespace zoo::cuda
