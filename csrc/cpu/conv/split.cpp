#include "cpu/conv/split.h"

#include <cmath>

#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {
namespace {

// Costs, from profiles on Zen 3 and Zen 5. Wider vectors multiply faster, but wait as long.
constexpr double kWait = kLanes == 16 ? 2 : 1;
// To start a task or a band, and to wait for all threads:
constexpr double kStart = 8e3 * kWait, kBarrier = 40e3 * kWait;
// For each value of the filters: to prepare it in cache, to prepare it in memory, and to read it
// from there.
constexpr double kOwnFilter = 7 * kWait, kSharedFilter = 26 * kWait, kFetchFilter = 1.5 * kWait;
// For each value of a factor, to pair it; and what is left of a product's cost after that.
constexpr double kPairing = 5, kPairedProduct = 0.6;

// A task takes narrow groups side by side, up to this many channels.
constexpr int64_t kJoinedChannels = 128;

// Winograd's transformed values need more bits than bfloat16 has: in it, errors reach 7e-3 of the
// largest result with tiles of 2, and more with 4, where the limit is 6e-3.
Factors rounded_factors(const Convolution& conv, const Work& work) {
  // Narrower products do not repay the pairing.
  const int64_t width = std::min(conv.group_inputs(), conv.group_outputs());
  if (!conv.may_round || width < 32) return Factors::floats;
  if (kHasBfloat16 && !work.is_transformed) return Factors::bfloat16;
  // On Zen 3, integers break even at 64 channels.
  return kHasQuickIntegers && (kLanes == 16 || width >= 64) ? Factors::integers : Factors::floats;
}

// The cost of a product whose factors are ready.
double product_cost(int64_t rows, int64_t columns, int64_t depth, Factors factors) {
  // A tile of few rows or one vector waits for its sums, and a shallow one for its stores.
  const double steps = double(depth) * (factors == Factors::floats ? 1 : kPairedProduct) + 3;
  const double width = double(round_up(columns, kLanes)) * (columns < kPanel ? 1.15 : 1);
  return double(std::max<int64_t>(rows, 4)) * width * steps;
}

Parts largest_parts(const Convolution& conv, Blocks inputs, Blocks outputs) {
  const int64_t widest = std::max(inputs.total, outputs.total);
  const bool is_whole = inputs.count * outputs.count == 1;
  const Blocks groups(conv.groups, is_whole ? (widest == 1 ? 8 : 1) * kJoinedChannels / widest : 1,
                      is_whole ? divide_up(kLineFloats, widest) : 1);
  return {groups, inputs, outputs};
}

// Cuts blocks of channels smaller, if they can be. They line up with a right-hand factor's panels.
bool shrink_channels(Blocks& blocks) {
  if (blocks.size <= kLineFloats) return false;
  const int64_t unit = blocks.size > kPanel ? kPanel : blocks.size > 32 ? 32 : kLineFloats;
  blocks = Blocks(blocks.total, std::max(blocks.size * 3 / 4 / unit, int64_t{1}) * unit, unit);
  return true;
}

bool shrink(Parts& parts, bool splits_inputs) {
  const int64_t fewest = divide_up(kLineFloats, std::max(parts.inputs.total, parts.outputs.total));
  if (parts.groups.size > fewest) {
    parts.groups = Blocks(parts.groups.total, parts.groups.size / 2, fewest);
    return true;
  }
  if (parts.groups.size > 1) return false;
  const bool is_inputs_turn = splits_inputs && parts.inputs.size > parts.outputs.size;
  return shrink_channels(is_inputs_turn ? parts.inputs : parts.outputs);
}

double time_of(const Work& work, const Split& split, double cost) {
  double fill = double(work.images * work.rows * work.columns) /
                double(split.bands.count() * split.bands.most_cells());
  const Parts& parts = split.parts;
  for (const Blocks& blocks : {split.runs, parts.groups}) {
    fill *= double(blocks.total) / double(blocks.count * blocks.size);
  }
  // A last block of channels costs as much as its whole vectors.
  for (const Blocks& blocks : {parts.inputs, parts.outputs}) {
    fill *= double(divide_up(blocks.total, kLanes)) /
            double(blocks.count * divide_up(blocks.size, kLanes));
  }
  // Part of a task's cost does not shrink with it.
  return time_for(split.runs.count * parts.count(), cost, 0.2 + 0.8 * fill);
}

double image_cost(const Work& work, const Split& split) {
  const Parts& parts = split.parts;
  const int64_t cells = split.bands.most_cells();
  const int64_t inputs = parts.inputs.size, outputs = parts.outputs.size;
  const int64_t matrices = work.is_transformed ? work.positions : 1;
  const int64_t depth = inputs * work.positions / matrices;
  const auto filters = double(work.positions * inputs * outputs);
  double band = double(matrices) * product_cost(cells, outputs, depth, split.factors);
  // Pieces of transformed filters are shallow.
  if (!split.shares_filters && work.is_transformed) band *= 1.04;
  band += filters * (split.shares_filters ? kFetchFilter : kOwnFilter);
  band += double(cells) * (double(inputs) * work.input + double(outputs) * work.output);
  if (split.factors != Factors::floats) band += double(cells * inputs * work.positions) * kPairing;
  band = band * double(parts.groups.size) + kStart;
  const double sharing = kSharedFilter * filters * double(parts.groups.total * parts.outputs.count);
  return time_of(work, split, band * double(split.runs.size)) +
         (split.shares_filters ? sharing / thread_count() + kBarrier : 0);
}

double weight_gradient_cost(const Convolution& conv, const Work& work, const Split& split) {
  const Parts& parts = split.parts;
  const int64_t cells = split.bands.most_cells();
  const int64_t inputs = parts.inputs.size, outputs = parts.outputs.size;
  const auto sums = double(work.positions * inputs * outputs);
  double band = product_cost(work.positions * inputs, outputs, cells, split.factors);
  if (conv.is_depthwise()) band = double(cells * work.positions);
  // The sums of several bands must be kept, and transformed images are read many times.
  if (split.runs.size > 1 && sums > kCacheFloats / 2)
    band += sums * (sums > 2 * kCacheFloats ? 3 : 1.5);
  if (work.is_transformed && work.positions * cells * inputs > kCacheFloats) band *= 1.08;
  band += double(cells) * (double(inputs) * work.input + double(outputs) * work.output);
  if (split.factors != Factors::floats) {
    const int64_t lines =
        work.positions * inputs + (work.is_transformed ? work.positions : 1) * outputs;
    band += double(cells * lines) * kPairing;
  }
  const bool has_shares = split.runs.count > 1;
  const double ending = sums * 6 + double(conv.taps() * inputs * outputs) * (has_shares ? 24 : 8);
  const auto groups = double(parts.groups.size);
  const double task = (band * groups + kStart) * double(split.runs.size) + ending * groups;
  return time_of(work, split, task) + (has_shares ? kBarrier : 0);
}

Bands bands_of(const Work& work, int64_t cells) {
  return Bands(work.images, work.rows, work.columns, cells);
}

}  // namespace

