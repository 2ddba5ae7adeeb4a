#include "cpu/conv/image_pass.h"

#include <cmath>
#include <numeric>

namespace zoo::ZOO_ISA {
namespace {

// The floats of each tap that are transformed at a time: enough for a vector's worth of rows.
constexpr int64_t kTapFloats = kLanes == 16 ? 1024 : 512;

}  // namespace

ImagePass::ImagePass(const KernelSpec& spec, bool is_gradient, const Split& split,
                     Transform transform)
    : StagedKernel(spec),
      conv_(spec),
      is_gradient_(is_gradient),
      source_(conv_.source(is_gradient)),
      target_(conv_.target(is_gradient)),
      split_(split),
      input_(spec.stages[0]),
      transform_(transform),
      gains_(reserve(split.factors == Factors::integers ? source_.channels * sizeof(float) : 0)) {
  divide(split.runs.count, split.parts.count());
  if (transform.apply) {
    piece_depth_ = 64;
    piece_outputs_ = std::min(kPanel, std::max(kLineFloats, 2 * kLanes));
  } else {
    // The gradient's outputs are neighbours in the weights, and memory is quickest in long runs.
    piece_depth_ = is_gradient || kPanel > 16 ? 128 : 256;
    piece_outputs_ = is_gradient ? 128 : kPanel;
  }
}

void ImagePass::add_phase(std::vector<int64_t> taps) {
  const Parts& parts = split_.parts;
  const int64_t depth = parts.inputs.total * (transform_.apply ? 1 : int64_t(taps.size()));
  const Panels panels(depth, parts.outputs.total, split_.factors);
  const int64_t stride = spread(conv_.groups * panels.floats());
  const size_t start = reserve(split_.shares_filters ? positions() * stride * sizeof(float) : 0);
  phases_.push_back({std::move(taps), panels, int64_t(start / sizeof(float)), stride});
}

void ImagePass::run(Arguments arguments, std::byte* workspace) const {
  const auto* weights = static_cast<const float*>(arguments[0]);
  auto* shared = reinterpret_cast<float*>(workspace);
  float* gains = split_.factors == Factors::integers ? shared + gains_ / sizeof(float) : nullptr;
  if (gains) find_gains(weights, gains);
  if (split_.shares_filters) {
    int64_t stretches = 0;
    for (const Phase& phase : phases_) {
      stretches = std::max(stretches, divide_up(phase.panels.depth, kLongestStretch / 2));
    }
    // Small filters are cut finer, or most threads would wait while one prepared them.
    const int64_t pieces = conv_.groups * phases_[0].panels.count * stretches;
    const int64_t slices = std::clamp(thread_count() / pieces, int64_t{1}, kPanel / kLanes);
    parallel_for(pieces * slices, [&](int64_t task) {
      for (const Phase& phase : phases_) share(phase, weights, task, slices, shared);
    });
  }
  run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
    Cursor input(input_, arguments);
    convolve({split_.runs[slot], split_.parts[part], input, output, weights, shared, gains});
  });
}

// The channels of a dot product share one integer scale, so a faint one with large weights would
// lose its bits. Each channel's gain, the size of its weights, moves from them to its pixels.
void ImagePass::find_gains(const float* weights, float* gains) const {
  const int64_t inputs = conv_.group_inputs(), filter = conv_.taps() * inputs;
  const int64_t depth = split_.parts.inputs.total, rows = conv_.group_outputs() * conv_.taps();
  const Shares blocks(depth, task_count(8. * double(rows * inputs), 1), kLineFloats);
  parallel_for(conv_.groups * blocks.count, [&](int64_t task) {
    const Span some = blocks[task % blocks.count];
    const float* own = weights + task / blocks.count * rows * inputs;
    const auto [sums] = scratch(std::max(inputs, some.size));
    const auto add_rows = [sums = sums, inputs](const float* from, int64_t count, int64_t size) {
      std::fill_n(sums, size, 0.f);
      for (; count > 0; --count, from += inputs) {
        ZOO_INDEPENDENT for (int64_t i = 0; i < size; ++i) sums[i] += std::abs(from[i]);
      }
    };
    if (!is_gradient_) add_rows(own + some.start, rows, some.size);
    for (int64_t i = 0; i < some.size; ++i) {
      if (is_gradient_) add_rows(own + (some.start + i) * filter, conv_.taps(), inputs);
      const float sum = is_gradient_ ? std::reduce(sums, sums + inputs) : sums[i];
      gains[task / blocks.count * depth + some.start + i] = sum < 1e30f ? std::max(sum, 1e-30f) : 1;
    }
  });
}

