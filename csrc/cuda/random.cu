// The CPU's random draws. Arguments: the generator's state (seed, counter), and the output.
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "math/random.h"

namespace zoo::cuda {
namespace {

struct Draw {
  const uint64_t* state;
  void* out;
  int64_t first;
  bool is_integer;

  ZOO_DEVICE void operator()(int64_t i) const {
    const uint64_t bits = math::random_bits(state[0], state[1], first + i);
    if (is_integer) {
      static_cast<int64_t*>(out)[i] = int64_t(bits >> 1);
    } else {
      static_cast<float*>(out)[i] = math::uniform(bits);
    }
  }
};

class Random : public Kernel {
 public:
  explicit Random(const KernelSpec& spec)
      : count_(spec.get("count")), first_(spec.get("first")), is_integer_(spec.get("integer")) {}

  void run(Arguments arguments, std::byte*) const override {
    for_each(count_,
             Draw{static_cast<const uint64_t*>(arguments[0]), arguments[1], first_, is_integer_});
  }

 private:
  int64_t count_, first_;
  bool is_integer_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_random(const KernelSpec& spec) {
  return std::make_unique<Random>(spec);
}

}  // namespace zoo::cuda