Part Parts::operator[](int64_t i) const {
  const Span group = groups[i / (inputs.count * outputs.count)];
  const Span input = inputs[i % inputs.count], output = outputs[i / inputs.count % outputs.count];
  return {group,
          input,
          output,
          {group.start * inputs.total + input.start, group.size * input.size},
          {group.start * outputs.total + output.start, group.size * output.size}};
}

double time_for(int64_t tasks, double cost, double fill) {
  // Threads do not keep pace with each other, so some of the last task is spent waiting.
  const double last = thread_count() > 1 ? 1.15 : fill;
  return (double(divide_up(tasks, thread_count()) - 1) * fill + last) * (cost + kStart);
}

Split split_images(const Convolution& conv, bool is_gradient, const Work& work) {
  const int64_t inputs = conv.source(is_gradient).channels / conv.groups;
  const int64_t outputs = conv.target(is_gradient).channels / conv.groups;
  Split best{};
  best.cost = INFINITY;
  const auto consider = [&](Split split) {
    // Long runs fetch more of their bands ahead of time.
    const int64_t bands = split.bands.count();
    split.runs = Blocks(bands, bands * split.parts.count() / (16 * thread_count()));
    split.cost = image_cost(work, split);
    if (split.cost < best.cost) best = split;
  };
  const int64_t plenty = 8 * thread_count();
  Parts parts = largest_parts(conv, Blocks(inputs, inputs), Blocks(outputs, outputs));
  do {
    // A single band may be larger than others, since it then prepares each filter only once.
    const Bands large = bands_of(work, 2 * work.most_cells);
    if (large.count() == 1) consider({large, {}, parts, Factors::floats, false, 0});
    for (Bands bands = bands_of(work, work.most_cells);;) {
      consider({bands, {}, parts, Factors::floats, false, 0});
      consider({bands, {}, parts, Factors::floats, true, 0});
      consider({bands, {}, parts, rounded_factors(conv, work), true, 0});
      const int64_t cells = bands.most_cells();
      if (cells == work.columns || bands.count() * parts.count() > plenty) break;
      bands = bands_of(work, cells - 1 - cells / 8);
    }
  } while (parts.count() < plenty && shrink(parts, false));
  return best;
}

Split split_weight_gradient(const Convolution& conv, const Work& work) {
  // Each share is a copy of the gradient, so only small gradients may have many.
  const int64_t floats = conv.output.channels * conv.taps() * conv.group_inputs();
  const int64_t most_shares = divide_up(std::max(1 << 20, thread_count() << 16), floats);
  const int64_t all_cells = work.images * work.rows * work.columns;
  const int64_t most_inputs =
      work.is_transformed ? 128 : std::min<int64_t>(1152 / conv.taps(), 256);
  Split best{};
  best.cost = INFINITY;
  const auto consider = [&](const Parts& parts) {
    for (int64_t turns = 0; turns <= 8; turns += std::max<int64_t>(turns, 1)) {
      const int64_t shares =
          std::clamp(turns * thread_count() / parts.count(), int64_t{1}, most_shares);
      const Bands bands = bands_of(work, std::min(work.most_cells, divide_up(all_cells, shares)));
      const Blocks runs(bands.count(), divide_up(bands.count(), shares));
      for (const Factors factors : {Factors::floats, rounded_factors(conv, work)}) {
        Split split{bands, runs, parts, factors, false, 0};
        split.cost = weight_gradient_cost(conv, work, split);
        if (split.cost < best.cost) best = split;
      }
    }
  };
  for (const int64_t inputs : {most_inputs, most_inputs / 2}) {
    Parts parts = largest_parts(conv, Blocks(conv.group_inputs(), inputs, kLineFloats),
                                Blocks(conv.group_outputs(), 256, kLineFloats));
    do consider(parts);
    while (shrink(parts, true));
  }
  return best;
}

}  // namespace zoo::ZOO_ISA