void ImagePass::read(const Task& task, const Slab& slab) const {
  slab.read(task.input, source_);
  if (!task.gains) return;
  const float* gains = task.gains + slab.channels.start;
  const float* end = slab.pixel(slab.images.size, 0, 0);
  for (float* pixel = slab.data; pixel < end; pixel += slab.pitch) {
    ZOO_INDEPENDENT for (int64_t i = 0; i < slab.channels.size; ++i) pixel[i] *= gains[i];
  }
}

int64_t ImagePass::taps_floats() const {
  return transform_.apply ? transform_.taps * transform_.taps * spread(kTapFloats) : 0;
}

int64_t ImagePass::spare_floats() const {
  if (split_.shares_filters) return 0;
  return taps_floats() + positions() * spread(piece_depth_ * piece_outputs_);
}

// A task makes a slice of one stretch of one panel, if the phase has that many.
void ImagePass::share(const Phase& phase, const float* weights, int64_t task, int64_t slices,
                      float* shared) const {
  const Panels& panels = phase.panels;
  if (panels.depth == 0) return;
  const int64_t slice = task % slices, panel = (task /= slices) % panels.count;
  const int64_t group = (task /= panels.count) % conv_.groups;
  const Blocks stretches = stretches_of(panels.depth, panels.factors);
  if ((task /= conv_.groups) >= stretches.count) return;
  Piece piece{group, stretches[task], panels.span(panel)};
  // Floats are made by whole rows, and pairs by whole columns.
  const bool is_paired = panels.factors != Factors::floats;
  Span& cut = is_paired ? piece.outputs : piece.depth;
  const Shares parts(cut.size, slices, kLanes);
  if (slice >= parts.count) return;
  cut = {cut.start + parts[slice].start, parts[slice].size};

  float* to = shared + phase.start + group * panels.floats() + panels.offset(panel) +
              piece.depth.start * panels.width + piece.outputs.start % kPanel;
  const int64_t width = round_up(piece.outputs.size, kLanes);
  const int64_t stride = is_paired ? spread(piece.depth.size * width) : 0;
  const auto [spare, floats] = scratch(taps_floats(), positions() * stride);
  if (!is_paired)
    return prepare(phase, weights, nullptr, piece, {to, panels.width, phase.stride}, spare);
  const float* gains =
      panels.factors == Factors::integers ? shared + gains_ / sizeof(float) : nullptr;
  prepare(phase, weights, gains, piece, {floats, width, stride}, spare);
  for (int64_t position = 0; position < positions(); ++position) {
    panels.pair(to + position * phase.stride, floats + position * stride, piece.depth.size, width);
  }
}

// Fills a piece of one panel with floats.
void ImagePass::prepare(const Phase& phase, const float* weights, const float* gains, Piece piece,
                        const Matrices& to, float* spare) const {
  const Span depth = piece.depth;
  const int64_t inputs = split_.parts.inputs.total, tap_stride = spread(kTapFloats);
  const auto fetch = [&](int64_t tap, float* rows) {
    pack_tap(weights, tap, piece, rows, to.pitch);
    for (int64_t k = piece.depth.start; gains && k < piece.depth.end(); ++k, rows += to.pitch) {
      const float loss = 1 / gains[piece.group * inputs + k];
      for (int64_t i = 0; i < to.pitch; i += kLanes) store(rows + i, load(rows + i) * loss);
    }
  };
  for (int64_t k = depth.start; k < depth.end(); k += piece.depth.size) {
    float* row = to.data + (k - depth.start) * to.pitch;
    if (!transform_.apply) {
      piece.depth = {k % inputs, std::min(inputs - k % inputs, depth.end() - k)};
      fetch(phase.taps[k / inputs], row);
      continue;
    }
    piece.depth = {k, std::min(kTapFloats / to.pitch, depth.end() - k)};
    for (size_t i = 0; i < phase.taps.size(); ++i) {
      fetch(phase.taps[i], spare + i * tap_stride);
    }
    transform_.apply({spare, transform_.taps * tap_stride, tap_stride},
                     {row, transform_.side * to.stride, to.stride}, piece.depth.size * to.pitch, 1);
  }
}

