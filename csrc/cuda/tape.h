// An element-wise program in the form that a kernel takes as its parameter.
#pragma once

#include "core/program.h"
#include "cuda/quad.h"

namespace zoo::cuda {

struct Tape {
  static constexpr int kMostNumbers = 256;

  struct Step {
    uint8_t op, dtype;
    uint8_t a, b, c;  // The registers of its inputs.
    uint8_t home;     // The register of its value. A reduction keeps its Tally in three.
    uint8_t strides;  // Where its tensor's strides start in `numbers`.
    uint8_t inputs;
    union {
      void* tensor;
      float real;
      int64_t integer;
    };
  };

  explicit Tape(const Program& program);

  ZOO_DEVICE int64_t columns() const { return numbers[rank - 1]; }

  ZOO_DEVICE Elements elements(const Step& step, int64_t row, int64_t column) const {
    const int64_t* strides = numbers + step.strides;
    int64_t offset = column * strides[rank - 1];
    for (int d = rank - 2; d > 0; --d) {
      offset += row % numbers[d] * strides[d];
      row /= numbers[d];
    }
    return {step.tensor, DType(step.dtype), offset + row * strides[0], strides[rank - 1],
            quad_count(column, columns())};
  }

  Step steps[Program::kMaxLength];
  int64_t numbers[kMostNumbers];  // The shape, then each distinct list of strides.
  int64_t rows;
  int length, rank, registers;
};

ZOO_DEVICE bool is_reduction(Op op) { return op == Op::sum || op == Op::moments; }

}  // namespace zoo::cuda
