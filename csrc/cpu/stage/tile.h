// The values that a chain holds in registers, and how they move to and from memory.
#pragma once

#include <utility>

#include "cpu/pairs.h"
#include "cpu/stage/chain.h"

namespace zoo::ZOO_ISA {

// At most eight vectors, which is how many the calling conventions pass in registers.
template <int kHeight, int kWidth>
struct Tile {
  static constexpr int kRows = kHeight, kColumns = kWidth;
  static constexpr int kSize = std::min<int>(kWidth, kLanes), kAcross = kWidth / kSize;
  static constexpr int kCount = kRows * kAcross;
  using V = typename VectorOf<float, kSize>::Type;
  using Bits = typename VectorOf<uint32_t, kSize>::Type;
  using Halves = typename VectorOf<uint16_t, kSize>::Type;

  ZOO_INLINE static V widen(const std::byte* from) {
    if constexpr (kSize == 1) {
      return math::widen(load<math::BFloat16>(from));
    } else {
      // GCC makes one instruction of this, but three of __builtin_convertvector.
      const auto halves = load<Halves>(from);
      const auto extend = [&]<size_t... kLane>(std::index_sequence<kLane...>) {
        return Bits{halves[kLane]...};
      };
      return (V)(extend(std::make_index_sequence<kSize>()) << 16);
    }
  }

  ZOO_INLINE static void narrow(std::byte* to, V values) {
    if constexpr (kSize == 1) {
      store(to, math::to_bfloat16(values));
    } else if constexpr (kHasBfloat16 && kSize == kLanes) {
      const Words pairs = pair_along(values, values);
      store(to, load<Halves>(&pairs));
    } else {
      const Bits bits = (Bits)values, rounded = bits + 0x7fff + ((bits >> 16) & 1);
      const Bits kept = values != values ? Bits{} + 0x7fc00000 : rounded;
      store(to, __builtin_convertvector(kept >> 16, Halves));
    }
  }
};

// A line that is about to be written must first be taken from the other cores that have read it.
template <bool kIsWritten>
ZOO_INLINE void prefetch(const std::byte* line) {
#ifdef __AVX2__
  // The builtin gives this instruction only for processors that advertise it; the rest ignore it.
  if constexpr (kIsWritten) return [&] { asm volatile("prefetchw %0" : : "m"(*line)); }();
#endif
  __builtin_prefetch(line, kIsWritten);
}

// One tile's part of a place. Vector `i` is in row i / kAcross.
template <class T, Form kForm, bool kIsWritten = false>
class Operand {
 public:
  using V = typename T::V;

  ZOO_INLINE Operand(const Place& place, int64_t row, int64_t column)
      : stride_(kForm == Form::row ? 0 : place.row_stride),
        data_(place.data + row * stride_ + column * kBytes) {
    // Rows side by side look like no stream that the processor would follow by itself.
    if constexpr ((kForm == Form::floats || kForm == Form::bfloat16s) && T::kSize == kLanes) {
      const std::byte* upcoming = data_ + place.ahead;
      ZOO_UNROLL for (int i = 0; i < T::kRows; ++i) {
        ZOO_UNROLL for (int byte = 0; byte < T::kColumns * kBytes; byte += 64) {
          prefetch<kIsWritten>(upcoming + i * stride_ + byte);
        }
      }
    }
  }

  ZOO_INLINE V operator[](int i) const {
    if constexpr (kForm == Form::other) {
      return V{};
    } else if constexpr (kForm == Form::column) {
      return load<float>(at(i)) - V{};  // Adding zero would lose the sign of -0.
    } else if constexpr (kForm == Form::bfloat16s) {
      return T::widen(at(i));
    } else {
      return load<V>(at(i));
    }
  }

  ZOO_INLINE void set(int i, V values) const {
    if constexpr (kForm == Form::bfloat16s) {
      T::narrow(at(i), values);
    } else {
      store(at(i), values);
    }
  }

 private:
  static constexpr int kBytes = kForm == Form::column ? 0 : (kForm == Form::bfloat16s ? 2 : 4);

  ZOO_INLINE std::byte* at(int i) const {
    return data_ + i / T::kAcross * stride_ + i % T::kAcross * T::kSize * kBytes;
  }

  int64_t stride_;
  std::byte* data_;
};

}  // namespace zoo::ZOO_ISA
