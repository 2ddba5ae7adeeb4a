// A recurrent layer's backward pass. Only the state's gradient goes step by step: those of the
// input and the weights are products over all steps at once.
#include "cpu/kernels.h"
#include "cpu/recurrent/layer.h"

namespace zoo::ZOO_ISA {
namespace {

class InputGrad : public RecurrentKernel {
 public:
  explicit InputGrad(const KernelSpec& spec)
      : RecurrentKernel(spec),
        input_weight_(plan_packing(hidden, Blocks(inputs, inputs), false)),
        hidden_weight_(plan_packing(hidden, units_, false)),
        carried_(reserve(batch * spread(hidden) * sizeof(float))),
        // Smaller steps leave the input's gradient until they are all done.
        is_tall_(sequences_.size >= 24 && units_.count == 1),
        rows_(steps * batch, round_up(divide_up(steps * batch, 48), thread_count()), 6) {}

  void run(Arguments arguments, std::byte* workspace) const override {
    const auto tensors = named<RecurrentInputGradTensors>(arguments);
    pack_weight(input_weight_, tensors.input_weight, workspace);
    pack_weight(hidden_weight_, tensors.hidden_weight, workspace);
    for_each_step(steps + 1, [&](int64_t step, int64_t group, int64_t block) {
      step_back(steps - 1 - step, sequences_[group], block, tensors, workspace);
    });
    if (is_tall_) return;
    parallel_for(rows_.count,
                 [&](int64_t task) { pass_to_input(rows_[task], tensors, workspace); });
  }

 private:
  // Carries the gradient from the gates of the next step to those of `time`, or to the first state.
  void step_back(int64_t time, Span own, int64_t block, const RecurrentInputGradTensors& tensors,
                 std::byte* workspace) const {
    const Span units = units_[block];
    const int64_t stride = spread(hidden), first = own.start * hidden + units.start;
    float* carried =
        reinterpret_cast<float*>(workspace + carried_) + own.start * stride + units.start;
    const int64_t last_state = (states - 1) * batch * hidden + first;
    float* memory = tensors.state_grad + last_state;
    const auto copy = [&](float* to, int64_t to_stride, const float* from, int64_t from_stride) {
      copy_rows(to, to_stride, from, from_stride, own.size, units.size);
    };
    if (time == steps - 1) {
      copy(carried, stride, tensors.final_state_grad + first, hidden);
      copy(memory, hidden, tensors.final_state_grad + last_state, hidden);
    } else {
      pass_to_state(time + 1, own, block, carried, tensors, workspace);
    }
    if (time < 0) return copy(tensors.state_grad + first, hidden, carried, stride);
    float* rows = row(tensors.kept, time, own.start) + units.start;
    const float* previous = hidden_before(tensors, time, own.start) + units.start;
    const float* from_output = tensors.output_grad + time * batch * hidden + first;
    for (int64_t i = 0; i < own.size; ++i) {
      const Step step{units.size, slot_, rows + i * pitch_, previous + i * hidden,
                      memory + i * hidden};
      retreat(cell, step, from_output + i * hidden, carried + i * stride);
    }
    if (is_tall_) pass_to_input({time * batch + own.start, own.size}, tensors, workspace);
  }

  void pass_to_state(int64_t time, Span own, int64_t block, float* carried,
                     const RecurrentInputGradTensors& tensors, std::byte* workspace) const {
    Lookahead lookahead;
    if (time > 0 && units_.count == 1) {
      lookahead.add(row(tensors.kept, time - 1, own.start), own.size * pitch_ * sizeof(float));
      lookahead.add(tensors.output_grad + ((time - 1) * batch + own.start) * hidden,
                    own.size * hidden * sizeof(float));
    }
    const float* rows = row(tensors.kept, time, own.start);
    for (int64_t gate = 0; gate < gates; ++gate) {
      multiply_gate(hidden_weight_, workspace, block, gate, own.size,
                    {rows + hidden_slot(gate) * slot_, pitch_, 1}, carried, spread(hidden), true,
                    &lookahead);
    }
  }

  void pass_to_input(Span rows, const RecurrentInputGradTensors& tensors,
                     std::byte* workspace) const {
    float* spare = scratch(rows.size * spread(inputs))[0];
    float* grads = tensors.input_grad + rows.start * inputs;
    Lookahead lookahead;
    lookahead.add(grads, rows.size * inputs * sizeof(float));
    for (int64_t gate = 0; gate < gates; ++gate) {
      multiply_gate(input_weight_, workspace, 0, gate, rows.size,
                    {tensors.kept + rows.start * pitch_ + gate * slot_, pitch_, 1}, spare,
                    spread(inputs), gate > 0, &lookahead);
    }
    copy_rows(grads, inputs, spare, spread(inputs), rows.size, inputs);
  }

