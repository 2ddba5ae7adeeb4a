// What the recurrent kernels of every device take: one layer, in one direction, over sequences of
// one length. All tensors are dense float32, and the gates are in PyTorch's order.
//
//   input [steps, batch, inputs]     input_weight [gates * hidden, inputs]
//   output [steps, batch, hidden]    hidden_weight [gates * hidden, hidden]
//   state [states, batch, hidden]    biases [2, gates * hidden], in the weights' order
//
// `kept` is the forward kernel's `kept_bytes`, in a form of the device's own. It passes through the
// three kernels in order, and serves one backward pass.
#pragma once

#include <array>

#include "core/kernel.h"

namespace zoo {

enum class Cell { relu, tanh, lstm, gru };

struct RecurrentLayer {
  explicit RecurrentLayer(const KernelSpec& spec)
      : cell(Cell(spec.get("cell"))),
        steps(spec.get("sizes", 0)),
        batch(spec.get("sizes", 1)),
        inputs(spec.get("sizes", 2)),
        hidden(spec.get("sizes", 3)),
        gates(cell == Cell::lstm ? 4 : (cell == Cell::gru ? 3 : 1)),
        states(cell == Cell::lstm ? 2 : 1),
        training(spec.get("training")) {}

  double flops() const {
    return 2. * double(steps * batch) * double(gates * hidden * (inputs + hidden));
  }

  Cell cell;
  int64_t steps, batch, inputs, hidden, gates, states;
  bool training;
};

struct RecurrentTensors {
  float *input, *state, *input_weight, *hidden_weight, *biases;
  float *output, *final_state, *kept;  // Written.
};

struct RecurrentInputGradTensors {
  float *state, *input_weight, *hidden_weight, *output, *output_grad, *final_state_grad;
  float *input_grad, *state_grad, *kept;  // Written.
};

struct RecurrentWeightGradTensors {
  float *input, *state, *output;
  float *input_weight_grad, *hidden_weight_grad, *biases_grad, *kept;  // Written.
};

// The arguments as one of those structures.
template <class Tensors>
Tensors named(Arguments arguments) {
  std::array<float*, sizeof(Tensors) / sizeof(float*)> addresses;
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = static_cast<float*>(arguments[i]);
  return __builtin_bit_cast(Tensors, addresses);
}

}  // namespace zoo
