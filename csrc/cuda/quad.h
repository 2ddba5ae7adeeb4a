// A thread works on four neighbouring values, so that it can move them in one access.
#pragma once

#include "cuda/launch.h"
#include "math/types.h"

namespace zoo::cuda {

constexpr int kQuad = 4;

template <class T>
struct alignas(std::min<size_t>(kQuad * sizeof(T), 16)) Quad {
  T values[kQuad];

  ZOO_DEVICE T& operator[](int i) { return values[i]; }
  ZOO_DEVICE const T& operator[](int i) const { return values[i]; }
  ZOO_DEVICE static Quad all(T value) { return {{value, value, value, value}}; }
};

// From one to four elements of a tensor.
struct Elements {
  void* tensor;
  DType dtype;
  int64_t offset, stride;
  int count;

  // Missing elements repeat the last one.
  template <class T>
  ZOO_DEVICE Quad<T> load() const {
    Quad<T> result{};
    with_type(dtype, [&]<class From>(From) {
      const From* first = static_cast<const From*>(tensor) + offset;
      Quad<From> raw;
      if (is_one_access(first)) {
        raw = *reinterpret_cast<const Quad<From>*>(first);
      } else {
        for (int i = 0; i < kQuad; ++i) raw[i] = first[(i < count ? i : count - 1) * stride];
      }
      for (int i = 0; i < kQuad; ++i) result[i] = convert<T>(raw[i]);
    });
    return result;
  }

  template <class T>
  ZOO_DEVICE void store(const Quad<T>& values) const {
    with_type(dtype, [&]<class To>(To) {
      To* first = static_cast<To*>(tensor) + offset;
      Quad<To> raw;
      for (int i = 0; i < kQuad; ++i) raw[i] = convert<To>(values[i]);
      if (is_one_access(first)) {
        *reinterpret_cast<Quad<To>*>(first) = raw;
      } else {
        for (int i = 0; i < kQuad; ++i) {
          if (i < count) first[i * stride] = raw[i];
        }
      }
    });
  }

 private:
  template <class T>
  ZOO_DEVICE bool is_one_access(const T* first) const {
    return stride == 1 && count == kQuad && uintptr_t(first) % alignof(Quad<T>) == 0;
  }
};

// How many of the four from `first` on lie below `size`.
ZOO_DEVICE int quad_count(int64_t first, int64_t size) {
  return size - first < kQuad ? int(size - first) : kQuad;
}

}  // namespace zoo::cuda
