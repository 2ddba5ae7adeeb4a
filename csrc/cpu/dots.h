// The product of a few rows with a matrix that lies along the depth, as a linear layer's weights
// do. The GEMM tile would need that matrix turned round, which takes longer than the product.
#pragma once

#include "cpu/convert.h"

namespace zoo::ZOO_ISA {

// With more rows than this, it pays to pack the other factor.
constexpr int64_t kFewRows = 18;

// out[i, j] = (or +=) the dot product of left's row i and right's row j. Column strides are 1.
void multiply_rows(int64_t rows, int64_t columns, int64_t depth, Strided<const float> left,
                   Strided<const float> right, Strided<float> out, bool accumulate);

}  // namespace zoo::ZOO_ISA
