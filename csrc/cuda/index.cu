// Gather and scatter along the middle axis. `table` is dense [outer, length, inner], `picked` is
// dense [outer, count, inner], and the int64 indices have picked's shape, with any strides.
#include <bit>

#include "cuda/kernels.h"
#include "cuda/launch.h"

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
    const int64_t column = i % inner, matrix = i / inner / count;
    const int64_t row = row_for(matrix, i / inner % count, column);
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

template <class Body>
class IndexedKernel : public Kernel {
 public:
  explicit IndexedKernel(const KernelSpec& spec) : body_(spec) {}

  void run(Arguments arguments, std::byte*) const override {
    Body body = body_;
    body.source = arguments[0];
    body.indices = static_cast<const int64_t*>(arguments[1]);
    body.target = arguments[2];
    for_each(body.threads(), body);
  }

 private:
  Body body_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_gather(const KernelSpec& spec) {
  return std::make_unique<IndexedKernel<Gather>>(spec);
}

std::unique_ptr<Kernel> prepare_scatter(const KernelSpec& spec) {
  return std::make_unique<IndexedKernel<Scatter>>(spec);
}

}  // namespace zoo::cuda