// Here the piece's depth counts channels.
void ImagePass::pack_tap(const float* weights, int64_t tap, Piece piece, float* to,
                         int64_t width) const {
  const Span rows = is_gradient_ ? piece.depth : piece.outputs;
  const Span columns = is_gradient_ ? piece.outputs : piece.depth;
  const int64_t inputs = conv_.group_inputs() / conv_.bundle, filter = conv_.taps() * inputs;
  weights += (piece.group * conv_.group_outputs() + rows.start) * filter + tap * inputs;
  if (conv_.bundle == 1) {
    return pack(to, width, weights + columns.start, piece.depth.size, is_gradient_ ? filter : 1,
                piece.outputs.size, is_gradient_ ? 1 : filter);
  }
  std::fill_n(to, piece.depth.size * width, 0.f);
  for (int64_t row = 0; row < rows.size; ++row, weights += filter) {
    const Span own = conv_.own_inputs(rows.start + row);
    for (int64_t i = std::max(own.start, columns.start); i < std::min(own.end(), columns.end());
         ++i) {
      const int64_t column = i - columns.start;
      to[is_gradient_ ? row * width + column : column * width + row] = weights[i - own.start];
    }
  }
}

void ImagePass::announce(const Phase& phase, const float* weights, Piece piece,
                         Lookahead& lookahead) const {
  if (conv_.bundle > 1) return;
  const int64_t inputs = conv_.group_inputs(), filter = conv_.taps() * inputs;
  const auto add = [&](int64_t first, int64_t size, int64_t rows, int64_t stride) {
    lookahead.add(weights + piece.group * conv_.group_outputs() * filter + first,
                  size * sizeof(float), rows, stride * sizeof(float));
  };
  const Span rows = is_gradient_ ? piece.depth : piece.outputs;
  const Span columns = is_gradient_ ? piece.outputs : piece.depth;
  if (transform_.apply) {
    add(rows.start * filter + columns.start, columns.size, rows.size * conv_.taps(), inputs);
  } else if (!is_gradient_) {
    add(rows.start * filter + columns.start, columns.size, rows.size, filter);
  } else {
    const int64_t depth = conv_.group_outputs();
    for (int64_t k = rows.start, size; k < rows.end(); k += size) {
      size = std::min(depth - k % depth, rows.end() - k);
      add(k % depth * filter + phase.taps[k / depth] * inputs + columns.start, columns.size, size,
          filter);
    }
  }
}

void ImagePass::multiply_filters(const Task& task, int64_t number, Span outputs, int64_t rows,
                                 Left left, const Matrices& images, const Matrices& results,
                                 float* spare, Lookahead& lookahead, int64_t turns) const {
  const Phase& phase = phases_[number];
  const Span groups = task.part.groups;
  const Blocks depths(phase.panels.depth, piece_depth_, transform_.apply ? piece_depth_ : 1);
  const Blocks columns(outputs.size, piece_outputs_,
                       piece_outputs_ > kPanel ? kPanel : piece_outputs_);
  const int64_t pieces = depths.count * columns.count;
  for (int64_t group = groups.start; group < groups.end(); ++group) {
    float* out = results.data + (group - groups.start) * outputs.size;
    const int64_t turns_left = (turns - 1) * groups.size + groups.end() - group;
    const auto piece_at = [&](int64_t i) {
      const Span part = columns[i % columns.count];
      return Piece{group, depths[i / columns.count], {outputs.start + part.start, part.size}};
    };
    if (split_.shares_filters) {
      const float* filters = task.shared + phase.start + group * phase.panels.floats();
      multiply({rows,
                outputs.size,
                phase.panels.depth,
                split_.factors,
                &lookahead,
                turns_left,
                {positions(), images.stride, phase.stride, results.stride}},
               left, phase.panels.from_column(filters, outputs.start), out, results.pitch, false);
    }
    for (int64_t i = 0; !split_.shares_filters && i < pieces; ++i) {
      const Piece piece = piece_at(i);
      const Panels panels(piece.depth.size, piece.outputs.size, Factors::floats);
      const int64_t stride = spread(panels.floats());
      float* filters = spare + taps_floats();
      for (int64_t panel = 0; panel < panels.count; ++panel) {
        const Span part = panels.span(panel);
        prepare(phase, task.weights, nullptr,
                {group, piece.depth, {piece.outputs.start + part.start, part.size}},
                {filters + panels.offset(panel), panels.width, stride}, spare);
      }
      Lookahead weights;
      if (i + 1 < pieces) announce(phase, task.weights, piece_at(i + 1), weights);
      weights.continue_with(lookahead, turns_left * pieces - i);
      multiply({rows,
                piece.outputs.size,
                piece.depth.size,
                Factors::floats,
                &weights,
                1,
                {positions(), images.stride, stride, results.stride}},
               left.from(0, piece.depth.start * images.block_step), panels.from_column(filters, 0),
               out + (piece.outputs.start - outputs.start) * results.block_step, results.pitch,
               piece.depth.start > 0);
    }
    left.data += task.part.inputs.size;
  }
}

}  // namespace zoo::ZOO_ISA
