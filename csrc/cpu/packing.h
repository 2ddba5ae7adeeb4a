// Bringing the factors of a matrix product into the forms that its tile reads.
#pragma once

#include "cpu/blocks.h"

namespace zoo::ZOO_ISA {

// What a product multiplies. Callers give floats, and the two 16-bit forms go in pairs.
enum class Factors { floats, bfloat16, integers };

// Fills `depth` rows of `width` floats from a matrix with one stride of 1, padding with zeros.
void pack(float* to, int64_t width, const float* from, int64_t depth, int64_t depth_stride,
          int64_t columns, int64_t column_stride);

// A line of integers, which is one side of a dot product, has a scale that brings its Euclidean
// norm just under 2^15. So no value or sum can overflow, and the rounding error of a line of 256
// is an eighth of bfloat16's. A line's unit is the inverse of its scale, or is not finite if one of
// its values is not.
struct Paired {
  float* data;
  int64_t stride;
  float* units;  // One for each line, written up to a whole vector. For integers only.
};

// Pairs each two rows of a matrix whose columns are the lines. Whole vectors are read and written;
// `to` may be `from`.
void pair_rows(Factors factors, Paired to, const float* from, int64_t stride, int64_t rows,
               int64_t columns);

// Pairs each two columns of a matrix whose rows are the lines. Whole vectors are written.
void pair_columns(Factors factors, Paired to, const float* from, int64_t stride, int64_t rows,
                  int64_t columns);

}  // namespace zoo::ZOO_ISA
