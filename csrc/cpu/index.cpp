// Gather and scatter along the middle axis. `table` is dense [outer, length, inner], `picked` is
// dense [outer, count, inner], and the int64 indices have picked's shape, with any strides.
#include <stdexcept>

#include "cpu/blocks.h"
#include "cpu/convert.h"
#include "cpu/kernels.h"

namespace zoo::ZOO_ISA {
namespace {

class Indexed : public Kernel {
 protected:
  explicit Indexed(const KernelSpec& spec)
      : dtype_(DType(spec.get("dtype"))),
        length_(spec.get("length")),
        count_(spec.get("sizes", 1)),
        inner_(spec.get("sizes", 2)),
        rows_(spec.get("sizes", 0) * count_),
        strides_(spec.list("index_strides")) {}

  // Calls visit(position in table, position in picked) for some of picked's rows, in order.
  template <class Visit>
  void walk(const void* indices, Span rows, const Visit& visit) const {
    for (int64_t row = rows.start; row < rows.end(); ++row) {
      const int64_t outer = row / count_;
      const int64_t* index =
          static_cast<const int64_t*>(indices) + outer * strides_[0] + row % count_ * strides_[1];
      const int64_t run = strides_[2] == 0 ? inner_ : 1;
      for (int64_t start = 0; start < inner_; start += run) {
        const int64_t base = (outer * length_ + checked(index[start * strides_[2]])) * inner_;
        for (int64_t i = start; i < start + run; ++i) visit(base + i, row * inner_ + i);
      }
    }
  }

  DType dtype_;
  int64_t length_, count_, inner_, rows_;

 private:
  int64_t checked(int64_t index) const {
    if (index >= -length_ && index < length_) return index < 0 ? index + length_ : index;
    throw std::out_of_range(describe_bad_index(index, length_));
  }

  std::vector<int64_t> strides_;
};

// Arguments: table, indices, picked.
class Gather : public Indexed {
 public:
  explicit Gather(const KernelSpec& spec) : Indexed(spec), blocks_(rows_, (32 << 10) / inner_) {}

  void run(Arguments arguments, std::byte*) const override {
    with_type(dtype_, [&]<class T>(T) {
      const T* table = static_cast<const T*>(arguments[0]);
      T* picked = static_cast<T*>(arguments[2]);
      parallel_for(blocks_.count, [&](int64_t task) {
        walk(arguments[1], blocks_[task],
             [&](int64_t from, int64_t to) { picked[to] = table[from]; });
      });
    });
  }

 private:
  Blocks blocks_;
};

// Arguments: picked, indices, table. One thread does it all, so repeated indices have an order.
class Scatter : public Indexed {
 public:
  explicit Scatter(const KernelSpec& spec) : Indexed(spec), accumulate_(spec.get("accumulate")) {}

  void run(Arguments arguments, std::byte*) const override {
    with_type(dtype_, [&]<class T>(T) {
      using Sum = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
      const T* picked = static_cast<const T*>(arguments[0]);
      T* table = static_cast<T*>(arguments[2]);
      walk(arguments[1], {0, rows_}, [&](int64_t to, int64_t from) {
        table[to] = accumulate_ ? convert<T>(convert<Sum>(table[to]) + convert<Sum>(picked[from]))
                                : picked[from];
      });
    });
  }

 private:
  bool accumulate_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_gather(const KernelSpec& spec) {
  return std::make_unique<Gather>(spec);
}

std::unique_ptr<Kernel> prepare_scatter(const KernelSpec& spec) {
  return std::make_unique<Scatter>(spec);
}

}  // namespace zoo::ZOO_ISA
