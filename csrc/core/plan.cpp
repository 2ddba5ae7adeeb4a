#include "core/plan.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

namespace zoo {
namespace {

constexpr size_t kMostArguments = 4 * Program::kMaxLength;  // Three stages', and the kernel's own.
constexpr size_t kCallsPerTask = 8;

}  // namespace

void Plan::append(std::shared_ptr<const Kernel> kernel, std::vector<Place> arguments,
                  Place workspace) {
  if (arguments.size() > kMostArguments) throw std::logic_error("a kernel has too many arguments");
  calls_.push_back({std::move(kernel), std::move(arguments), workspace});
}

void Plan::run(const std::vector<std::byte*>& blocks, std::vector<double>* seconds,
               std::vector<Pieces>* pieces) const {
  using Clock = std::chrono::steady_clock;
  for (size_t first = 0, count; first < calls_.size(); first += count) {
    count = calls_[first].abreast;
    const TaskLog log(pieces ? &pieces->emplace_back() : nullptr);
    const auto start = seconds ? Clock::now() : Clock::time_point();
    if (const size_t tasks = count / kCallsPerTask; tasks > 1) {
      parallel_for(tasks, [&](size_t task) {
        run_in_turn(first + task * count / tasks, first + (task + 1) * count / tasks, blocks);
      });
    } else {
      run_in_turn(first, first + count, blocks);
    }
    if (!seconds) continue;
    // Calls that ran abreast share their time, unless it has to go with the first one's pieces.
    const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    seconds->push_back(pieces ? elapsed : elapsed / double(count));
    seconds->insert(seconds->end(), count - 1, pieces ? 0 : elapsed / double(count));
    if (pieces) pieces->resize(pieces->size() + count - 1);
  }
}

void Plan::run_in_turn(size_t first, size_t end, const std::vector<std::byte*>& blocks) const {
  const auto address = [&](Place place) { return blocks.at(place.first) + place.second; };
  void* addresses[kMostArguments];
  for (const Call* call = &calls_[first]; first < end; ++first, ++call) {
    std::transform(call->arguments.begin(), call->arguments.end(), addresses, address);
    call->kernel->run(addresses, address(call->workspace));
  }
}

}  // namespace zoo
