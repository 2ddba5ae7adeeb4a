#include "cpu/stage/chain.h"

#include <tuple>

#include "cpu/stage/tile.h"

namespace zoo::ZOO_ISA {

// Four rows share each per-column operand and each update of a sum. Narrow tiles take the edges,
// and the last one takes rows of a single vector.
using Tiles = std::tuple<Tile<4, 2 * kLanes>, Tile<4, kLanes>, Tile<4, 4>, Tile<4, 1>,
                         Tile<1, 8 * kLanes>, Tile<1, 16>, Tile<1, 4>, Tile<1, 1>, Tile<8, kLanes>>;
constexpr size_t kShapes = std::tuple_size_v<Tiles>;

template <size_t kShape,
          class = std::make_index_sequence<std::tuple_element_t<kShape, Tiles>::kCount>>
struct Step;

template <size_t kShape, size_t... kIndex>
struct Step<kShape, std::index_sequence<kIndex...>> {
  using T = std::tuple_element_t<kShape, Tiles>;
  template <size_t>
  using V = typename T::V;
  using Function = void (*)(const Link*, const Place*, int64_t, int64_t, V<kIndex>...);

  // What an action sees.
  struct Context {
    template <Form kForm, bool kIsWritten = false>
    ZOO_INLINE Operand<T, kForm, kIsWritten> operand(int place) const {
      return {places[place], row, column};
    }
    ZOO_INLINE std::byte* sums(int which) const {
      const Place& place = places[link->sums];
      return place.data + which * place.row_stride + column * sizeof(float);
    }

    const Link* link;
    const Place* places;
    int64_t row, column;
  };

  template <class Action>
  static void run(const Link* link, const Place* places, int64_t row, int64_t column,
                  V<kIndex>... values) {
    typename T::V held[] = {values...};
    Action::template act<T>(Context{link, places, row, column}, held);
    return call(link + 1, places, row, column, held[kIndex]...);
  }

  static void end(const Link*, const Place*, int64_t, int64_t, V<kIndex>...) {}

  ZOO_INLINE static void call(const Link* link, const Place* places, int64_t row, int64_t column,
                              V<kIndex>... values);

  // Covers as many columns as whole tiles can, and returns where they end.
  ZOO_INLINE static int64_t sweep(const Link* first, const Place* places, int64_t row,
                                  int64_t column, int64_t columns) {
    for (; column + T::kColumns <= columns; column += T::kColumns) {
      call(first, places, row, column, V<kIndex>{}...);
    }
    return column;
  }
};

template <class = std::make_index_sequence<kShapes>>
struct Functions;

template <size_t... kShape>
struct Functions<std::index_sequence<kShape...>> {
  std::tuple<typename Step<kShape>::Function...> by_shape;

