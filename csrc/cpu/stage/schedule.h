// A program as passes over a block of values. Cheap ops run together as chains; any other formula
// is a pass of its own, between dense blocks in L1 (homes).
#pragma once

#include <vector>

#include "cpu/stage/chain.h"

namespace zoo::ZOO_ISA {

struct Schedule {
  // The most that a program can need: a tensor and a home for each instruction.
  static constexpr int kMostPlaces = 2 * Program::kMaxLength;
  static constexpr int64_t kSmallestHome = 2048;

  // What one place refers to.
  struct Site {
    enum Kind { tensor, kernel, constant, home, partials };

    Kind kind;
    int index = 0;  // Of the argument, of the home, or of the first row of partial sums.
    DType dtype = DType::float32;
    int64_t row_stride = 0, column_stride = 0;  // In elements, as the outer ones are.
    std::vector<int64_t> outer_strides = {};
    float real = 0;
    int64_t integer = 0;
  };

  // Its numbers are those of sites, but a chain's `a` is that of its first link.
  struct Pass {
    enum Kind { chain, gather, formula, scatter };

    Kind kind;
    int a, out = -1;
    Op op = Op::copy;
    int b = -1, c = -1;
    int destination = -1;  // Where the next pass stores `out`, which may be computed there.
  };

  struct Reduction {
    Op op;
    int argument, first_row;
    int64_t column_stride;
  };

  explicit Schedule(const Program& program);

  std::vector<Site> sites;
  std::vector<Pass> passes;
  std::vector<Link> links;
  std::vector<Reduction> reductions;
  int homes = 0, partial_rows = 0;
};

}  // namespace zoo::ZOO_ISA
