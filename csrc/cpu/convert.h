// Moving blocks of values between a tensor's type and layout and the type a program computes in.
#pragma once

#include "cpu/blocks.h"
#include "math/types.h"

namespace zoo::ZOO_ISA {

template <class T>
struct Strided {
  T* data;
  int64_t row_stride, column_stride;
};

template <class To, class From>
[[gnu::noinline]] void copy_block(Strided<To> to, Strided<const From> from, int64_t rows,
                                  int64_t columns) {
  if (to.row_stride == columns * to.column_stride &&
      from.row_stride == columns * from.column_stride) {
    columns *= rows;
    rows = 1;
  }
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    // Short rows would spend their time in the remainders of the loop below.
    if (to.column_stride == 1 && from.column_stride == 1 && columns >= kLanes) {
      const int64_t last = columns - kLanes;
      for (; rows > 0; --rows, to.data += to.row_stride, from.data += from.row_stride) {
        copy_vectors(to.data, from.data, last);
        store(to.data + last, load(from.data + last));
      }
    }
  }
  for (; rows > 0; --rows, to.data += to.row_stride, from.data += from.row_stride) {
    if (to.column_stride == 1 && from.column_stride == 1) {
      ZOO_INDEPENDENT _Pragma("GCC unroll 4") for (int64_t i = 0; i < columns; ++i) to.data[i] =
          convert<To>(from.data[i]);
    } else if (to.column_stride == 1 && from.column_stride == 0) {
      const To value = convert<To>(*from.data);
      for (int64_t i = 0; i < columns; ++i) to.data[i] = value;
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        to.data[i * to.column_stride] = convert<To>(from.data[i * from.column_stride]);
      }
    }
  }
}

}  // namespace zoo::ZOO_ISA
