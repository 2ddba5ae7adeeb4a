// What the `reduce` kernel can do, and how it chooses between values.
#pragma once

#include "math/inline.h"

namespace zoo::math {

enum class Reduction { sum, product, max, min, argmax, argmin };

// Whether `value` displaces `best`. The first NaN wins, as does the first of equals.
template <bool kLargest, class T>
ZOO_FORMULA bool beats(T value, T best) {
  return (kLargest ? value > best : value < best) | ((value != value) & (best == best));
}

}  // namespace zoo::math
