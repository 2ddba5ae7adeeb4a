#include "core/isa.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>

#include "built_isas.h"
#include "core/isa_support.h"
#include "core/threads.h"

namespace zoo {

#define ZOO_DECLARE(isa)      \
  namespace isa {             \
  const KernelTable& table(); \
  }
ZOO_BUILT_ISAS(ZOO_DECLARE)

namespace {

struct Build {
  const char* isa;
  const KernelTable& (*table)();
};

#define ZOO_LIST(isa) {#isa, isa::table},
constexpr Build kBuilds[] = {ZOO_BUILT_ISAS(ZOO_LIST)};

}  // namespace

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const Build& build : kBuilds) {
    if (processor_supports(build.isa)) names.emplace_back(build.isa);
  }
  return names;
}

const KernelTable& kernel_table(const std::string& isa) {
  for (const Build& build : kBuilds) {
    if (isa == build.isa && processor_supports(isa)) return build.table();
  }
  throw std::invalid_argument("instruction set '" + isa + "' is not available");
}

double measure_peak(const KernelTable& table, bool bfloat16) {
  double best = 0;
  for (int round = 0; round < 8; ++round) {
    std::atomic<int64_t> operations = 0;
    const auto start = std::chrono::steady_clock::now();
    parallel_for(thread_count() * 4,
                 [&](int64_t) { operations += int64_t(table.spin_multipliers(bfloat16)); });
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, double(operations) / elapsed.count());
  }
  return best;
}

}  // namespace zoo
