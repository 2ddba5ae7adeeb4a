// The element types, and conversions between them.
#pragma once

#include <cmath>
#include <type_traits>

#include "math/half.h"

namespace zoo {

enum class DType { float32, bfloat16, float16, int32, int64, uint8, boolean };

// Any byte but zero is true. C++'s own bool would make other bytes undefined.
enum class Boolean : uint8_t {};

ZOO_FORMULA int64_t size_of(DType dtype) {
  constexpr int64_t kSizes[] = {4, 2, 2, 4, 8, 1, 1};
  return kSizes[int(dtype)];
}

// Calls body(T{}) with the C++ type of `dtype`.
template <class Body>
ZOO_FORMULA void with_type(DType dtype, const Body& body) {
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
ZOO_FORMULA To convert(From x) {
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

}  // namespace zoo