  template <class Action>
  static constexpr Functions of() {
    return {{Step<kShape>::template run<Action>...}};
  }
  static constexpr Functions ends() { return {{Step<kShape>::end...}}; }
};

struct LinkCode : Functions<> {};

template <size_t kShape, size_t... kIndex>
ZOO_INLINE void Step<kShape, std::index_sequence<kIndex...>>::call(const Link* link,
                                                                   const Place* places, int64_t row,
                                                                   int64_t column,
                                                                   V<kIndex>... values) {
  return std::get<kShape>(link->code->by_shape)(link, places, row, column, values...);
}

namespace {

#define ZOO_ACT                   \
  template <class T, class Where> \
  ZOO_INLINE static void act([[maybe_unused]] Where at, typename T::V(&held)[T::kCount])
#define ZOO_EACH(i, count) ZOO_UNROLL for (int i = 0; i < count; ++i)

template <Form kX>
struct Take {
  ZOO_ACT {
    const auto x = at.template operand<kX>(at.link->x);
    ZOO_EACH(i, T::kCount) held[i] = x[i];
  }
};

template <Form kX>
struct Put {
  ZOO_ACT {
    const auto x = at.template operand<kX, true>(at.link->x);
    ZOO_EACH(i, T::kCount) x.set(i, held[i]);
  }
};

template <Op kOp, class V>
ZOO_INLINE V evaluate(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
#define ZOO_CASE(name, formula) \
  if constexpr (kOp == Op::name) return formula;
  ZOO_FORMULAS(ZOO_CASE)
#undef ZOO_CASE
}

// For a formula that is written for floats alone. The compiler puts the lanes together again.
template <Op kOp>
struct ApplyByLane {
  ZOO_ACT {
    const auto by_lane = [&]<size_t... kLane>(auto values, std::index_sequence<kLane...>) {
      if constexpr (T::kSize == 1) {
        return evaluate<kOp>(values, values, values);
      } else {
        return typename T::V{evaluate<kOp, float>(values[kLane], 0, 0)...};
      }
    };
    ZOO_EACH(i, T::kCount) held[i] = by_lane(held[i], std::make_index_sequence<T::kSize>());
  }
};

// An operand that the formula lacks has the form `other`.
template <Op kOp, int kPosition, Form kX, Form kY>
struct Apply {
  ZOO_ACT {
    const auto x = at.template operand<kX>(at.link->x);
    const auto y = at.template operand<kY>(at.link->y);
    ZOO_EACH(i, T::kCount) {
      held[i] = kPosition ? evaluate<kOp>(x[i], held[i], y[i]) : evaluate<kOp>(held[i], x[i], y[i]);
    }
  }
};

template <int kCount, class Term>
ZOO_INLINE auto sum_of(const Term& term, int first, int step) {
  if constexpr (kCount == 1) {
    return term(first);
  } else {
    constexpr int kHalf = kCount / 2;
    return sum_of<kHalf>(term, first, step) + sum_of<kHalf>(term, first + kHalf * step, step);
  }
}

// Adds term(i) of each vector to the sums.
template <class T, class Where, class Term>
ZOO_INLINE void add_down(Where at, const Term& term) {
  typename T::V totals[T::kAcross];
  ZOO_EACH(j, T::kAcross) totals[j] = sum_of<T::kRows>(term, j, T::kAcross);
  std::byte* sums = at.sums(0);
  ZOO_EACH(j, T::kAcross) {
    store(sums + j * sizeof(totals[j]),
          totals[j] + load<typename T::V>(sums + j * sizeof(totals[j])));
  }
}

struct Sum {
  ZOO_ACT {
    add_down<T>(at, [&](int i) { return held[i]; });
  }
};

template <Form kX, bool kIsCentred>
struct SumProducts {
  ZOO_ACT {
    const auto x = at.template operand<kX>(at.link->x);
    const auto y = at.template operand<kIsCentred ? Form::row : Form::other>(at.link->y);
    add_down<T>(at, [&](int i) { return held[i] * (kIsCentred ? x[i] - y[i] : x[i]); });
  }
};

// Squares are taken about the first value seen, so a large mean does not swamp the variance.
struct SumMoments {
  ZOO_ACT {
    using V = typename T::V;
    std::byte *counts = at.sums(0), *pivots = at.sums(1);
    std::byte *sums = at.sums(2), *squares = at.sums(3);
    if (load<float>(counts) == 0) {
      ZOO_EACH(j, T::kAcross) store(pivots + j * sizeof(V), held[j]);
    }
    ZOO_EACH(j, T::kAcross) {
      const size_t byte = j * sizeof(V);
      const V pivot = load<V>(pivots + byte);
      V first = held[j] - pivot, second = first * first;
      ZOO_EACH(i, T::kRows - 1) {
        const V deviation = held[(i + 1) * T::kAcross + j] - pivot;
        first += deviation;
        second += deviation * deviation;
      }
      store(counts + byte, load<V>(counts + byte) + float(T::kRows));
      store(sums + byte, load<V>(sums + byte) + first);
      store(squares + byte, load<V>(squares + byte) + second);
    }
  }
};

template <class Action>
constexpr LinkCode kCode{Functions<>::of<Action>()};

// choose<form>() if `form` is one of these. A row can pass for floats whose rows are 0 apart.
template <Form... kForms, class Choose>
const LinkCode* among(Form form, const Choose& choose) {
  if (form == Form::row && ((kForms != Form::row) && ...)) form = Form::floats;
  const LinkCode* code = nullptr;
  ((code = form == kForms ? choose.template operator()<kForms>() : code), ...);
  return code;
}

using enum Form;

template <Op kOp, int kPosition>
const LinkCode* binary(Form x) {
  return among<floats, bfloat16s, column>(
      x, []<Form kX> { return &kCode<Apply<kOp, kPosition, kX, other>>; });
}

template <Op kOp>
const LinkCode* either_way(int position, Form x) {
  return position ? binary<kOp, 1>(x) : binary<kOp, 0>(x);
}

template <int kPosition, Form... kForms>
const LinkCode* multiply_add(Form x, Form y) {
  return among<kForms...>(x, [&]<Form kX> {
    return among<floats, row, column>(
        y, []<Form kY> { return &kCode<Apply<Op::addcmul, kPosition, kX, kY>>; });
  });
}

template <size_t... kShape>
ZOO_INLINE void sweep(const Link* first, const Place* places, int64_t row, int64_t columns) {
  int64_t column = 0;
  ((column = Step<kShape>::sweep(first, places, row, column, columns)), ...);
}

}  // namespace

const LinkCode* link_taking(Form x) {
  return among<floats, bfloat16s, column>(x, []<Form kX> { return &kCode<Take<kX>>; });
}

const LinkCode* link_putting(Form x) {
  return among<floats, bfloat16s>(x, []<Form kX> { return &kCode<Put<kX>>; });
}

const LinkCode* link_applying(Op op, int position, Form x, Form y) {
  switch (op) {
    case Op::relu:
      return &kCode<Apply<Op::relu, 0, other, other>>;
    case Op::relu6:
      return &kCode<Apply<Op::relu6, 0, other, other>>;
    case Op::sqrt:
      return &kCode<ApplyByLane<Op::sqrt>>;
    case Op::neg:
      return &kCode<Apply<Op::neg, 0, other, other>>;
    case Op::div:
      return either_way<Op::div>(position, x);
    case Op::add:
      return binary<Op::add, 0>(x);
    case Op::mul:
      return binary<Op::mul, 0>(x);
    case Op::sub:
      return either_way<Op::sub>(position, x);
    case Op::relu_backward:
      return either_way<Op::relu_backward>(position, x);
    case Op::relu6_backward:
      return either_way<Op::relu6_backward>(position, x);
    case Op::addcmul:
      return position ? multiply_add<1, floats, row>(x, y)
                      : multiply_add<0, floats, bfloat16s>(x, y);
    default:
      return nullptr;
  }
}

const LinkCode* link_summing() { return &kCode<Sum>; }

const LinkCode* link_summing_products(Form x) {
  return among<floats, bfloat16s>(x, []<Form kX> { return &kCode<SumProducts<kX, false>>; });
}

const LinkCode* link_summing_deviations(Form x) {
  return among<floats, bfloat16s>(x, []<Form kX> { return &kCode<SumProducts<kX, true>>; });
}

const LinkCode* link_summing_moments() { return &kCode<SumMoments>; }

const LinkCode* link_ending() {
  static constexpr LinkCode kEnd{Functions<>::ends()};
  return &kEnd;
}

void run_chain(const Link* first, const Place* places, int64_t rows, int64_t columns) {
  int64_t row = 0;
  for (; columns == kLanes && row + 8 <= rows; row += 8) sweep<8>(first, places, row, columns);
  for (; row + 4 <= rows; row += 4) sweep<0, 1, 2, 3>(first, places, row, columns);
  for (; row < rows; ++row) sweep<4, 5, 6, 7>(first, places, row, columns);
}

}  // namespace zoo::ZOO_ISA
