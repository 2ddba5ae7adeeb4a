// Preparing a stage, and completing its reductions.
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {

using Site = Schedule::Site;

Stage::Stage(const Program& program)
    : shape_(program.shape), schedule_(program), is_integer_(program.is_integer) {
  for (size_t d = 0; d + 1 < shape_.size(); ++d) rows_ *= shape_[d];
  // Together the homes take half of L1; the larger each is, the better it hides the dispatch.
  const int64_t smallest = Schedule::kSmallestHome;
  home_bytes_ = std::clamp(8 / std::max(schedule_.homes, 1), 1, 4) * smallest;

  // Far enough ahead to outlast the memory's latency.
  constexpr int64_t kElementsAhead = 512;
  const int64_t rows_ahead = std::max<int64_t>(columns() > 256 ? 4 : 8, kElementsAhead / columns());
  for (const Site& site : schedule_.sites) {
    const int64_t size = size_of(site.dtype), row = site.row_stride * size;
    if (site.kind == Site::kernel) kernel_site_ = int(steps_.size());
    if (site.kind == Site::partials) {
      steps_.push_back({0, size, partial_pitch() * size, 0, false});
    } else if (site.kind == Site::tensor) {
      const int64_t ahead = row ? rows_ahead * row : kElementsAhead * size;
      steps_.push_back({row, site.column_stride * size, row, ahead, false});
    } else {
      steps_.push_back({0, 0, 0, 0, site.kind == Site::home});
    }
  }
  const Site& first = schedule_.sites[0];
  is_plain_ = program.code.size() == 2 && program.code[1].op == Op::emit &&
              first.kind == Site::tensor && first.dtype == DType::float32 &&
              first.column_stride == 1;
}

double Stage::work() const {
  // A link takes about as long as one multiply-add, and a pass anything from 2 to 40 times that.
  const size_t each = schedule_.links.size() + 8 * schedule_.passes.size();
  return double(rows_) * double(columns()) * double(each);
}

void Stage::clear_partials(std::byte* partials, Span slots) const {
  if (schedule_.reductions.empty()) return;
  const auto clear = [&](Span own) {
    std::fill_n(partials + partial_bytes(slots.start + own.start), partial_bytes(own.size),
                std::byte{});
  };
  if (slots.size == 1) return clear({0, 1});
  const Shares shares(slots.size, task_count(8. * double(slots.size * slot_floats()), 1));
  parallel_for(shares.count, [&](int64_t task) { clear(shares[task]); });
}

void Stage::store_reductions(Arguments arguments, const std::byte* partials, int64_t slots) const {
  if (schedule_.reductions.empty()) return;
  const Shares shares(columns(), task_count(32. * double(slots * slot_floats()), 1), kLineFloats);
  parallel_for(shares.count, [&](int64_t task) {
    const Span share = shares[task];
    for (const auto& reduction : schedule_.reductions) {
      const float* first =
          reinterpret_cast<const float*>(partials) + reduction.first_row * partial_pitch();
      store_reduction(reduction, static_cast<float*>(arguments[reduction.argument]), first, slots,
                      share);
    }
  });
}

void Stage::store_reduction(const Schedule::Reduction& reduction, float* out, const float* partials,
                            int64_t slots, Span own) const {
  constexpr int64_t kWidth = 256;
  const int64_t pitch = partial_pitch();
  for (int64_t start = own.start; start < own.end(); start += kWidth) {
    const int64_t width = std::min(kWidth, own.end() - start);
    double sums[kWidth], squares[kWidth];
    std::fill_n(sums, width, 0.);
    std::fill_n(squares, width, 0.);
    const float* pivots = partials + pitch + start;
    for (int64_t slot = 0; slot < slots; ++slot) {
      const float* partial = partials + slot * slot_floats() + start;
      if (reduction.op == Op::sum) {
        for (int64_t i = 0; i < width; ++i) sums[i] += partial[i];
        continue;
      }
      for (int64_t i = 0; i < width; ++i) {
        // Each slot's sums move from its own pivot to the first slot's.
        const double count = partial[i], shift = double(partial[pitch + i]) - pivots[i];
        const double sum = partial[2 * pitch + i];
        sums[i] += sum + count * shift;
        squares[i] += partial[3 * pitch + i] + shift * (2 * sum + count * shift);
      }
    }
    for (int64_t i = 0; i < width; ++i) {
      float* result = out + (start + i) * reduction.column_stride;
      if (reduction.op == Op::sum) {
        *result = float(sums[i]);
        continue;
      }
      const double mean = sums[i] / double(rows_);
      const double variance = squares[i] / double(rows_) - mean * mean;
      result[0] = float(pivots[i] + mean);
      result[columns()] = variance < 0 ? 0.f : float(variance);
    }
  }
}

}  // namespace zoo::ZOO_ISA
