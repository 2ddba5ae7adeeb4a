// A form as constants. The source that NVRTC is given names these types, and nothing more.
#pragma once

#include "cuda/map/body.h"

namespace zoo::cuda {

#define ZOO_CONSTANT(type, name) static constexpr type name = kFields.name;

template <Step kFields, class Element>
struct KnownStep {
  ZOO_STEP_FIELDS(ZOO_CONSTANT)

  template <class T>
  ZOO_DEVICE static T apply(T first, T second, T third) {
    if constexpr (a < 0 || op == Op::store || is_reduction(op)) {
      return first;
    } else {
      return Formula<op>::of(first, second, third);
    }
  }

  ZOO_DEVICE static void with_type(const auto& body) {
    if constexpr (op == Op::load || op == Op::store) body(Element{});
  }
};

template <Tape kFields, class... Steps>
struct KnownCode {
  ZOO_TAPE_FIELDS(ZOO_CONSTANT)
  using Number = std::conditional_t<is_integer, int64_t, float>;
  using Index = std::conditional_t<is_large, int64_t, int32_t>;
  static constexpr int kWidth = width, kMostDepth = depth, kMostLength = sizeof...(Steps) + 1;

  ZOO_DEVICE static void each([[maybe_unused]] const auto& visit) { (visit(Steps{}), ...); }
};

template <int kCount>
struct Words {
  int64_t values[kCount];
};

template <class Code, class Sequel>
__device__ __forceinline__ void run_map(const int64_t* words) {
  const Code code;
  const Sequel sequel;
  const int phases = words[kBands] == 1 ? kPhasesOfOneBand : kReductionPhases;
  run_phases(MapBody<Code, Sequel>{code, sequel, words}, Code::fields ? phases : 1);
}

}  // namespace zoo::cuda
