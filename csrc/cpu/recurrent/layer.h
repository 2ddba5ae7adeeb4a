// What the three recurrent kernels share: the rows of slots, the tasks and the packed weights.
#pragma once

#include <tuple>

#include "cpu/convert.h"
#include "cpu/dots.h"
#include "cpu/gemm.h"
#include "cpu/recurrent/cells.h"

namespace zoo::ZOO_ISA {

class RecurrentKernel : public Kernel, protected RecurrentLayer {
 protected:
  // One weight's matrices, packed in the workspace: one for each block of columns and each gate.
  struct Packed {
    Blocks columns;
    int64_t depth, floats;  // Of one matrix. It has no floats where packing would not pay.
    size_t offset;
    bool is_transposed;
  };

  explicit RecurrentKernel(const KernelSpec& spec)
      : RecurrentLayer(spec),
        factors_(factors_of(spec)),
        slot_(round_up(hidden, kLineFloats)),
        pitch_(spread((gates == 1 ? 1 : gates + 1) * slot_)) {
    executed_flops = flops();
    share_out();
  }

  // A thread that takes whole sequences never waits for another. But with few of them it is held
  // up by reading the weights, and it is quicker to divide the hidden units too.
  void share_out() {
    // In multiply-adds: threads meeting after a step, and reading a value that another wrote.
    constexpr double kMeeting = 8e3 * kLanes, kExchange = 32;
    double best = INFINITY;
    for (int64_t parts = 1; parts <= thread_count(); ++parts) {
      const int64_t groups = thread_count() / parts;
      const Blocks own(batch, divide_up(batch, groups * divide_up(batch, 64 * groups)));
      const Blocks units(hidden, divide_up(hidden, parts), kLineFloats);
      const double rows = double(own.size * divide_up(own.count, groups));
      const double time = std::max(rows, 3.) * double(gates * hidden * units.size) +
                          (parts > 1 ? kMeeting + kExchange * rows * double(hidden) : 0);
      if (time < best) std::tie(best, sequences_, units_) = std::tuple(time, own, units);
    }
  }

  // Calls body(step, group of sequences, block of units) for `count` steps. A step may read what
  // any block of its sequences wrote in the one before.
  template <class Body>
  void for_each_step(int64_t count, const Body& body) const {
    if (units_.count == 1) {
      return parallel_for(sequences_.count, [&](int64_t group) {
        for (int64_t step = 0; step < count; ++step) body(step, group, 0);
      });
    }
    for (int64_t step = 0; step < count; ++step) {
      parallel_for(units_.count * sequences_.count, [&](int64_t task) {
        body(step, task % sequences_.count, task / sequences_.count);
      });
    }
  }

  // A GRU's reset gate scales what the hidden state adds to the candidate, so that sum stays apart.
  int64_t hidden_slot(int64_t gate) const { return cell == Cell::gru && gate == 2 ? 3 : gate; }

  float* row(float* kept, int64_t time, int64_t sequence) const {
    return kept + (time * batch + sequence) * pitch_;
  }

  template <class Tensors>
  const float* hidden_before(const Tensors& tensors, int64_t time, int64_t sequence) const {
    return (time ? tensors.output + (time - 1) * batch * hidden : tensors.state) +
           sequence * hidden;
  }

  Packed plan_packing(int64_t depth, Blocks columns, bool is_transposed,
                      bool is_worthwhile = true) {
    const int64_t floats = is_worthwhile ? Panels(depth, columns.size, factors_).floats() : 0;
    return {columns, depth, floats, reserve(columns.count * gates * floats * sizeof(float)),
            is_transposed};
  }

  Panels panels_of(const Packed& packed, int64_t block) const {
    return {packed.depth, packed.columns[block].size, factors_};
  }

  float* matrix_of(const Packed& packed, std::byte* workspace, int64_t block, int64_t gate) const {
    return reinterpret_cast<float*>(workspace + packed.offset) +
           (block * gates + gate) * packed.floats;
  }

  void pack_weight(const Packed& packed, const float* weight, std::byte* workspace) const {
    if (!packed.floats) return;
    const int64_t depth_stride = packed.is_transposed ? 1 : packed.columns.total;
    const int64_t column_stride = packed.is_transposed ? packed.depth : 1;
    const int64_t most = panels_of(packed, 0).count;
    parallel_for(packed.columns.count * gates * most, [&](int64_t task) {
      const int64_t panel = task % most, gate = task / most % gates, block = task / most / gates;
      const Panels panels = panels_of(packed, block);
      if (panel >= panels.count) return;
      const float* first = weight + gate * packed.depth * packed.columns.total +
                           packed.columns[block].start * column_stride;
      panels.fill(matrix_of(packed, workspace, block, gate), panel, first, depth_stride,
                  column_stride);
    });
  }

  // Multiplies `rows` rows by a block of one gate's matrix. The gates share the lookahead's work.
  void multiply_gate(const Packed& packed, std::byte* workspace, int64_t block, int64_t gate,
                     int64_t rows, Left left, float* out, int64_t out_stride, bool accumulate,
                     Lookahead* lookahead = nullptr) const {
    const Panels panels = panels_of(packed, block);
    multiply({rows, panels.columns, panels.depth, factors_, lookahead, gates - gate}, left,
             panels.from_column(matrix_of(packed, workspace, block, gate), 0), out, out_stride,
             accumulate);
  }

  Factors factors_;
  int64_t slot_, pitch_;
  Blocks sequences_, units_;
};

inline void copy_rows(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
  copy_block<float, float>({to, to_stride, 1}, {from, from_stride, 1}, rows, columns);
}

}  // namespace zoo::ZOO_ISA
