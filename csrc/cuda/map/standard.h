// NVRTC has no standard library. This stands in for the little of it that kernels include.
#pragma once

using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

#define INT64_MIN (-0x7fffffffffffffffLL - 1)
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

namespace std {

using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atanh, ::ceil, ::copysign, ::cos, ::cosh;
using ::fabs, ::floor, ::fma, ::fmod, ::pow, ::rint, ::sin, ::sinh, ::sqrt, ::tan, ::trunc;

template <class A, class B>
constexpr bool is_same_v = false;
template <class T>
constexpr bool is_same_v<T, T> = true;

template <class T>
constexpr bool is_enum_v = __is_enum(T);

template <bool kIsFirst, class First, class Second>
struct conditional {
  using type = First;
};
template <class First, class Second>
struct conditional<false, First, Second> {
  using type = Second;
};
template <bool kIsFirst, class First, class Second>
using conditional_t = typename conditional<kIsFirst, First, Second>::type;

}  // namespace std
