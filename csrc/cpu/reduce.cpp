// Reductions over the middle axis of a dense [outer, length, inner] tensor of float or int64_t.
#include "cpu/blocks.h"
#include "cpu/kernels.h"
#include "math/reductions.h"

namespace zoo::ZOO_ISA {
namespace {

using Kind = math::Reduction;
using math::beats;

template <class T>
class Reduce : public Kernel {
 public:
  explicit Reduce(const KernelSpec& spec)
      : kind_(Kind(spec.get("kind"))),
        length_(spec.get("sizes", 1)),
        inner_(spec.get("sizes", 2), kWidth),
        outer_(spec.get("sizes", 0), (32 << 10) / (length_ * inner_.size)) {}

  void run(Arguments arguments, std::byte*) const override {
    parallel_for(outer_.count * inner_.count, [&](int64_t task) {
      const Span outer = outer_[task / inner_.count], inner = inner_[task % inner_.count];
      for (int64_t i = outer.start; i < outer.end(); ++i) {
        const T* in = static_cast<const T*>(arguments[0]) + i * length_ * inner_.total;
        reduce(in + inner.start, inner.size, arguments[1], i * inner_.total + inner.start);
      }
    });
  }

 private:
  static constexpr int64_t kWidth = 256;
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, T>;

  void reduce(const T* in, int64_t width, void* out, int64_t offset) const {
    T* values = static_cast<T*>(out) + offset;
    switch (kind_) {
      case Kind::sum:
        return fold<Wide>(in, width, values, [](Wide a, Wide b) { return a + b; });
      case Kind::product:
        return fold<Wide>(in, width, values, [](Wide a, Wide b) { return a * b; });
      case Kind::max:
        return fold<T>(in, width, values, [](T a, T b) { return beats<true>(b, a) ? b : a; });
      case Kind::min:
        return fold<T>(in, width, values, [](T a, T b) { return beats<false>(b, a) ? b : a; });
      case Kind::argmax:
        return find<true>(in, width, static_cast<int64_t*>(out) + offset);
      case Kind::argmin:
        return find<false>(in, width, static_cast<int64_t*>(out) + offset);
    }
  }

  template <class Total, class Combine>
  void fold(const T* in, int64_t width, T* out, const Combine& combine) const {
    // Several narrow rows side by side make one that fills the vectors.
    const int64_t abreast = width == inner_.total ? std::clamp<int64_t>(64 / width, 1, length_) : 1;
    Total totals[kWidth];
    std::copy_n(in, abreast * width, totals);
    for (int64_t row = abreast; row < length_; row += abreast) {
      const T* values = in + row * inner_.total;
      const int64_t size = std::min(abreast, length_ - row) * width;
      for (int64_t i = 0; i < size; ++i) totals[i] = combine(totals[i], values[i]);
    }
    for (int64_t i = 0; i < width; ++i) {
      Total total = totals[i];
      for (int64_t j = 1; j < abreast; ++j) total = combine(total, totals[j * width + i]);
      out[i] = T(total);
    }
  }

  template <bool kLargest>
  void find(const T* in, int64_t width, int64_t* out) const {
    T best[kWidth];
    std::copy_n(in, width, best);
    std::fill_n(out, width, 0);
    for (int64_t row = 1; row < length_; ++row) {
      for (int64_t i = 0; i < width; ++i) {
        const T value = in[row * inner_.total + i];
        if (!beats<kLargest>(value, best[i])) continue;
        best[i] = value;
        out[i] = row;
      }
    }
  }

  Kind kind_;
  int64_t length_;
  Blocks inner_, outer_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_reduce(const KernelSpec& spec) {
  if (spec.get("integer")) return std::make_unique<Reduce<int64_t>>(spec);
  return std::make_unique<Reduce<float>>(spec);
}

}  // namespace zoo::ZOO_ISA
