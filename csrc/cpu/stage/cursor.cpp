// Running a stage on a region, a block at a time.
#include <stdexcept>

#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

using Site = Schedule::Site;
using Pass = Schedule::Pass;

constexpr int kMostCursors = 3;  // Two inputs and an output.
// Homes lie a line more than their size apart, so that neighbours start in different cache sets.
constexpr int64_t kHomeGap = 64;

// Too large for the stack of a thread on macOS.
struct alignas(64) Homes {
  std::byte bytes[kMostCursors][Program::kMaxLength * (Schedule::kSmallestHome + kHomeGap)];
  int open_cursors;
};
thread_local Homes homes;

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

template <class T>
Strided<T> strided(const Place& place, const Site& site) {
  return {reinterpret_cast<T*>(place.data), place.row_stride / int64_t(sizeof(T)),
          site.column_stride};
}

}  // namespace

Cursor::Cursor(const Stage& stage, Arguments arguments, std::byte* partials, int64_t slot)
    : stage_(stage), arguments_(arguments) {
  Homes& own = homes;
  if (own.open_cursors == kMostCursors) throw std::logic_error("a task has too many stages");
  std::byte* first_home = own.bytes[own.open_cursors++];
  const auto& sites = stage.schedule_.sites;
  for (size_t i = 0; i < sites.size(); ++i) {
    const Site& site = sites[i];
    const void* origin = nullptr;
    if (site.kind == Site::tensor) {
      origin = arguments[site.index];
    } else if (site.kind == Site::constant) {
      origin = stage.is_integer_ ? static_cast<const void*>(&site.integer) : &site.real;
    } else if (site.kind == Site::home) {
      origin = first_home + site.index * (stage.home_bytes_ + kHomeGap);
    } else if (site.kind == Site::partials) {
      origin = partials + stage.partial_bytes(slot) + site.index * stage.steps_[i].row_stride;
    }
    origins_[i] = static_cast<std::byte*>(const_cast<void*>(origin));
    contents_[i].source = nullptr;
  }
}

Cursor::~Cursor() { --homes.open_cursors; }

void Cursor::seek(int64_t outer) {
  outer_ = outer;
  const auto& sites = stage_.schedule_.sites;
  for (size_t i = 0; i < sites.size(); ++i) {
    if (sites[i].kind == Site::tensor)
      origins_[i] = static_cast<std::byte*>(arguments_[sites[i].index]);
  }
  for (int d = int(stage_.shape_.size()) - 3; d >= 0; --d) {
    const int64_t index = outer % stage_.shape_[d];
    outer /= stage_.shape_[d];
    for (size_t i = 0; i < sites.size(); ++i) {
      if (sites[i].kind != Site::tensor) continue;
      origins_[i] += index * sites[i].outer_strides[d] * size_of(sites[i].dtype);
    }
  }
}

void Cursor::run(Span rows, Span columns, float* data, int64_t stride) {
  const int64_t inner_rows = stage_.shape_.end()[-2];
  const int64_t capacity = stage_.home_bytes_ / (stage_.is_integer_ ? 8 : 4);
  const bool is_unbounded = stage_.schedule_.homes == 0;
  for (int64_t column = columns.start; column < columns.end();) {
    int64_t width = columns.end() - column, height = rows.size;
    if (!is_unbounded) {
      width = std::min(capacity, width);
      height = capacity / width;
      if (height > 4) height -= height % 4;  // A chain's tiles are four rows high.
    }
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
    column += width;
  }
}

Strided<const float> Cursor::locate_plain(Span rows, Span columns) {
  const int64_t inner_rows = stage_.shape_.end()[-2], inner = rows.start % inner_rows;
  if (!stage_.is_plain() || inner + rows.size > inner_rows) return {};
  if (rows.start / inner_rows != outer_) seek(rows.start / inner_rows);
  const int64_t stride = stage_.schedule_.sites[0].row_stride;
  return {reinterpret_cast<const float*>(origins_[0]) + inner * stride + columns.start, stride, 1};
}

void Cursor::announce(Span rows, Span columns, Lookahead& lookahead) const {
  if (stage_.shape_.size() > 2) return;
  for (const Site& site : stage_.schedule_.sites) {
    if (site.kind != Site::tensor || site.row_stride < columns.size || site.column_stride > 2)
      continue;
    const int64_t size = size_of(site.dtype);
    const int64_t first = rows.start * site.row_stride + columns.start * site.column_stride;
    lookahead.add(static_cast<std::byte*>(arguments_[site.index]) + first * size,
                  columns.size * site.column_stride * size, rows.size, site.row_stride * size);
  }
}

template <class T>
void Cursor::run_block(const Block& block) {
  constexpr DType kOwnType = std::is_same_v<T, float> ? DType::float32 : DType::int64;
  const int64_t rows = block.rows, columns = block.columns, dense_stride = columns * sizeof(T);
  const Schedule& schedule = stage_.schedule_;

  Place places[Schedule::kMostPlaces];
  for (size_t i = 0; i < stage_.steps_.size(); ++i) {
    const Stage::Steps& steps = stage_.steps_[i];
    places[i] = {origins_[i] + block.row * steps.by_row + block.column * steps.by_column,
                 steps.is_home ? dense_stride : steps.row_stride, steps.ahead};
  }
  if (stage_.kernel_site_ >= 0) {
    const int64_t stride = block.stride * sizeof(float);
    places[stage_.kernel_site_] = {reinterpret_cast<std::byte*>(block.data), stride, 4 * stride};
  }

  // Whether a site's block needs neither converting nor gathering, and so can stand for a home.
  const auto is_dense = [&](int i) {
    const Site& site = schedule.sites[i];
    return site.dtype == kOwnType && site.column_stride == 1 &&
           (rows == 1 || places[i].row_stride == dense_stride);
  };
  const auto already_holds = [&](int home, int source) {
    const Site& site = schedule.sites[source];
    if (site.kind == Site::kernel || site.row_stride != 0) return false;
    Contents& held = contents_[home];
    const void* start = places[source].data;
    if (held.source == start && held.columns == columns && held.rows >= rows) return true;
    held = {start, rows, columns};
    return false;
  };
  const auto values = [&](int i) { return reinterpret_cast<T*>(places[i].data); };

  for (const Pass& pass : schedule.passes) {
    switch (pass.kind) {
      case Pass::chain:
        run_chain(&schedule.links[pass.a], places, rows, columns);
        break;
      case Pass::gather:
        if (is_dense(pass.a)) {
          places[pass.out] = places[pass.a];
        } else if (!already_holds(pass.out, pass.a)) {
          const Site& site = schedule.sites[pass.a];
          with_type(site.dtype, [&]<class From>(From) {
            copy_block<T, From>({values(pass.out), columns, 1},
                                strided<const From>(places[pass.a], site), rows, columns);
          });
        }
        break;
      case Pass::formula:
        if (pass.destination >= 0 && is_dense(pass.destination)) {
          places[pass.out] = places[pass.destination];
        }
        apply(pass.op, values(pass.out), values(pass.a), values(pass.b), values(pass.c),
              rows * columns);
        break;
      case Pass::scatter: {
        if (places[pass.a].data == places[pass.out].data && is_dense(pass.out)) break;
        const Site& site = schedule.sites[pass.out];
        with_type(site.dtype, [&]<class To>(To) {
          copy_block<To, T>(strided<To>(places[pass.out], site), {values(pass.a), columns, 1}, rows,
                            columns);
        });
      }
    }
  }
}

}  // namespace zoo::ZOO_ISA