  Packed input_weight_, hidden_weight_;
  size_t carried_;
  bool is_tall_;
  Shares rows_;
};

void add_rows(float* total, const float* from, int64_t stride, int64_t rows, int64_t columns) {
  across(columns, [&]<class V>(V, int64_t column) {
    V chains[4] = {};
    down(rows,
         [&](int chain, int64_t row) { chains[chain] += load<V>(from + row * stride + column); });
    add_to(total + column, chains);
  });
}

// A task sums over all steps for a few hidden units of one gate, so threads share no result.
class WeightGrad : public RecurrentKernel {
 public:
  explicit WeightGrad(const KernelSpec& spec)
      : RecurrentKernel(spec),
        depth_(steps * batch, 256, 2),
        shares_(hidden, std::min<int64_t>(divide_up(gates * hidden, thread_count()), 128), 4),
        stretch_floats_(panels(depth_.size, inputs).floats() +
                        panels(depth_.size, hidden).floats()),
        packed_(reserve(depth_.count * stretch_floats_ * sizeof(float))) {}

  void run(Arguments arguments, std::byte* workspace) const override {
    const auto tensors = named<RecurrentWeightGradTensors>(arguments);
    float* factors = reinterpret_cast<float*>(workspace + packed_);
    parallel_for(depth_.count, [&](int64_t i) {
      pack_stretch(depth_[i], tensors, factors + i * stretch_floats_);
    });
    parallel_for(gates * shares_.count, [&](int64_t task) {
      sum_over_steps(task / shares_.count, shares_[task % shares_.count], tensors, factors);
    });
  }

 private:
  Panels panels(int64_t depth, int64_t columns) const { return {depth, columns, factors_}; }

  // Packs what the weights multiplied in these rows: the inputs, then the hidden states.
  void pack_stretch(Span rows, const RecurrentWeightGradTensors& tensors, float* to) const {
    const float* states = tensors.output + (rows.start - batch) * hidden;
    if (rows.start < batch) {
      float* joined = scratch(rows.size * hidden)[0];
      const int64_t initial = std::min(batch - rows.start, rows.size) * hidden;
      std::copy_n(tensors.state + rows.start * hidden, initial, joined);
      std::copy_n(tensors.output, rows.size * hidden - initial, joined + initial);
      states = joined;
    }
    const float* given = tensors.input + rows.start * inputs;
    for (const auto& [from, columns] : {std::pair{given, inputs}, std::pair{states, hidden}}) {
      const Panels layout = panels(rows.size, columns);
      for (int64_t panel = 0; panel < layout.count; ++panel)
        layout.fill(to, panel, from, columns, 1);
      to += layout.floats();
    }
  }

  void sum_over_steps(int64_t gate, Span units, const RecurrentWeightGradTensors& tensors,
                      const float* factors) const {
    const int64_t widths[] = {inputs, hidden}, slots[] = {gate, hidden_slot(gate)};
    const int64_t stride = spread(depth_.size);
    const auto [near, input_sums, hidden_sums, input_bias, hidden_bias] =
        scratch(stride * units.size, units.size * spread(inputs), units.size * spread(hidden),
                units.size, units.size);
    float *const sums[] = {input_sums, hidden_sums}, *const biases[] = {input_bias, hidden_bias};
    const bool is_shared = slots[0] == slots[1];
    for (float* bias : biases) std::fill_n(bias, units.size, 0.f);
    for (int64_t i = 0; i < depth_.count; ++i) {
      const Span rows = depth_[i];
      const float* factor = factors + i * stretch_floats_;
      for (int side : {0, 1}) {
        const float* grads = tensors.kept + rows.start * pitch_ + slots[side] * slot_ + units.start;
        if (side == 0 || !is_shared) {
          add_rows(biases[side], grads, pitch_, rows.size, units.size);
          pack(near, stride, grads, units.size, 1, rows.size, pitch_);
        }
        Lookahead lookahead;
        if (side == 1 || !is_shared) {
          lookahead.add(grads + rows.size * pitch_, units.size * sizeof(float), rows.size,
                        pitch_ * sizeof(float));
        }
        const Panels layout = panels(rows.size, widths[side]);
        multiply({units.size, layout.columns, rows.size, factors_, &lookahead}, {near, stride, 1},
                 layout.from_column(factor, 0), sums[side], spread(layout.columns), i > 0);
        factor += layout.floats();
      }
    }
    float* const results[] = {tensors.input_weight_grad, tensors.hidden_weight_grad};
    const int64_t first = gate * hidden + units.start;
    for (int side : {0, 1}) {
      const int64_t width = widths[side];
      copy_rows(results[side] + first * width, width, sums[side], spread(width), units.size, width);
      std::copy_n(biases[is_shared ? 0 : side], units.size,
                  tensors.biases_grad + side * gates * hidden + first);
    }
  }

  Blocks depth_, shares_;
  int64_t stretch_floats_;
  size_t packed_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_recurrent_input_grad(const KernelSpec& spec) {
  return std::make_unique<InputGrad>(spec);
}

std::unique_ptr<Kernel> prepare_recurrent_weight_grad(const KernelSpec& spec) {
  return std::make_unique<WeightGrad>(spec);
}

}  // namespace zoo::ZOO_ISA
