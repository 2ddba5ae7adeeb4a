// Random draws. Arguments: the generator's state (seed, counter), and the output: uniform floats
// on [0, 1), or non-negative 63-bit integers.
#include "math/random.h"

#include "cpu/blocks.h"
#include "cpu/kernels.h"

namespace zoo::ZOO_ISA {
namespace {

class Random : public Kernel {
 public:
  explicit Random(const KernelSpec& spec)
      : blocks_(spec.get("count"), task_count(32. * double(spec.get("count"))), kLineFloats),
        first_(spec.get("first")),
        is_integer_(spec.get("integer")) {}

  void run(Arguments arguments, std::byte*) const override {
    const auto* state = static_cast<const uint64_t*>(arguments[0]);
    const uint64_t seed = state[0], counter = state[1];
    parallel_for(blocks_.count, [&](int64_t task) {
      const Span span = blocks_[task];
      is_integer_ ? draw_integers(seed, counter, span, static_cast<int64_t*>(arguments[1]))
                  : draw_reals(seed, counter, span, static_cast<float*>(arguments[1]));
    });
  }

 private:
  void draw_integers(uint64_t seed, uint64_t counter, Span span, int64_t* out) const {
    for (int64_t i = span.start, first = first_; i < span.end(); ++i) {
      out[i] = int64_t(math::random_bits(seed, counter, first + i) >> 1);
    }
  }

  void draw_reals(uint64_t seed, uint64_t counter, Span span, float* out) const {
    for (int64_t i = span.start, first = first_; i < span.end(); ++i) {
      out[i] = math::uniform(math::random_bits(seed, counter, first + i));
    }
  }

  Shares blocks_;
  int64_t first_;  // The first element's position in the draw.
  bool is_integer_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_random(const KernelSpec& spec) {
  return std::make_unique<Random>(spec);
}

}  // namespace zoo::ZOO_ISA
