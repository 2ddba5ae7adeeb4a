// The interpreter of element-wise programs. Kernels read their inputs and write their output
// through one, so that any layout, any type and any fused chain costs them no code.
#pragma once

#include "core/kernel.h"
#include "cpu/convert.h"
#include "cpu/lookahead.h"
#include "cpu/stage/schedule.h"

namespace zoo::ZOO_ISA {

// A program, prepared.
class Stage {
 public:
  explicit Stage(const Program& program);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return shape_.back(); }
  // Roughly what running it on all its values takes, in the unit of `task_count`.
  double work() const;
  // Whether it is an input stage that only passes on float32, with neighbouring columns.
  bool is_plain() const { return is_plain_; }

  // A program's reductions keep partial results in `slots`. Tasks that run at the same time may
  // share a slot only if they cover different columns.
  size_t partial_bytes(int64_t slots) const { return slots * slot_floats() * sizeof(float); }
  void clear_partials(std::byte* partials, Span slots) const;
  void store_reductions(Arguments arguments, const std::byte* partials, int64_t slots) const;

 private:
  friend class Cursor;

  // How a site's place follows from a block's first row and column, in bytes.
  struct Steps {
    int64_t by_row, by_column, row_stride, ahead;
    bool is_home;
  };

  int64_t partial_pitch() const { return round_up(columns(), kLineFloats); }
  int64_t slot_floats() const { return schedule_.partial_rows * partial_pitch(); }
  void store_reduction(const Schedule::Reduction& reduction, float* out, const float* partials,
                       int64_t slots, Span own) const;

  std::vector<int64_t> shape_;
  Schedule schedule_;
  std::vector<Steps> steps_;
  int64_t rows_ = 1, home_bytes_;
  int kernel_site_ = -1;
  bool is_integer_, is_plain_;
};

// One task's way through a stage.
class Cursor {
 public:
  Cursor(const Stage& stage, Arguments arguments, std::byte* partials = nullptr, int64_t slot = 0);
  Cursor(const Cursor&) = delete;
  ~Cursor();

  // Runs the program on a region. It receives from, or emits to, rows of `stride` floats at `data`.
  void run(Span rows, Span columns, float* data = nullptr, int64_t stride = 0);

  // Where a plain stage has this region, if in even rows; or null.
  Strided<const float> locate_plain(Span rows, Span columns);

  // Queues the memory that running on this region will touch, where that is in even rows.
  void announce(Span rows, Span columns, Lookahead& lookahead) const;

 private:
  struct Block {
    int64_t row, rows, column, columns;
    float* data;
    int64_t stride;
  };
  // What a gather last put in its home.
  struct Contents {
    const void* source;
    int64_t rows, columns;
  };

  template <class T>
  void run_block(const Block& block);
  void seek(int64_t outer);

  const Stage& stage_;
  Arguments arguments_;
  int64_t outer_ = 0;
  std::byte* origins_[Schedule::kMostPlaces];
  Contents contents_[Schedule::kMostPlaces];
};

// A kernel whose tasks hand their results to an output stage, the last of its stages.
class StagedKernel : public Kernel {
 protected:
  // Which tasks are neighbours, and so mostly run on one thread: those of a slot, or of a part.
  enum class Order { by_slot, by_part };

  explicit StagedKernel(const KernelSpec& spec) : output_(spec.stages.back()) {}

  // Fixes the tasks: `slots` groups of rows, each cut into `parts` by columns.
  void divide(int64_t slots, int64_t parts, Order order = Order::by_slot) {
    slots_ = slots;
    parts_ = parts;
    order_ = order;
    partials_ = reserve(output_.partial_bytes(slots));
  }

  // Calls body(slot, part, cursor) for each task, then completes the stage's reductions.
  template <class Body>
  void run_divided(Arguments arguments, std::byte* workspace, const Body& body) const {
    std::byte* partials = workspace + partials_;
    if (parts_ > 1) output_.clear_partials(partials, {0, slots_});
    parallel_for(slots_ * parts_, [&](int64_t task) {
      const bool is_by_slot = order_ == Order::by_slot;
      const int64_t slot = is_by_slot ? task / parts_ : task % slots_;
      if (parts_ == 1) output_.clear_partials(partials, {slot, 1});
      Cursor cursor(output_, arguments, partials, slot);
      body(slot, is_by_slot ? task % parts_ : task / slots_, cursor);
    });
    output_.store_reductions(arguments, partials, slots_);
  }

  Stage output_;

 private:
  int64_t slots_ = 0, parts_ = 0;
  Order order_ = Order::by_slot;
  size_t partials_ = 0;
};

}  // namespace zoo::ZOO_ISA
