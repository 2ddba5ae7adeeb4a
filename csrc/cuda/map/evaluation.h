// One thread's run of an element-wise program, down some rows of a few columns.
#pragma once

#include "cuda/map/form.h"

namespace zoo::cuda {

// `Code` has the fields of a Tape, and each(visit) for its steps. On a GPU they are all constants,
// so the arrays here become registers, and only the branches that a step takes are compiled.
template <class Code>
class Evaluation {
 public:
  using T = typename Code::Number;
  using Index = typename Code::Index;
  static constexpr int kWidth = Code::kWidth;
  using Values = Pack<T, kWidth>;

  // A reduction's running sums. Those of `moments` are about the first value, so that a large
  // mean does not upset the variance.
  struct Sums {
    Values origin, values, squares;
  };

  ZOO_DEVICE Evaluation(const Code& code, const int64_t* words, Index column)
      : code_(code), words_(words), column_(column) {
    code.each([&](const auto& step) {
      if (is_reduction(step.op)) sums[step.place] = {};
      if (step.varies) return;
      const Values values = step.op == Op::load ? load(step, 0) : compute(step, 0);
      ZOO_UNROLL for (int i = 0; i < Code::kMostDepth; ++i) values_[i][step.place] = values;
    });
  }

  // Runs `count` rows, `gap` apart. All loads come first, so that they wait together.
  ZOO_DEVICE void run(Index first, Index gap, int count) {
    ZOO_UNROLL for (int i = 0; i < count; ++i) {
      code_.each([&](const auto& step) {
        if (step.varies && step.op == Op::load)
          values_[i][step.place] = load(step, first + i * gap);
      });
    }
    ZOO_UNROLL for (int i = 0; i < count; ++i) {
      code_.each([&](const auto& step) {
        if (step.op == Op::store) {
          store(step, first + i * gap, values_[i][step.a]);
        } else if (is_reduction(step.op)) {
          add(step, values_[i]);
        } else if (step.varies && step.op != Op::load) {
          values_[i][step.place] = compute(step, i);
        }
      });
      ++rows;
    }
  }

  Sums sums[Code::kMostLength];
  Index rows = 0;

 private:
  ZOO_DEVICE Values compute(const auto& step, int row) const {
    if (step.op == Op::constant) {
      const int64_t word = words_[step.word];
      return Values::all(code_.is_integer ? T(word) : T(math::from_bits(uint32_t(word))));
    }
    const auto input = [&](int place, int i) { return place < 0 ? T{} : values_[row][place][i]; };
    Values results;
    ZOO_UNROLL for (int i = 0; i < kWidth; ++i) {
      results[i] = step.apply(input(step.a, i), input(step.b, i), input(step.c, i));
    }
    return results;
  }

  ZOO_DEVICE void add(const auto& step, const Values* values) {
    Sums& own = sums[step.place];
    ZOO_UNROLL for (int i = 0; i < kWidth; ++i) {
      T value = values[step.a][i];
      if (step.op == Op::moments) {
        if (rows == 0) own.origin[i] = value;
        value -= own.origin[i];
        own.squares[i] += value * value;
      }
      own.values[i] += step.b < 0 ? value : value * values[step.b][i];
    }
  }

  ZOO_DEVICE Index column_stride(const auto& step) const {
    if (step.access == Access::strided) return Index(words_[step.word + code_.rank]);
    return step.access == Access::packed;
  }

  template <class Element>
  ZOO_DEVICE Element* address(const auto& step, Index row) const {
    const int64_t* strides = words_ + step.word + 1;
    Index offset = column_ * column_stride(step);
    ZOO_UNROLL for (int d = code_.rank - 2; d > 0; --d) {
      const Index size = Index(words_[code_.sizes + d]);
      offset += row % size * Index(strides[d]);
      row /= size;
    }
    // NVRTC 13.0 can loop forever if it is told that such a pointer is to global memory.
    return reinterpret_cast<Element*>(words_[step.word]) + (offset + row * Index(strides[0]));
  }

  ZOO_DEVICE Values load(const auto& step, Index row) const {
    Values values{};
    step.with_type([&]<class From>(From) {
      const From* first = address<From>(step, row);
      if (step.access == Access::packed) {
        values = Values::load(first);
      } else {
        const Index stride = column_stride(step);
        ZOO_UNROLL for (int i = 0; i < kWidth; ++i) values[i] = convert<T>(first[i * stride]);
      }
    });
    return values;
  }

  ZOO_DEVICE void store(const auto& step, Index row, const Values& values) const {
    step.with_type([&]<class To>(To) {
      To* first = address<To>(step, row);
      if (step.access == Access::packed) return values.store(first);
      const Index stride = column_stride(step);
      ZOO_UNROLL for (int i = 0; i < kWidth; ++i) first[i * stride] = convert<To>(values[i]);
    });
  }

  const Code& code_;
  const int64_t* words_;
  Index column_;
  Values values_[Code::kMostDepth][Code::kMostLength];
};

}  // namespace zoo::cuda
