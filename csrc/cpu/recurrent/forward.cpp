// A recurrent layer's forward pass. core/recurrent.h describes the arguments.
#include "cpu/kernels.h"
#include "cpu/recurrent/layer.h"

namespace zoo::ZOO_ISA {
namespace {

class Recurrent : public RecurrentKernel {
 public:
  explicit Recurrent(const KernelSpec& spec)
      : RecurrentKernel(spec),
        // Enough rows to pay for reading the input's weights, and few enough to stay in cache.
        stretches_(steps, divide_up(30, sequences_.size)),
        input_weight_(plan_packing(inputs, units_, true, steps * sequences_.size > kFewRows)),
        // The GEMM tile needs more rows than this to keep the multipliers busy.
        hidden_weight_(
            plan_packing(hidden, units_, true, input_weight_.floats && sequences_.size > 2)),
        bias_(reserve(pitch_ * sizeof(float))),
        sums_(reserve(batch * stretches_.size * pitch_ * sizeof(float))) {
    kept_bytes = training ? steps * batch * pitch_ * sizeof(float) : 0;
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    const auto tensors = named<RecurrentTensors>(arguments);
    pack_weight(input_weight_, tensors.input_weight, workspace);
    pack_weight(hidden_weight_, tensors.hidden_weight, workspace);
    float* bias = reinterpret_cast<float*>(workspace + bias_);
    std::fill_n(bias, pitch_, 0.f);
    for (int64_t gate = 0; gate < gates; ++gate) {
      for (int64_t i = 0; i < hidden; ++i) {
        bias[gate * slot_ + i] += tensors.biases[gate * hidden + i];
        bias[hidden_slot(gate) * slot_ + i] += tensors.biases[(gates + gate) * hidden + i];
      }
    }
    for_each_step(steps, [&](int64_t time, int64_t group, int64_t block) {
      const Task task{tensors, workspace, sequences_[group], units_[block], block};
      const int64_t within = time % stretches_.size;
      float* sums = reinterpret_cast<float*>(workspace + sums_) +
                    task.own.start * stretches_.size * pitch_ + task.units.start;
      if (time == 0) copy_state(task, states - 1, tensors.state + (states - 1) * batch * hidden);
      if (within == 0) take_inputs(task, stretches_[time / stretches_.size], sums);
      take_step(task, time, sums + within * task.own.size * pitch_, bias + task.units.start);
      if (time + 1 == steps) copy_state(task, 0, hidden_before(tensors, steps, 0));
    });
  }

 private:
  struct Task {
    const RecurrentTensors& tensors;
    std::byte* workspace;
    Span own, units;
    int64_t block;
  };

  // The task's part of one of the final states.
  void copy_state(const Task& task, int64_t state, const float* from) const {
    const int64_t first = task.own.start * hidden + task.units.start;
    copy_rows(task.tensors.final_state + state * batch * hidden + first, hidden, from + first,
              hidden, task.own.size, task.units.size);
  }

  const float* input_at(const Task& task, int64_t time) const {
    return task.tensors.input + (time * batch + task.own.start) * inputs;
  }

  void weigh(const Task& task, const Packed& packed, const float* weight, int64_t gate,
             int64_t rows, Left left, float* sums, bool accumulate,
             Lookahead* lookahead = nullptr) const {
    if (packed.floats) {
      return multiply_gate(packed, task.workspace, task.block, gate, rows, left, sums, pitch_,
                           accumulate, lookahead);
    }
    const float* own = weight + (gate * hidden + task.units.start) * packed.depth;
    multiply_rows(rows, task.units.size, packed.depth, {left.data, left.row_stride, 1},
                  {own, packed.depth, 1}, {sums, pitch_, 1}, accumulate);
  }

  void take_inputs(const Task& task, Span times, float* sums) const {
    const int64_t size = task.own.size, stride = spread(inputs);
    float* given = scratch(times.size * size * stride)[0];
    for (int64_t i = 0; i < times.size; ++i) {
      copy_rows(given + i * size * stride, stride, input_at(task, times.start + i), inputs, size,
                inputs);
    }
    for (int64_t gate = 0; gate < gates; ++gate) {
      weigh(task, input_weight_, task.tensors.input_weight, gate, times.size * size,
            {given, stride, 1}, sums + gate * slot_, false);
    }
  }

  void take_step(const Task& task, int64_t time, float* sums, const float* bias) const {
    const auto& [tensors, workspace, own, units, block] = task;
    const float* previous = hidden_before(tensors, time, own.start);
    float* rows = training ? row(tensors.kept, time, own.start) + units.start : sums;
    float* output = tensors.output + (time * batch + own.start) * hidden + units.start;
    float* memory = tensors.final_state + ((states - 1) * batch + own.start) * hidden + units.start;
    Lookahead lookahead;
    if (units_.count == 1) {  // Or these would fetch what other threads are about to write.
      if (training) lookahead.add(rows, own.size * pitch_ * sizeof(float));
      lookahead.add(output, own.size * hidden * sizeof(float));
    }
    lookahead.add(input_at(task, time + stretches_.size), own.size * inputs * sizeof(float));
    for (int64_t turn = 0; turn < gates; ++turn) {
      // Unpacked weights are all that a step waits for. Those read last are still in the cache.
      const int64_t gate = time % 2 && !hidden_weight_.floats ? gates - 1 - turn : turn;
      weigh(task, hidden_weight_, tensors.hidden_weight, gate, own.size, {previous, hidden, 1},
            sums + hidden_slot(gate) * slot_, hidden_slot(gate) == gate, &lookahead);
    }
    for (int64_t i = 0; i < own.size; ++i) {
      const Step step{units.size, slot_, rows + i * pitch_, previous + i * hidden + units.start,
                      memory + i * hidden};
      advance(cell, step, sums + i * pitch_, bias, output + i * hidden);
    }
  }

  Blocks stretches_;
  Packed input_weight_, hidden_weight_;
  size_t bias_, sums_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_recurrent(const KernelSpec& spec) {
  return std::make_unique<Recurrent>(spec);
}

}  // namespace zoo::ZOO_ISA
