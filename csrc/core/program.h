// A chain of element-wise ops as data: what a device needs to interpret it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "math/formulas.h"
#include "math/types.h"

namespace zoo {

struct Instruction {
  Op op;
  std::vector<int> inputs;  // Positions of earlier instructions.

  // The tensor that a load, a store or a reduction touches.
  int argument = -1;
  DType dtype = DType::float32;
  std::vector<int64_t> strides;

  // A constant, for either kind of program.
  float real = 0;
  int64_t integer = 0;
};

struct Program {
  static constexpr int kMaxLength = 64;

  // At least two sizes. The last counts columns, and all the others together count rows.
  std::vector<int64_t> shape;
  std::vector<Instruction> code;
  bool is_integer = false;
};

}  // namespace zoo
