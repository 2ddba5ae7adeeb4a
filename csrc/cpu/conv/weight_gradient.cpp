#include "cpu/conv/weight_gradient.h"

#include <cstring>

#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {

void WeightGradient::block_channels(int64_t most_inputs, int64_t most_outputs) {
  inputs_ = Blocks(conv_.group_inputs(), most_inputs, kPanel);
  outputs_ = Blocks(conv_.group_outputs(), most_outputs, kLineFloats);
}

void WeightGradient::join_groups(int64_t most_channels) {
  if (inputs_.count * outputs_.count > 1) return;
  const int64_t widest = std::max(inputs_.total, outputs_.total);
  groups_ = Blocks(conv_.groups, most_channels / widest, divide_up(kLineFloats, widest));
}

void WeightGradient::share_out(const Bands& bands) {
  bands_ = bands;
  // Spare tasks even out the threads, but each share is another copy of the result to add up.
  constexpr int64_t kCellsPerShare = 512;
  const int64_t blocks = groups_.count * inputs_.count * outputs_.count;
  const int64_t fewest = divide_up(thread_count(), blocks);
  const int64_t worthwhile = bands.count() * bands.most_cells() / kCellsPerShare / fewest;
  const int64_t spare = std::min(worthwhile, divide_up(8 * thread_count(), blocks * fewest));
  shares_ = Blocks(bands.count(), divide_up(bands.count(), fewest * std::max<int64_t>(spare, 1)));

  pitch_ = round_up(conv_.group_inputs(), kLanes);
  rows_ = Blocks(output_.rows(), (8 << 10) / pitch_);
  sums_ = reserve(shares_.count * rows_.total * pitch_ * sizeof(float));
  divide(rows_.count, 1);
}

void WeightGradient::run(Arguments arguments, std::byte* workspace) const {
  float* sums = reinterpret_cast<float*>(workspace + sums_);
  const int64_t share_floats = rows_.total * pitch_;
  parallel_for(shares_.count * groups_.count * outputs_.count * inputs_.count, [&](int64_t task) {
    const Span inputs = inputs_[task % inputs_.count];
    const Span outputs = outputs_[(task /= inputs_.count) % outputs_.count];
    const Span groups = groups_[(task /= outputs_.count) % groups_.count];
    const int64_t share = task / groups_.count;
    const int64_t first_output = groups.start * outputs_.total + outputs.start;
    Cursor input(input_, arguments), gradient(gradient_, arguments);
    sum({shares_[share],
         {groups.start * inputs_.total + inputs.start, groups.size * inputs.size},
         {first_output, groups.size * outputs.size},
         sums + share * share_floats + first_output * conv_.taps() * pitch_ + inputs.start,
         pitch_},
        input, gradient);
  });
  run_divided(arguments, workspace, [&](int64_t slot, int64_t, Cursor& output) {
    const Span rows = rows_[slot];
    float* total = sums + rows.start * pitch_;
    for (int64_t share = 1; share < shares_.count; ++share) {
      const float* part = total + share * share_floats;
      ZOO_INDEPENDENT for (int64_t i = 0; i < rows.size * pitch_; ++i) total[i] += part[i];
    }
    for (int64_t row = 0; conv_.bundle > 1 && row < rows.size; ++row) {
      const Span own = conv_.own_inputs((rows.start + row) / conv_.taps());
      std::memmove(total + row * pitch_, total + row * pitch_ + own.start,
                   own.size * sizeof(float));
    }
    output.run(rows, {0, inputs_.total / conv_.bundle}, total, pitch_);
  });
}

}  // namespace zoo::ZOO_ISA
