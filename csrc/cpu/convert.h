// Moving blocks of values between a tensor's type and layout and the type a program computes in.
#pragma once

#include <type_traits>

#include "core/program.h"
#include "cpu/vector.h"

namespace zoo::ZOO_ISA {

// Any byte but zero is true. C++'s own bool would make other bytes undefined.
enum class Boolean : uint8_t {};

constexpr int64_t size_of(DType dtype) {
  constexpr int64_t kSizes[] = {4, 2, 2, 4, 8, 1, 1};
  return kSizes[int(dtype)];
}

// Calls body(T{}) with the C++ type of `dtype`.
template <class Body>
ZOO_INLINE void with_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::float32:
      return body(float{});
    case DType::bfloat16:
      return body(math::BFloat16{});
    case DType::float16:
      return body(math::Float16{});
    case DType::int32:
      return body(int32_t{});
    case DType::int64:
      return body(int64_t{});
    case DType::uint8:
      return body(uint8_t{});
    case DType::boolean:
      return body(Boolean{});
  }
}

template <class To, class From>
ZOO_INLINE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, Boolean>) {
    return To(uint8_t(x) != 0);
  } else if constexpr (std::is_enum_v<From>) {
    return convert<To>(math::widen(x));
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return Boolean(x != 0);
  } else if constexpr (std::is_same_v<To, math::BFloat16>) {
    return math::to_bfloat16(float(x));
  } else if constexpr (std::is_same_v<To, math::Float16>) {
    return math::to_float16(float(x));
  } else if constexpr (std::is_same_v<From, float>) {
    return To(std::fabs(x) < 0x1p63f ? int64_t(x) : INT64_MIN);
  } else {
    return To(x);
  }
}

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
