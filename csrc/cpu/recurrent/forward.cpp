// A recurrent layer's forward pass. core/recurrent.h describes the arguments.
#include "cpu/kernels.h"
#include "cpu/recurrent/layer.h"

namespace zoo::ZOO_ISA {
namespace {

class Recurrent : public RecurrentKernel {
 public:
  explicit Recurrent(const KernelSpec& spec)
      : RecurrentKernel(spec),
        input_weight_(plan_packing(inputs, true)),
        hidden_weight_(plan_packing(hidden, true)),
        bias_(reserve(pitch_ * sizeof(float))),
        // Enough rows to pay for reading the input's weights, and few enough to stay in cache.
        stretches_(steps, divide_up(30, sequences_.size)) {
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
    std::copy_n(tensors.state, states * batch * hidden, tensors.final_state);
    parallel_for(sequences_.count,
                 [&](int64_t task) { follow(sequences_[task], tensors, bias, workspace); });
  }

 private:
  void follow(Span own, const RecurrentTensors& tensors, const float* bias,
              std::byte* workspace) const {
    const int64_t most = stretches_.size * own.size, stride = spread(inputs);
    const auto [given, sums] = scratch(most * stride, most * pitch_);
    for (int64_t stretch = 0; stretch < stretches_.count; ++stretch) {
      const Span times = stretches_[stretch];
      for (int64_t i = 0; i < times.size; ++i) {
        copy_rows(given + i * own.size * stride, stride, input_at(tensors, times.start + i, own),
                  inputs, own.size, inputs);
      }
      for (int64_t gate = 0; gate < gates; ++gate) {
        multiply_gate(input_weight_, workspace, gate, times.size * own.size, {given, stride, 1},
                      sums + gate * slot_, pitch_, false);
      }
      for (int64_t i = 0; i < times.size; ++i) {
        take_step(times.start + i, own, tensors, sums + i * own.size * pitch_, bias, workspace);
      }
    }
    std::copy_n(hidden_before(tensors, steps, own.start), own.size * hidden,
                tensors.final_state + own.start * hidden);
  }

  const float* input_at(const RecurrentTensors& tensors, int64_t time, Span own) const {
    return tensors.input + (time * batch + own.start) * inputs;
  }

  void take_step(int64_t time, Span own, const RecurrentTensors& tensors, float* sums,
                 const float* bias, std::byte* workspace) const {
    const float* previous = hidden_before(tensors, time, own.start);
    float* rows = training ? row(tensors.kept, time, own.start) : sums;
    float* output = tensors.output + (time * batch + own.start) * hidden;
    float* memory = tensors.final_state + ((states - 1) * batch + own.start) * hidden;
    Lookahead lookahead;
    if (training) lookahead.add(rows, own.size * pitch_ * sizeof(float));
    lookahead.add(output, own.size * hidden * sizeof(float));
    lookahead.add(input_at(tensors, time + 1, own), own.size * inputs * sizeof(float));
    for (int64_t gate = 0; gate < gates; ++gate) {
      multiply_gate(hidden_weight_, workspace, gate, own.size, {previous, hidden, 1},
                    sums + hidden_slot(gate) * slot_, pitch_, hidden_slot(gate) == gate,
                    &lookahead);
    }
    for (int64_t i = 0; i < own.size; ++i) {
      const Step step{hidden, slot_, rows + i * pitch_, previous + i * hidden, memory + i * hidden};
      advance(cell, step, sums + i * pitch_, bias, output + i * hidden);
    }
  }

  Packed input_weight_, hidden_weight_;
  size_t bias_;
  Blocks stretches_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_recurrent(const KernelSpec& spec) {
  return std::make_unique<Recurrent>(spec);
}

}  // namespace zoo::ZOO_ISA
