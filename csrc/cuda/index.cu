// Gather and scatter along the middle axis. `table` is dense [outer, length, inner], `picked` is
// dense [outer, count, inner], and the int64 indices have picked's shape, with any strides.
#include <bit>

#include "cuda/fold.h"
#include "cuda/kernels.h"

namespace zoo::cuda {
namespace {

struct Indexed {
  explicit Indexed(const KernelSpec& spec)
      : dtype(DType(spec.get("dtype"))),
        length(spec.get("length")),
        outer(spec.get("sizes", 0)),
        count(spec.get("sizes", 1)),
        inner(spec.get("sizes", 2)),
        strides{spec.get("index_strides", 0), spec.get("index_strides", 1),
                spec.get("index_strides", 2)} {}

  // The row of the table that an element of `picked` stands for, or -1.
  ZOO_DEVICE int64_t row_for(int64_t matrix, int64_t pick, int64_t column) const {
    const int64_t index = indices[matrix * strides[0] + pick * strides[1] + column * strides[2]];
    if (index >= -length && index < length) return index < 0 ? index + length : index;
    *fault = {1, index, length};
    return -1;
  }

  DType dtype;
  int64_t length, outer, count, inner, strides[3];
  const void* source = nullptr;
  const int64_t* indices = nullptr;
  void* target = nullptr;
  BadIndex* fault = bad_index();
};

// Arguments: table, indices, picked. A thread fetches one element.
struct Gather : Indexed {
  using Indexed::Indexed;

  int64_t threads() const { return outer * count * inner; }

  ZOO_DEVICE void operator()(int64_t i) const {
    const Division line = divided(i, inner), pick = divided(line.quotient, count);
    const int64_t column = line.remainder, matrix = pick.quotient;
    const int64_t row = row_for(matrix, pick.remainder, column);
    with_type(dtype, [&]<class T>(T) {
      const T* table = static_cast<const T*>(source) + matrix * length * inner;
      static_cast<T*>(target)[i] = row < 0 ? T{} : table[row * inner + column];
    });
  }
};

// Arguments: picked, indices, table. A thread owns some rows of one of the table's columns, and
// looks through all the indices for them. So repeated indices have an order, as on the CPU.
struct Scatter : Indexed {
  explicit Scatter(const KernelSpec& spec)
      : Indexed(spec),
        accumulate(spec.get("accumulate")),
        parts(int64_t(std::bit_floor(uint64_t(std::clamp<int64_t>(
            std::min(count, kThreads / (outer * inner)), 1, std::max<int64_t>(length, 1)))))) {}

  int64_t threads() const { return outer * parts * inner; }

  ZOO_DEVICE void operator()(int64_t i) const {
    const int64_t column = i % inner, part = i / inner % parts, matrix = i / inner / parts;
    with_type(dtype, [&]<class T>(T) {
      using Sum = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
      const T* picked = static_cast<const T*>(source) + matrix * count * inner + column;
      T* table = static_cast<T*>(target) + matrix * length * inner + column;
      for (int64_t pick = 0; pick < count; ++pick) {
        const int64_t row = row_for(matrix, pick, column);
        if (row < 0 || (row & (parts - 1)) != part) continue;
        const T value = picked[pick * inner];
        T& place = table[row * inner];
        place = accumulate ? convert<T>(convert<Sum>(place) + convert<Sum>(value)) : value;
      }
    });
  }

  static constexpr int64_t kThreads = 16 << 10;  // More would repeat the search for little gain.
  bool accumulate;
  int64_t parts;  // A power of two.
};

// Adds many picks into a small float32 table. Each element of it is a sum over all the picks, of
// which most are zero. That is more work than Scatter's, but thousands of threads share it.
struct ScatterSum : Indexed {
  using Indexed::Indexed;
  using Value = float;

  static bool suits(const Scatter& scatter) {
    constexpr int64_t kFewestPicks = 256, kLongestTable = 512;
    return scatter.accumulate && scatter.dtype == DType::float32 && scatter.outer == 1 &&
           scatter.count >= kFewestPicks && scatter.length > 0 && scatter.length <= kLongestTable;
  }

  ZOO_DEVICE float read(int64_t element, int64_t pick) const {
    const auto [row, column] = divided(element, inner);
    const float value = static_cast<const float*>(source)[pick * inner + column];
    return row_for(0, pick, column) == row ? value : 0;
  }
  ZOO_DEVICE float combine(int64_t, float a, float b) const { return a + b; }
  ZOO_DEVICE void write(int64_t element, float total) const {
    static_cast<float*>(target)[element] += total;
  }
};

template <class Body>
Body aimed(Body body, Arguments arguments) {
  body.source = arguments[0];
  body.indices = static_cast<const int64_t*>(arguments[1]);
  body.target = arguments[2];
  return body;
}

template <class Body>
class IndexedKernel : public Kernel {
 public:
  explicit IndexedKernel(const KernelSpec& spec) : body_(spec) {}

  void run(Arguments arguments, std::byte*) const override {
    for_each(body_.threads(), aimed(body_, arguments));
  }

 private:
  Body body_;
};

class ScatterSumKernel : public Kernel {
 public:
  explicit ScatterSumKernel(const KernelSpec& spec)
      : sum_(spec),
        fold_(sum_.count, sum_.length * sum_.inner,
              Tile::across(sum_.count, sum_.length * sum_.inner)) {
    reserve(fold_.workspace_bytes());
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    fold_.run(aimed(sum_, arguments), workspace);
  }

 private:
  ScatterSum sum_;
  Fold<ScatterSum> fold_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_gather(const KernelSpec& spec) {
  return std::make_unique<IndexedKernel<Gather>>(spec);
}

std::unique_ptr<Kernel> prepare_scatter(const KernelSpec& spec) {
  if (ScatterSum::suits(Scatter(spec))) return std::make_unique<ScatterSumKernel>(spec);
  return std::make_unique<IndexedKernel<Scatter>>(spec);
}

}  // namespace zoo::cuda
