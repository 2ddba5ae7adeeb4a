// Every element-wise primitive: its name and its value in terms of the arguments a, b and c.
// Programs compute in float or in int64_t; truth is 1 or 0. NaN must survive each formula.
#pragma once

#include "math/functions.h"

// clang-format off
#define ZOO_SHARED_FORMULAS(X)                    \
  X(copy, a)                                      \
  X(add, a + b)                                   \
  X(sub, a - b)                                   \
  X(mul, a * b)                                   \
  X(addcmul, a + b * c)                           \
  X(neg, -a)                                      \
  X(abs, std::abs(a))                             \
  X(sign, a > 0 ? 1 : (a < 0 ? -1 : a))           \
  X(pow, math::power(a, b))                       \
  X(floor_divide, math::floor_divide(a, b))       \
  X(remainder, math::remainder(a, b))             \
  X(fmod, math::fmod(a, b))                       \
  X(maximum, ((a > b) | (a != a)) ? a : b)        \
  X(minimum, ((a < b) | (a != a)) ? a : b)        \
  X(relu, a < 0 ? 0 : a)                          \
  X(eq, a == b ? 1 : 0)                           \
  X(ne, a != b ? 1 : 0)                           \
  X(lt, a < b ? 1 : 0)                            \
  X(le, a <= b ? 1 : 0)                           \
  X(where, a != 0 ? b : c)

#define ZOO_FLOAT_FORMULAS(X)                           \
  X(div, a / b)                                         \
  X(sqrt, std::sqrt(a))                                 \
  X(exp, math::exp(a))                                  \
  X(expm1, math::expm1(a))                              \
  X(log, math::log(a))                                  \
  X(log1p, math::log1p(a))                              \
  X(tanh, math::tanh(a))                                \
  X(sigmoid, 1.f / (1.f + math::exp(-a)))               \
  X(erf, math::erf(a))                                  \
  X(sin, std::sin(a))                                   \
  X(cos, std::cos(a))                                   \
  X(tan, std::tan(a))                                   \
  X(asin, std::asin(a))                                 \
  X(acos, std::acos(a))                                 \
  X(atan, std::atan(a))                                 \
  X(sinh, std::sinh(a))                                 \
  X(cosh, std::cosh(a))                                 \
  X(asinh, std::asinh(a))                               \
  X(acosh, std::acosh(a))                               \
  X(atanh, std::atanh(a))                               \
  X(floor, std::floor(a))                               \
  X(ceil, std::ceil(a))                                 \
  X(round, std::rint(a))                                \
  X(trunc, std::trunc(a))                               \
  X(relu_backward, b <= 0 ? 0 : a)                      \
  X(relu6, 0 > a ? 0 : (6 < a ? 6 : a))                 \
  X(relu6_backward, ((b <= 0) | (b >= 6)) ? 0 : a)      \
  X(gelu, a * math::normal(a).below)                    \
  X(gelu_backward, a * math::gelu_slope(b))             \
  X(round_bfloat16, math::widen(math::to_bfloat16(a)))  \
  X(round_float16, math::widen(math::to_float16(a)))

#define ZOO_INTEGER_FORMULAS(X)  \
  X(bitwise_and, a & b)          \
  X(bitwise_or, a | b)           \
  X(bitwise_xor, a ^ b)
// clang-format on

#define ZOO_FORMULAS(X) ZOO_SHARED_FORMULAS(X) ZOO_FLOAT_FORMULAS(X) ZOO_INTEGER_FORMULAS(X)

namespace zoo {

// `receive` takes values from the kernel that hosts the program and `emit` hands values to it.
// `sum` adds up a, or a * b, for each column. `moments` stores each column's mean, and its
// variance one row further on.
#define ZOO_TRANSFERS(X) X(load) X(constant) X(receive) X(store) X(emit) X(sum) X(moments)

enum class Op {
#define ZOO_ENUMERATE(name, ...) name,
  ZOO_TRANSFERS(ZOO_ENUMERATE) ZOO_FORMULAS(ZOO_ENUMERATE)
#undef ZOO_ENUMERATE
};

}  // namespace zoo
