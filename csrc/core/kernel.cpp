#include "core/kernel.h"

namespace zoo {

const std::vector<int64_t>& KernelSpec::list(const char* name) const { return settings.at(name); }

int64_t KernelSpec::get(const char* name, size_t position) const { return list(name).at(position); }

std::string describe_bad_index(int64_t index, int64_t length) {
  return "index " + std::to_string(index) + " is out of range for a dimension of size " +
         std::to_string(length);
}

Kernel::~Kernel() = default;

size_t Kernel::reserve(size_t bytes) {
  const size_t offset = workspace_bytes;
  workspace_bytes += (bytes + 63) / 64 * 64;
  return offset;
}

}  // namespace zoo
