// A kernel is prepared once for its shapes, then run any number of times.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/program.h"

// Every kernel, by the name that the engine launches it under. Each device has them all.
#define ZOO_KERNELS(X)    \
  X(map)                  \
  X(reduce)               \
  X(matmul)               \
  X(conv2d)               \
  X(conv2d_input_grad)    \
  X(conv2d_weight_grad)   \
  X(max_pool2d)           \
  X(max_pool2d_grad)      \
  X(avg_pool2d)           \
  X(avg_pool2d_grad)      \
  X(gather)               \
  X(scatter)              \
  X(random)               \
  X(recurrent)            \
  X(recurrent_input_grad) \
  X(recurrent_weight_grad)

namespace zoo {

struct KernelSpec {
  // One program for each input that the kernel reads through a stage, then one for its output.
  std::vector<Program> stages;
  std::map<std::string, std::vector<int64_t>> settings;

  int64_t get(const char* name, size_t position = 0) const;
  const std::vector<int64_t>& list(const char* name) const;
};

// Addresses for one run: first the tensors that the kernel touches itself, then its stages'.
using Arguments = void* const*;

class Kernel {
 public:
  virtual ~Kernel();
  virtual void run(Arguments arguments, std::byte* workspace) const = 0;

  size_t workspace_bytes = 0;
  size_t kept_bytes = 0;      // What it leaves for its gradient's kernels, in a form of its own.
  std::string algorithm;      // For the profile.
  double executed_flops = 0;  // Less than a direct algorithm's count under Winograd.

 protected:
  // Sets aside part of the workspace, and returns its offset.
  size_t reserve(size_t bytes);
};

std::string describe_bad_index(int64_t index, int64_t length);

using KernelFactory = std::unique_ptr<Kernel> (*)(const KernelSpec&);

// All that one build of the kernels, for one instruction set, offers.
struct KernelTable {
  std::map<std::string, KernelFactory> factories;
  bool has_bfloat16;
  // Multiplies and adds in registers for a few milliseconds, and returns the operations done.
  double (*spin_multipliers)(bool bfloat16);
};

}  // namespace zoo
