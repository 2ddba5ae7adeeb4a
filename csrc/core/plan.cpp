#include "core/plan.h"

#include <algorithm>
#include <chrono>

namespace zoo {

void Plan::append(std::shared_ptr<const Kernel> kernel, std::vector<Place> arguments,
                  Place workspace) {
  addresses_.resize(std::max(addresses_.size(), arguments.size()));
  calls_.push_back({std::move(kernel), std::move(arguments), workspace});
  seconds_.push_back(0);
}

void Plan::run(const std::vector<std::byte*>& blocks) {
  const auto address = [&](Place place) { return blocks.at(place.first) + place.second; };
  auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < calls_.size(); ++i) {
    const Call& call = calls_[i];
    std::transform(call.arguments.begin(), call.arguments.end(), addresses_.begin(), address);
    call.kernel->run(addresses_.data(), address(call.workspace));
    const auto end = std::chrono::steady_clock::now();
    seconds_[i] = std::chrono::duration<double>(end - start).count();
    start = end;
  }
}

}  // namespace zoo
