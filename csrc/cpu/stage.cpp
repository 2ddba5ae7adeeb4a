#include "cpu/stage.h"

#include <stdexcept>

namespace zoo::ZOO_ISA {
namespace {

constexpr int kMostCursors = 3;  // Two inputs and an output.
thread_local int open_cursors = 0;

bool is_reduction(Op op) { return op == Op::sum || op == Op::moments; }
bool is_store(Op op) { return op == Op::store || op == Op::emit; }

template <class T>
[[gnu::noinline]] void apply(Op op, T* out, const T* first, const T* second, const T* third,
                             int64_t size) {
#define ZOO_CASE(name, formula)                                                  \
  case Op::name:                                                                 \
    ZOO_INDEPENDENT _Pragma("GCC unroll 4") for (int64_t i = 0; i < size; ++i) { \
      [[maybe_unused]] const T a = first[i], b = second[i], c = third[i];        \
      out[i] = formula;                                                          \
    }                                                                            \
    return;
  if constexpr (std::is_same_v<T, float>) {
    switch (op) {
      ZOO_SHARED_FORMULAS(ZOO_CASE)
      ZOO_FLOAT_FORMULAS(ZOO_CASE)
      default:
        break;
    }
  } else {
    switch (op) {
      ZOO_SHARED_FORMULAS(ZOO_CASE)
      ZOO_INTEGER_FORMULAS(ZOO_CASE)
      default:
        break;
    }
  }
  throw std::logic_error("a program uses a formula that its type lacks");
}

template <bool kProduct>
[[gnu::noinline]] void add_columns(float* sums, const float* a, const float* b, int64_t rows,
                                   int64_t columns) {
  across(columns, [&]<class V>(V, int64_t column) {
    V chains[4] = {};
    down(rows, [&](int chain, int64_t row) {
      const int64_t i = row * columns + column;
      chains[chain] += kProduct ? load<V>(a + i) * load<V>(b + i) : load<V>(a + i);
    });
    add_to(sums + column, chains);
  });
}

// Squares are taken about the first value seen, so a large mean does not swamp the variance.
[[gnu::noinline]] void add_moments(float* partials, int64_t pitch, const float* x, int64_t rows,
                                   int64_t columns) {
  float *counts = partials, *pivots = counts + pitch, *sums = pivots + pitch;
  float* squares = sums + pitch;
  if (counts[0] == 0) std::copy_n(x, columns, pivots);
  across(columns, [&]<class V>(V, int64_t column) {
    const V pivot = load<V>(pivots + column);
    V first[4] = {}, second[4] = {};
    down(rows, [&](int chain, int64_t row) {
      const V deviation = load<V>(x + row * columns + column) - pivot;
      first[chain] += deviation;
      second[chain] += deviation * deviation;
    });
    store(counts + column, load<V>(counts + column) + float(rows));
    add_to(sums + column, first);
    add_to(squares + column, second);
  });
}

}  // namespace

Stage::Stage(const Program& program) : shape_(program.shape), is_integer_(program.is_integer) {
  const int length = int(program.code.size()), rank = int(shape_.size());
  if (length > Program::kMaxLength) throw std::logic_error("a program is too long");
  for (int d = 0; d < rank - 1; ++d) rows_ *= shape_[d];

  std::vector<int> last_use(length, -1), free_homes;
  for (int i = 0; i < length; ++i) {
    for (int input : program.code[i].inputs) last_use[input] = i;
  }
  int homes = 0;
  for (int i = 0; i < length; ++i) {
    const Instruction& code = program.code[i];
    const auto input = [&](size_t n) { return n < code.inputs.size() ? code.inputs[n] : -1; };
    Step step{code.op,  code.dtype, code.argument, input(0),    input(1),
              input(2), 0,          false,         false,       0,
              1,        {},         code.real,     code.integer};
    if (!code.strides.empty()) {
      step.outer_strides.assign(code.strides.begin(), code.strides.end() - 2);
      step.row_stride = code.strides[rank - 2];
      step.column_stride = code.strides[rank - 1];
    }
    step.is_kept = code.op == Op::constant || (code.op == Op::load && step.row_stride == 0);
    for (int used = 0; used < i; ++used) {
      if (last_use[used] == i && !steps_[used].is_kept) free_homes.push_back(steps_[used].home);
    }
    if (is_reduction(code.op)) {
      step.home = reductions_++;
    } else if (is_store(code.op)) {
      if (step.a == i - 1) steps_.back().feeds_next = true;
    } else if (step.is_kept || free_homes.empty()) {
      step.home = homes++;
    } else {
      step.home = free_homes.back();
      free_homes.pop_back();
    }
    steps_.push_back(std::move(step));
  }
}

void Stage::clear_partials(std::byte* partials, int64_t slots) const {
  std::fill_n(partials, partial_bytes(slots), std::byte{});
}

void Stage::store_reductions(Arguments arguments, const std::byte* partials, int64_t slots) const {
  const int64_t pitch = round_up(columns(), kLineFloats);
  for (const Step& step : steps_) {
    if (!is_reduction(step.op)) continue;
    auto* out = static_cast<float*>(arguments[step.argument]);
    for (int64_t start = 0; start < columns(); start += kLineFloats) {
      double sums[kLineFloats] = {}, squares[kLineFloats] = {};
      const float* first =
          reinterpret_cast<const float*>(partials) + step.home * kPartials * pitch + start;
      for (int64_t slot = 0; slot < slots; ++slot) {
        const float* partial = first + slot * slot_floats();
        for (int64_t i = 0; i < kLineFloats; ++i) {
          // Each slot's sums move from its own pivot to the first slot's.
          const double count = partial[i], shift = double(partial[pitch + i]) - first[pitch + i];
          const double sum = partial[2 * pitch + i];
          sums[i] += sum + count * shift;
          squares[i] += partial[3 * pitch + i] + shift * (2 * sum + count * shift);
        }
      }
      for (int64_t i = 0; i < std::min(kLineFloats, columns() - start); ++i) {
        float* result = out + (start + i) * step.column_stride;
        if (step.op == Op::sum) {
          *result = float(sums[i]);
          continue;
        }
        const double mean = sums[i] / double(rows_);
        const double variance = squares[i] / double(rows_) - mean * mean;
        result[0] = float(first[pitch + i] + mean);
        result[columns()] = variance < 0 ? 0.f : float(variance);
      }
    }
  }
}

Cursor::Cursor(const Stage& stage, Arguments arguments, std::byte* partials, int64_t slot)
    : stage_(stage),
      arguments_(arguments),
      partials_(reinterpret_cast<float*>(partials) + slot * stage.slot_floats()) {
  // Too large for the stack of a thread on macOS.
  thread_local Home homes[kMostCursors][Program::kMaxLength];
  if (open_cursors == kMostCursors) throw std::logic_error("a task has too many stages");
  homes_ = homes[open_cursors++];
  std::fill_n(contents_, stage.steps_.size(), Contents{});
}

Cursor::~Cursor() { --open_cursors; }

void Cursor::seek(int64_t outer) {
  outer_ = outer;
  std::fill_n(offsets_, stage_.steps_.size(), 0);
  for (int d = int(stage_.shape_.size()) - 3; d >= 0; --d) {
    const int64_t index = outer % stage_.shape_[d];
    outer /= stage_.shape_[d];
    for (size_t i = 0; i < stage_.steps_.size(); ++i) {
      const auto& strides = stage_.steps_[i].outer_strides;
      if (!strides.empty()) offsets_[i] += index * strides[d];
    }
  }
}

void Cursor::run(Span rows, Span columns, float* data, int64_t stride) {
  const int64_t capacity = Stage::kBlockBytes / (stage_.is_integer_ ? 8 : 4);
  const int64_t inner_rows = stage_.shape_[stage_.shape_.size() - 2];
  for (int64_t column = columns.start; column < columns.end(); column += capacity) {
    const int64_t width = std::min(capacity, columns.end() - column), height = capacity / width;
    for (int64_t row = rows.start; row < rows.end();) {
      const int64_t outer = row < inner_rows ? 0 : row / inner_rows;
      if (outer != outer_) seek(outer);
      const int64_t inner = row - outer * inner_rows;
      const Block block{inner,
                        std::min({height, rows.end() - row, inner_rows - inner}),
                        column,
                        width,
                        data ? data + (row - rows.start) * stride + column - columns.start : data,
                        stride};
      stage_.is_integer_ ? run_block<int64_t>(block) : run_block<float>(block);
      row += block.rows;
    }
  }
}

Strided<const float> Cursor::locate_plain(Span rows, Span columns) {
  const Stage::Step& step = stage_.steps_[0];
  const int64_t inner_rows = stage_.shape_[stage_.shape_.size() - 2];
  const int64_t inner = rows.start % inner_rows;
  const bool is_plain =
      stage_.steps_.size() == 2 && step.op == Op::load && step.dtype == DType::float32;
  if (!is_plain || step.column_stride != 1 || inner + rows.size > inner_rows) return {};
  seek(rows.start / inner_rows);
  const int64_t first = offsets_[0] + inner * step.row_stride + columns.start;
  return {static_cast<const float*>(arguments_[step.argument]) + first, step.row_stride, 1};
}

void Cursor::announce(Span rows, Span columns, Lookahead& lookahead) const {
  if (stage_.shape_.size() > 2) return;
  for (const Stage::Step& step : stage_.steps_) {
    if (step.argument < 0 || step.row_stride < columns.size || step.column_stride > 2) continue;
    const int64_t size = size_of(step.dtype);
    const int64_t first = rows.start * step.row_stride + columns.start * step.column_stride;
    lookahead.add(static_cast<std::byte*>(arguments_[step.argument]) + first * size,
                  columns.size * step.column_stride * size, rows.size, step.row_stride * size);
  }
}

template <class T>
void Cursor::run_block(const Block& block) {
  constexpr DType kOwnType = std::is_same_v<T, float> ? DType::float32 : DType::int64;
  const int64_t rows = block.rows, columns = block.columns, size = rows * columns;
  const Stage::Step* steps = stage_.steps_.data();
  const int length = int(stage_.steps_.size());

  // Where the step's tensor has this block.
  const auto locate = [&](int i) -> Strided<std::byte> {
    const Stage::Step& step = steps[i];
    if (step.argument < 0) return {reinterpret_cast<std::byte*>(block.data), block.stride, 1};
    const int64_t offset =
        offsets_[i] + block.row * step.row_stride + block.column * step.column_stride;
    return {static_cast<std::byte*>(arguments_[step.argument]) + offset * size_of(step.dtype),
            step.row_stride, step.column_stride};
  };
  // The block itself, if it needs neither converting nor gathering.
  const auto in_place = [&](int i, Strided<std::byte> place) {
    const bool is_dense = place.column_stride == 1 && (rows == 1 || place.row_stride == columns);
    return steps[i].dtype == kOwnType && is_dense ? reinterpret_cast<T*>(place.data) : nullptr;
  };
  const auto already_holds = [&](int i, const void* source) {
    Contents& held = contents_[i];
    if (held.source == source && held.columns == columns && held.rows >= rows) return true;
    held = {source, rows, columns};
    return false;
  };

  const T* values[Program::kMaxLength];
  for (int i = 0; i < length; ++i) {
    const Stage::Step& step = steps[i];
    T* home = reinterpret_cast<T*>(homes_[step.home].bytes);
    if (step.feeds_next && !step.is_kept) {
      if (T* destination = in_place(i + 1, locate(i + 1))) home = destination;
    }
    values[i] = home;
    switch (step.op) {
      case Op::constant:
        if (already_holds(i, &step)) break;
        std::fill_n(home, size, std::is_same_v<T, float> ? T(step.real) : T(step.integer));
        break;
      case Op::load:
      case Op::receive: {
        const auto from = locate(i);
        if (const T* direct = in_place(i, from)) {
          values[i] = direct;
        } else if (!step.is_kept || !already_holds(i, from.data)) {
          with_type(step.dtype, [&]<class From>(From) {
            copy_block<T, From>(
                {home, columns, 1},
                {reinterpret_cast<const From*>(from.data), from.row_stride, from.column_stride},
                rows, columns);
          });
        }
        break;
      }
      case Op::store:
      case Op::emit: {
        const auto to = locate(i);
        if (in_place(i, to) == values[step.a]) break;
        with_type(step.dtype, [&]<class To>(To) {
          copy_block<To, T>({reinterpret_cast<To*>(to.data), to.row_stride, to.column_stride},
                            {values[step.a], columns, 1}, rows, columns);
        });
        break;
      }
      case Op::sum:
      case Op::moments:
        if constexpr (std::is_same_v<T, float>) {
          const int64_t pitch = round_up(stage_.columns(), kLineFloats);
          float* partials = partials_ + step.home * Stage::kPartials * pitch + block.column;
          if (step.op == Op::moments) {
            add_moments(partials, pitch, values[step.a], rows, columns);
          } else if (step.b < 0) {
            add_columns<false>(partials + 2 * pitch, values[step.a], nullptr, rows, columns);
          } else {
            add_columns<true>(partials + 2 * pitch, values[step.a], values[step.b], rows, columns);
          }
        }
        break;
      default:
        apply(step.op, home, values[step.a], values[step.b < 0 ? step.a : step.b],
              values[step.c < 0 ? step.a : step.c], size);
    }
  }
}

}  // namespace zoo::ZOO_ISA
