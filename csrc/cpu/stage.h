// The interpreter of element-wise programs. Kernels read their inputs and write their output
// through one, so that any layout, any type and any fused chain costs them no code.
#pragma once

#include "core/kernel.h"
#include "cpu/convert.h"
#include "cpu/lookahead.h"

namespace zoo::ZOO_ISA {

// A program, prepared.
class Stage {
 public:
  // Small enough that a program's live values stay in L1; large enough to hide the dispatch.
  static constexpr int64_t kBlockBytes = 2048;

  explicit Stage(const Program& program);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return shape_.back(); }

  // A program's reductions keep partial results in `slots`. Tasks that run at the same time may
  // share a slot only if they cover different columns.
  size_t partial_bytes(int64_t slots) const { return slots * slot_floats() * sizeof(float); }
  void clear_partials(std::byte* partials, int64_t slots) const;
  void store_reductions(Arguments arguments, const std::byte* partials, int64_t slots) const;

 private:
  friend class Cursor;

  struct Step {
    Op op;
    DType dtype;
    int argument;
    int a, b, c;      // The steps whose values it takes.
    int home;         // The block that holds its own value, or its place among the reductions.
    bool is_kept;     // Its value is the same for many blocks, so nothing else uses its home.
    bool feeds_next;  // The next step stores its value, so it may be computed in place.
    int64_t row_stride, column_stride;
    std::vector<int64_t> outer_strides;
    float real;
    int64_t integer;
  };

  // For each column: the count, a pivot near the mean, and the sums of (x - pivot) and its square.
  static constexpr int kPartials = 4;
  int64_t slot_floats() const { return reductions_ * kPartials * round_up(columns(), kLineFloats); }

  std::vector<int64_t> shape_;
  std::vector<Step> steps_;
  int64_t rows_ = 1;
  int reductions_ = 0;
  bool is_integer_;
};

// One task's way through a stage.
class Cursor {
 public:
  Cursor(const Stage& stage, Arguments arguments, std::byte* partials = nullptr, int64_t slot = 0);
  Cursor(const Cursor&) = delete;
  ~Cursor();

  // Runs the program on a region. It receives from, or emits to, rows of `stride` floats at `data`.
  void run(Span rows, Span columns, float* data = nullptr, int64_t stride = 0);

  // Where an input stage that only passes on float32 has this region, if in even rows; or null.
  Strided<const float> locate_plain(Span rows, Span columns);

  // Queues the memory that running on this region will touch, where that is in even rows.
  void announce(Span rows, Span columns, Lookahead& lookahead) const;

 private:
  struct Block {
    int64_t row, rows, column, columns;
    float* data;
    int64_t stride;
  };
  // A line more than a block, so that neighbours start in different cache sets.
  struct alignas(64) Home {
    std::byte bytes[Stage::kBlockBytes + 64];
  };
  // What a kept step's home holds.
  struct Contents {
    const void* source;
    int64_t rows, columns;
  };

  template <class T>
  void run_block(const Block& block);
  void seek(int64_t outer);

  const Stage& stage_;
  Arguments arguments_;
  float* partials_;
  int64_t outer_ = -1;
  int64_t offsets_[Program::kMaxLength];
  Contents contents_[Program::kMaxLength];
  Home* homes_;
};

// A kernel whose tasks hand their results to an output stage, the last of its stages.
class StagedKernel : public Kernel {
 protected:
  explicit StagedKernel(const KernelSpec& spec) : output_(spec.stages.back()) {}

  // Fixes the tasks: `slots` groups of rows, each cut into `parts` by columns.
  void divide(int64_t slots, int64_t parts) {
    slots_ = slots;
    parts_ = parts;
    partials_ = reserve(output_.partial_bytes(slots));
  }

  // Calls body(slot, part, cursor) for each task, then completes the stage's reductions.
  template <class Body>
  void run_divided(Arguments arguments, std::byte* workspace, const Body& body) const {
    output_.clear_partials(workspace + partials_, slots_);
    parallel_for(slots_ * parts_, [&](int64_t task) {
      Cursor cursor(output_, arguments, workspace + partials_, task % slots_);
      body(task % slots_, task / slots_, cursor);
    });
    output_.store_reductions(arguments, workspace + partials_, slots_);
  }

  Stage output_;

 private:
  int64_t slots_ = 0, parts_ = 0;
  size_t partials_ = 0;
};

}  // namespace zoo::ZOO_ISA
