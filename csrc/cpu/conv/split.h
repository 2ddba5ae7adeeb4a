// Cutting a convolution into tasks. A cost model of the shapes and the thread count decides, never
// a timing. Costs count float32 multiply-adds.
#pragma once

#include "cpu/conv/geometry.h"
#include "cpu/packing.h"

namespace zoo::ZOO_ISA {

// What an algorithm does for one pass.
struct Work {
  int64_t images, rows, columns;  // Of cells: tiles, or pixels.
  int64_t positions;              // The products for a cell, an input and an output channel.
  bool is_transformed;
  // For a cell and a channel, the cost of the images on each side of the products.
  double input, output;
  int64_t most_cells;  // In a band.
};

// One task's channels: part of a group, or several whole groups.
struct Part {
  Span groups, inputs, outputs;  // The last two count within a group.
  Span all_inputs, all_outputs;  // These count across groups.
};

struct Parts {
  int64_t count() const { return groups.count * outputs.count * inputs.count; }
  Part operator[](int64_t i) const;

  Blocks groups, inputs, outputs;
};

struct Split {
  Bands bands;
  Blocks runs;  // Of bands. A task takes one run and one part.
  Parts parts;
  Factors factors;
  // The filters are prepared once for all tasks. If few bands use them, each task instead prepares
  // its own, a piece at a time, and they never leave its cache.
  bool shares_filters;
  double cost;
};

// For the output, or the input's gradient, whose inputs are the convolution's outputs.
Split split_images(const Convolution& conv, bool is_gradient, const Work& work);

// Each run of bands makes a share of the sum.
Split split_weight_gradient(const Convolution& conv, const Work& work);

// The time that the threads take for `tasks`, of which the largest has this cost and the average
// one this share of it.
double time_for(int64_t tasks, double cost, double fill = 1);

}  // namespace zoo::ZOO_ISA
