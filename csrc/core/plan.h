// The executor: a fixed list of prepared kernels, replayed over memory that the caller binds.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/kernel.h"

namespace zoo {

class Plan {
 public:
  // Which of the bound blocks of memory, and how many bytes into it.
  using Place = std::pair<size_t, size_t>;

  void append(std::shared_ptr<const Kernel> kernel, std::vector<Place> arguments, Place workspace);
  void run(const std::vector<std::byte*>& blocks);

  // How long each kernel took in the last run.
  const std::vector<double>& seconds() const { return seconds_; }

 private:
  struct Call {
    std::shared_ptr<const Kernel> kernel;
    std::vector<Place> arguments;
    Place workspace;
  };

  std::vector<Call> calls_;
  std::vector<void*> addresses_;
  std::vector<double> seconds_;
};

}  // namespace zoo
