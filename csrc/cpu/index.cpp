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

  // Calls visit(position in table, position in picked, size) for each run of neighbouring values
  // in some of picked's rows, in order.
  template <class Visit>
  void walk(const void* indices, Span rows, const Visit& visit) const {
    for (int64_t row = rows.start; row < rows.end(); ++row) {
      const int64_t outer = row / count_;
      const int64_t* index =
          static_cast<const int64_t*>(indices) + outer * strides_[0] + row % count_ * strides_[1];
      const int64_t run = strides_[2] == 0 ? inner_ : 1;
      for (int64_t start = 0; start < inner_; start += run) {
        const int64_t base = (outer * length_ + checked(index[start * strides_[2]])) * inner_;
        visit(base + start, row * inner_ + start, run);
      }
    }
  }

  int64_t tasks(int64_t per_thread) const {
    return task_count(8. * double(rows_) * double(inner_ + 16), per_thread);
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

template <class T>
ZOO_INLINE void copy_run(T* to, const T* from, int64_t size) {
  size == 1 ? void(*to = *from) : void(std::copy_n(from, size, to));
}

// Arguments: table, indices, picked.
class Gather : public Indexed {
 public:
  explicit Gather(const KernelSpec& spec) : Indexed(spec), blocks_(rows_, tasks(8)) {}

  void run(Arguments arguments, std::byte*) const override {
    with_type(dtype_, [&]<class T>(T) {
      const T* table = static_cast<const T*>(arguments[0]);
      T* picked = static_cast<T*>(arguments[2]);
      parallel_for(blocks_.count, [&](int64_t task) {
        walk(arguments[1], blocks_[task], [&](int64_t from, int64_t to, int64_t size) {
          copy_run(picked + to, table + from, size);
        });
      });
    });
  }

 private:
  Shares blocks_;
};

// Arguments: picked, indices, table. Each task owns a part of the table, and passes over all the
// indices that could reach it, so repeated indices have an order.
class Scatter : public Indexed {
 public:
  explicit Scatter(const KernelSpec& spec)
      : Indexed(spec),
        accumulate_(spec.get("accumulate")),
        outer_(spec.get("sizes", 0), tasks(1)),
        // Passing over an index must cost much less than moving its run.
        targets_(length_,
                 std::min(tasks(1) / outer_.count, spec.get("index_strides", 2) ? 1 : inner_ / 4)) {
  }

  void run(Arguments arguments, std::byte*) const override {
    with_type(dtype_, [&]<class T>(T) {
      parallel_for(outer_.count * targets_.count, [&](int64_t task) {
        scatter(static_cast<const T*>(arguments[0]), arguments[1], static_cast<T*>(arguments[2]),
                outer_[task / targets_.count], targets_[task % targets_.count]);
      });
    });
  }

 private:
  template <class T>
  void scatter(const T* picked, const void* indices, T* table, Span outer, Span targets) const {
    using Sum = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
    // The targets are divided only where a task has one outer position.
    const int64_t first = (outer.start * length_ + targets.start) * inner_;
    const int64_t end = ((outer.end() - 1) * length_ + targets.end()) * inner_;
    const Span rows{outer.start * count_, outer.size * count_};
    walk(indices, rows, [&](int64_t to, int64_t from, int64_t size) {
      if (to < first || to >= end) return;
      if (!accumulate_) return copy_run(table + to, picked + from, size);
      for (int64_t i = 0; i < size; ++i) {
        table[to + i] = convert<T>(convert<Sum>(table[to + i]) + convert<Sum>(picked[from + i]));
      }
    });
  }

  bool accumulate_;
  Shares outer_, targets_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_gather(const KernelSpec& spec) {
  return std::make_unique<Gather>(spec);
}

std::unique_ptr<Kernel> prepare_scatter(const KernelSpec& spec) {
  return std::make_unique<Scatter>(spec);
}

}  // namespace zoo::ZOO_ISA
