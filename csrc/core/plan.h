// The executor: a fixed list of prepared kernels, replayed over memory that the caller binds.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/kernel.h"
#include "core/threads.h"

namespace zoo {

class Plan {
 public:
  // Which of the bound blocks of memory, and how many bytes into it.
  using Place = std::pair<size_t, size_t>;

  void append(std::shared_ptr<const Kernel> kernel, std::vector<Place> arguments, Place workspace);
  // Adds each kernel's time to `seconds`, if given. Several threads may run one plan at once.
  // With `pieces`, the calling thread runs every task, and adds each kernel's task times to it.
  void run(const std::vector<std::byte*>& blocks, std::vector<double>* seconds = nullptr,
           std::vector<Pieces>* pieces = nullptr) const;

 private:
  struct Call {
    std::shared_ptr<const Kernel> kernel;
    std::vector<Place> arguments;
    Place workspace;
  };

  std::vector<Call> calls_;
  size_t most_arguments_ = 0;
};

}  // namespace zoo
