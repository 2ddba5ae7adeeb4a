// What the three recurrent kernels share: the rows of slots, and the packed weights.
#pragma once

#include "cpu/convert.h"
#include "cpu/gemm.h"
#include "cpu/recurrent/cells.h"

namespace zoo::ZOO_ISA {

class RecurrentKernel : public Kernel, protected RecurrentLayer {
 protected:
  // One weight's matrices, a gate each, packed in the workspace.
  struct Packed {
    Panels panels;
    size_t offset;
    bool is_transposed;

    float* of(std::byte* workspace, int64_t gate) const {
      return reinterpret_cast<float*>(workspace + offset) + gate * panels.floats();
    }
  };

  explicit RecurrentKernel(const KernelSpec& spec)
      : RecurrentLayer(spec),
        bfloat16_(uses_bfloat16(spec)),
        slot_(round_up(hidden, kLineFloats)),
        pitch_(spread((gates == 1 ? 1 : gates + 1) * slot_)),
        // A thread takes whole sequences, so no step waits for another thread.
        sequences_(batch,
                   divide_up(batch, thread_count() * divide_up(batch, 64 * thread_count()))) {
    executed_flops = flops();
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

  Packed plan_packing(int64_t features, bool is_transposed) {
    const Panels panels(is_transposed ? features : hidden, is_transposed ? hidden : features,
                        bfloat16_);
    return {panels, reserve(gates * panels.floats() * sizeof(float)), is_transposed};
  }

  void pack_weight(const Packed& packed, const float* weight, std::byte* workspace) const {
    const Panels& panels = packed.panels;
    const int64_t depth_stride = packed.is_transposed ? 1 : panels.columns;
    const int64_t column_stride = packed.is_transposed ? panels.depth : 1;
    parallel_for(gates * panels.count, [&](int64_t task) {
      const int64_t gate = task / panels.count;
      panels.fill(packed.of(workspace, gate), task % panels.count,
                  weight + gate * panels.depth * panels.columns, depth_stride, column_stride);
    });
  }

  // Multiplies `rows` rows by one gate's matrix. The gates share the lookahead's work.
  void multiply_gate(const Packed& packed, std::byte* workspace, int64_t gate, int64_t rows,
                     Left left, float* out, int64_t out_stride, bool accumulate,
                     Lookahead* lookahead = nullptr) const {
    const Panels& panels = packed.panels;
    multiply({rows, panels.columns, panels.depth, bfloat16_, lookahead, gates - gate}, left,
             panels.from_column(packed.of(workspace, gate), 0), out, out_stride, accumulate);
  }

  bool bfloat16_;
  int64_t slot_, pitch_;
  Blocks sequences_;
};

inline void copy_rows(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
  copy_block<float, float>({to, to_stride, 1}, {from, from_stride, 1}, rows, columns);
}

}  // namespace zoo::ZOO_ISA
