// Reductions over the middle axis of a dense [outer, length, inner] tensor of float or int64_t.
#include "cuda/fold.h"
#include "cuda/kernels.h"
#include "math/reductions.h"

namespace zoo::cuda {
namespace {

using math::Reduction;

template <class T>
struct Axis {
  const T* in;
  void* out;
  int64_t length, inner;
  Reduction kind;

  ZOO_DEVICE T at(int64_t result, int64_t row) const {
    const auto [matrix, column] = divided(result, inner);
    return in[(matrix * length + row) * inner + column];
  }
};

template <class T>
struct Total : Axis<T> {
  using Value = std::conditional_t<std::is_same_v<T, float>, double, T>;

  ZOO_DEVICE Value read(int64_t result, int64_t row) const { return this->at(result, row); }
  ZOO_DEVICE Value combine(int64_t, Value a, Value b) const {
    return this->kind == Reduction::sum ? a + b : a * b;
  }
  ZOO_DEVICE void write(int64_t result, Value total) const {
    static_cast<T*>(this->out)[result] = T(total);
  }
};

template <class T>
struct Extreme : Axis<T> {
  struct Value {
    T value;
    int64_t row;
  };

  ZOO_DEVICE Value read(int64_t result, int64_t row) const { return {this->at(result, row), row}; }
  ZOO_DEVICE Value combine(int64_t, Value a, Value b) const {
    const Value early = a.row < b.row ? a : b, late = a.row < b.row ? b : a;
    const bool is_largest = this->kind == Reduction::max || this->kind == Reduction::argmax;
    const bool wins = is_largest ? math::beats<true>(late.value, early.value)
                                 : math::beats<false>(late.value, early.value);
    return wins ? late : early;
  }
  ZOO_DEVICE void write(int64_t result, Value best) const {
    if (this->kind == Reduction::argmax || this->kind == Reduction::argmin) {
      static_cast<int64_t*>(this->out)[result] = best.row;
    } else {
      static_cast<T*>(this->out)[result] = best.value;
    }
  }
};

template <class T, template <class> class Op>
class Reduce : public Kernel {
 public:
  Reduce(Reduction kind, int64_t results, int64_t length, int64_t inner)
      : axis_{nullptr, nullptr, length, inner, kind},
        fold_(length, results,
              inner == 1 ? Tile::along(length, results) : Tile::across(length, results)) {
    reserve(fold_.workspace_bytes());
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    Op<T> op{axis_};
    op.in = static_cast<const T*>(arguments[0]);
    op.out = arguments[1];
    fold_.run(op, workspace);
  }

 private:
  Axis<T> axis_;
  Fold<Op<T>> fold_;
};

template <class T>
std::unique_ptr<Kernel> prepare(const KernelSpec& spec) {
  const auto kind = Reduction(spec.get("kind"));
  const int64_t length = spec.get("sizes", 1), inner = spec.get("sizes", 2);
  const int64_t results = spec.get("sizes", 0) * inner;
  if (kind == Reduction::sum || kind == Reduction::product) {
    return std::make_unique<Reduce<T, Total>>(kind, results, length, inner);
  }
  return std::make_unique<Reduce<T, Extreme>>(kind, results, length, inner);
}

}  // namespace

std::unique_ptr<Kernel> prepare_reduce(const KernelSpec& spec) {
  return spec.get("integer") ? prepare<int64_t>(spec) : prepare<float>(spec);
}

}  // namespace zoo::cuda
