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
  // Has threads share out the last `count` kernels, which are small and do not wait for each other.
  void run_abreast(size_t count) { calls_.at(calls_.size() - count).abreast = count; }
  // Adds each kernel's time to `seconds`, if given. Several threads may run one plan at once.
  // With `pieces`, the calling thread runs every task, and adds each kernel's task times to it.
  void run(const std::vector<std::byte*>& blocks, std::vector<double>* seconds = nullptr,
           std::vector<Pieces>* pieces = nullptr) const;

 private:
  struct Call {
    std::shared_ptr<const Kernel> kernel;
    std::vector<Place> arguments;
    Place workspace;
    size_t abreast = 1;  // How many calls, from this one on, may run at the same time.
  };

  void run_in_turn(size_t first, size_t end, const std::vector<std::byte*>& blocks) const;

  std::vector<Call> calls_;
};

}  // namespace zoo
