// One step of one sequence, for each kind of cell, and its gradient.
//
// A step's numbers sit in a row of slots, each as long as the hidden state: first the sums that
// feed the gates, then what the gradient needs, and at last the gradients of the sums.
#pragma once

#include "core/recurrent.h"
#include "cpu/vector.h"
#include "math/functions.h"

namespace zoo::ZOO_ISA {

struct Step {
  int64_t size, slot;  // The hidden state's length, and the distance between slots.
  float* row;
  const float* previous;  // The hidden state before the step.
  float* memory;          // An LSTM's cell state, or its gradient. It is updated in place.
};

// A sigmoid that is quick because only its absolute error is small.
ZOO_INLINE float opening(float sum) { return 0.5f + 0.5f * math::tanh(0.5f * sum); }

// Fills the row from `sums`, which may be the row itself, and writes the new hidden state.
inline void advance(Cell cell, Step step, const float* sums, const float* bias, float* hidden) {
  const auto [size, n, row, previous, memory] = step;
  switch (cell) {
    case Cell::relu:
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        const float sum = sums[i] + bias[i];
        hidden[i] = row[i] = sum < 0 ? 0 : sum;
      }
      return;
    case Cell::tanh:
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        hidden[i] = row[i] = math::tanh(sums[i] + bias[i]);
      }
      return;
    case Cell::lstm:
      // Short loops, because the processor can overlap their iterations.
      for (const int64_t gate : {0 * n, n, 3 * n}) {
        ZOO_INDEPENDENT for (int64_t i = gate; i < gate + size; ++i) {
          row[i] = opening(sums[i] + bias[i]);
        }
      }
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        const float candidate = row[2 * n + i] = math::tanh(sums[2 * n + i] + bias[2 * n + i]);
        const float old = row[4 * n + i] = memory[i];
        memory[i] = row[n + i] * old + row[i] * candidate;
      }
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        hidden[i] = row[3 * n + i] * math::tanh(memory[i]);
      }
      return;
    case Cell::gru:
      for (const int64_t gate : {0 * n, n}) {
        ZOO_INDEPENDENT for (int64_t i = gate; i < gate + size; ++i) {
          row[i] = opening(sums[i] + bias[i]);
        }
      }
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        const float recalled = row[3 * n + i] = sums[3 * n + i] + bias[3 * n + i];
        const float candidate = row[2 * n + i] =
            math::tanh(sums[2 * n + i] + bias[2 * n + i] + row[i] * recalled);
        hidden[i] = candidate + row[n + i] * (previous[i] - candidate);
      }
  }
}

// Turns the row into gradients. The hidden state's gradient is `from_output` plus `carried`, which
// is left holding the part of the previous state's gradient that passes through no weight.
inline void retreat(Cell cell, Step step, const float* from_output, float* carried) {
  const auto [size, n, row, previous, memory] = step;
  switch (cell) {
    case Cell::relu:
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        const float grad = from_output[i] + carried[i];
        row[i] = row[i] <= 0 ? 0 : grad;
        carried[i] = 0;
      }
      return;
    case Cell::tanh:
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        row[i] = (from_output[i] + carried[i]) * (1 - row[i] * row[i]);
        carried[i] = 0;
      }
      return;
    case Cell::lstm:
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        const float in = row[i], forget = row[n + i], candidate = row[2 * n + i];
        const float out = row[3 * n + i], old = row[4 * n + i];
        const float shown = math::tanh(forget * old + in * candidate);
        const float grad = from_output[i] + carried[i];
        const float memory_grad = memory[i] + grad * out * (1 - shown * shown);
        row[i] = memory_grad * candidate * in * (1 - in);
        row[n + i] = memory_grad * old * forget * (1 - forget);
        row[2 * n + i] = memory_grad * in * (1 - candidate * candidate);
        row[3 * n + i] = grad * shown * out * (1 - out);
        memory[i] = memory_grad * forget;
        carried[i] = 0;
      }
      return;
    case Cell::gru:
      ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
        const float reset = row[i], keep = row[n + i], candidate = row[2 * n + i];
        const float grad = from_output[i] + carried[i];
        const float sum_grad = grad * (1 - keep) * (1 - candidate * candidate);
        row[i] = sum_grad * row[3 * n + i] * reset * (1 - reset);
        row[n + i] = grad * (previous[i] - candidate) * keep * (1 - keep);
        row[2 * n + i] = sum_grad;
        row[3 * n + i] = sum_grad * reset;
        carried[i] = grad * keep;
      }
  }
}

}  // namespace zoo::ZOO_ISA
