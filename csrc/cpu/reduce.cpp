// Reductions over the middle axis of a dense [outer, length, inner] tensor of float or int64_t.
#include "cpu/blocks.h"
#include "cpu/kernels.h"
#include "math/reductions.h"

namespace zoo::ZOO_ISA {
namespace {

using Kind = math::Reduction;
using math::beats;

// The same choice as `beats`, except between NaNs, for vectors too.
template <bool kLargest>
struct Extreme {
  template <class V>
  ZOO_INLINE V operator()(V a, V b) const {
    return b != b ? b : ((kLargest ? b > a : b < a) ? b : a);
  }
};

struct Add {
  template <class V>
  ZOO_INLINE V operator()(V a, V b) const {
    return a + b;
  }
};

// Combines neighbouring floats, one or more.
template <class Combine>
ZOO_INLINE float fold_run(const float* in, int64_t size, Combine combine) {
  float total = in[0];
  int64_t i = 1;
  if (size >= kLanes) {
    Vec totals = load(in);
    for (i = kLanes; i + 4 * kLanes <= size; i += 4 * kLanes) {
      const Vec first = combine(load(in + i), load(in + i + kLanes));
      const Vec second = combine(load(in + i + 2 * kLanes), load(in + i + 3 * kLanes));
      totals = combine(totals, combine(first, second));
    }
    for (; i + kLanes <= size; i += kLanes) totals = combine(totals, load(in + i));
    total = fold_lanes(totals, combine);
  }
  for (; i < size; ++i) total = combine(total, in[i]);
  return total;
}

template <class T>
class Reduce : public Kernel {
 public:
  explicit Reduce(const KernelSpec& spec)
      : kind_(Kind(spec.get("kind"))), inner_(spec.get("sizes", 2), kWidth) {
    const int64_t outer = spec.get("sizes", 0), length = spec.get("sizes", 1);
    const int64_t tasks = task_count(8. * double(outer * length * inner_.total));
    outer_ = Shares(outer, divide_up(tasks, inner_.count));
    // Too few results to go round: each is found in pieces, which are then reduced in turn.
    length_ = Shares(length, tasks / (outer_.count * inner_.count), 64);
    if (length_.count > 1) {
      const size_t count = outer * length_.count * inner_.total;
      values_ = reserve(count * sizeof(T));
      places_ = reserve(count * sizeof(int64_t));
    }
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    const T* in = static_cast<const T*>(arguments[0]);
    const Results results{static_cast<T*>(arguments[1]), static_cast<int64_t*>(arguments[1])};
    const int64_t pieces = length_.count, width = inner_.total;
    const Results partial{reinterpret_cast<T*>(workspace + values_),
                          reinterpret_cast<int64_t*>(workspace + places_)};
    const Results first = pieces > 1 ? partial : results;
    parallel_for(outer_.count * pieces * inner_.count, [&](int64_t task) {
      const Span inner = inner_[task % inner_.count];
      const int64_t piece = (task /= inner_.count) % pieces;
      const Span rows = length_[piece], outer = outer_[task / pieces];
      for (int64_t i = outer.start; i < outer.end(); ++i) {
        reduce(in + (i * length_.total + rows.start) * width + inner.start, rows.size, inner.size,
               first.from((i * pieces + piece) * width + inner.start));
      }
    });
    if (pieces == 1) return;
    parallel_for(1, [&](int64_t) { join_pieces(partial, results); });
  }

 private:
  static constexpr int64_t kWidth = 256;
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  using Wide = std::conditional_t<kIsFloat, double, T>;

  // Where they are one and the same memory, a search stores only its places.
  struct Results {
    Results from(int64_t i) const {
      const bool is_one = static_cast<void*>(values) == places;
      return {values + i, places + i, is_one};
    }

    T* values;
    int64_t* places;
    bool lacks_values = false;
  };

  void join_pieces(Results partial, Results results) const {
    const int64_t pieces = length_.count, width = inner_.total;
    for (int64_t i = 0; i < outer_.total; ++i) {
      for (int64_t block = 0; block < inner_.count; ++block) {
        const Span inner = inner_[block];
        const Results given = partial.from(i * pieces * width + inner.start);
        const Results own = results.from(i * width + inner.start);
        reduce(given.values, pieces, inner.size, own);
        if (kind_ != Kind::argmax && kind_ != Kind::argmin) continue;
        for (int64_t j = 0; j < inner.size; ++j) {
          const int64_t piece = own.places[j];
          own.places[j] = length_[piece].start + given.places[piece * width + j];
        }
      }
    }
  }

  ZOO_INLINE void reduce(const T* in, int64_t length, int64_t width, Results out) const {
    switch (kind_) {
      case Kind::sum:
        return fold<Wide>(in, length, width, out.values, Add{});
      case Kind::product:
        return fold_rows<Wide>(in, length, width, out.values, [](Wide a, Wide b) { return a * b; });
      case Kind::max:
        return fold<T>(in, length, width, out.values, Extreme<true>{});
      case Kind::min:
        return fold<T>(in, length, width, out.values, Extreme<false>{});
      case Kind::argmax:
        return find<true>(in, length, width, out);
      case Kind::argmin:
        return find<false>(in, length, width, out);
    }
  }

  template <class Total, class Combine>
  void fold(const T* in, int64_t length, int64_t width, T* out, Combine combine) const {
    if constexpr (kIsFloat) {
      if (inner_.total == 1) {
        // A run is short enough for a float's sum to lose nothing that matters.
        constexpr int64_t kRun = 512;
        Total total = fold_run(in, std::min(kRun, length), combine);
        for (int64_t i = kRun; i < length; i += kRun) {
          total = combine(total, Total(fold_run(in + i, std::min(kRun, length - i), combine)));
        }
        *out = T(total);
        return;
      }
    }
    fold_rows<Total>(in, length, width, out, combine);
  }

  template <class Total, class Combine>
  void fold_rows(const T* in, int64_t length, int64_t width, T* out, Combine combine) const {
    // Several narrow rows side by side make one that fills the vectors.
    const int64_t abreast = width == inner_.total ? std::clamp<int64_t>(64 / width, 1, length) : 1;
    Total totals[kWidth];
    std::copy_n(in, abreast * width, totals);
    for (int64_t row = abreast; row < length; row += abreast) {
      const T* values = in + row * inner_.total;
      const int64_t size = std::min(abreast, length - row) * width;
      for (int64_t i = 0; i < size; ++i) totals[i] = combine(totals[i], Total(values[i]));
    }
    for (int64_t i = 0; i < width; ++i) {
      Total total = totals[i];
      for (int64_t j = 1; j < abreast; ++j) total = combine(total, totals[j * width + i]);
      out[i] = T(total);
    }
  }

  template <bool kLargest>
  void find(const T* in, int64_t length, int64_t width, Results out) const {
    T best[kWidth];
    std::copy_n(in, width, best);
    std::fill_n(out.places, width, 0);
    for (int64_t row = 1; row < length; ++row) {
      for (int64_t i = 0; i < width; ++i) {
        const T value = in[row * inner_.total + i];
        if (!beats<kLargest>(value, best[i])) continue;
        best[i] = value;
        out.places[i] = row;
      }
    }
    if (!out.lacks_values) std::copy_n(best, width, out.values);
  }

  Kind kind_;
  Blocks inner_;
  Shares outer_, length_;
  size_t values_ = 0, places_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> prepare_reduce(const KernelSpec& spec) {
  if (spec.get("integer")) return std::make_unique<Reduce<int64_t>>(spec);
  return std::make_unique<Reduce<float>>(spec);
}

}  // namespace zoo::ZOO_ISA
