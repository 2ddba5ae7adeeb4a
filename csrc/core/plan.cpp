#include "core/plan.h"

#include <algorithm>
#include <chrono>

namespace zoo {

void Plan::append(std::shared_ptr<const Kernel> kernel, std::vector<Place> arguments,
                  Place workspace) {
  most_arguments_ = std::max(most_arguments_, arguments.size());
  calls_.push_back({std::move(kernel), std::move(arguments), workspace});
}

void Plan::run(const std::vector<std::byte*>& blocks, std::vector<double>* seconds,
               std::vector<Pieces>* pieces) const {
  using Clock = std::chrono::steady_clock;
  const auto address = [&](Place place) { return blocks.at(place.first) + place.second; };
  std::vector<void*> addresses(most_arguments_);
  for (const Call& call : calls_) {
    const TaskLog log(pieces ? &pieces->emplace_back() : nullptr);
    const auto start = seconds ? Clock::now() : Clock::time_point();
    std::transform(call.arguments.begin(), call.arguments.end(), addresses.begin(), address);
    call.kernel->run(addresses.data(), address(call.workspace));
    if (seconds) seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace zoo
