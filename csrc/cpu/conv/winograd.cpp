// Winograd convolution. A task transforms one band's tiles, does one matrix product for each
// position in a tile, and transforms back, all while the band is in cache.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/transforms.h"
#include "cpu/conv/weight_gradient.h"
#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {
namespace {

// The tiles in a band. Narrow layers keep a band in L2. Wide ones cannot, and instead use each
// transformed filter on more tiles. On Zen 3, half or twice these figures costs a few per cent.
int64_t band_tiles(const Convolution& conv) {
  return std::max(conv.group_inputs(), conv.group_outputs()) <= 64 ? 32 : 64;
}

// A task takes narrow groups side by side, up to this many channels.
constexpr int64_t kJoinedChannels = 64;

// One matrix for each position in a tile.
struct Matrices {
  Matrices(int64_t rows, int64_t columns)
      : pitch(columns > 64 ? spread(columns) : round_up(columns, kLanes)),
        stride(spread(rows * pitch)) {}

  float* at(int64_t position) const { return data + position * stride; }

  float* data = nullptr;
  int64_t pitch, stride;
};

// The tiles that cover a batch of images.
template <int kTile, int kTaps>
struct Tiling {
  static constexpr int kOverlap = kTaps - 1, kSide = kTile + kOverlap, kPositions = kSide * kSide;
  using Math = Transforms<kTile, kTaps>;

  explicit Tiling(const Images& images)
      : images(images.count),
        rows(divide_up(images.height, kTile)),
        columns(divide_up(images.width, kTile)) {}

  static std::string name() {
    return "winograd F(" + std::to_string(kTile) + "," + std::to_string(kTaps) + ")";
  }
  double flops(const Convolution& conv) const {
    return 2. * kPositions * double(images * rows * columns) *
           double(conv.group_inputs() * conv.output.channels);
  }
  int64_t count(Band band) const { return band.images.size * band.rows.size * columns; }
  int64_t slab_floats(const Bands& bands, int64_t pitch) const {
    return bands.most_images() * (bands.most_rows() * kTile + kOverlap) *
           (columns * kTile + kOverlap) * pitch;
  }

  // The pixels that a band's tiles cover.
  Slab covered(float* data, Band band, Span channels, int64_t pitch) const {
    return {data,
            band.images,
            {band.rows.start * kTile, band.rows.size * kTile},
            {0, columns * kTile},
            channels,
            pitch};
  }

  // Calls visit(the tile's pixels, its transformed values) for each of a band's tiles.
  template <class Visit>
  void each(Band band, const Slab& slab, const Matrices& matrices, const Visit& visit) const {
    float* row = matrices.data;
    for (int64_t image = 0; image < band.images.size; ++image) {
      for (int64_t y = 0; y < band.rows.size; ++y) {
        for (int64_t x = 0; x < columns; ++x, row += matrices.pitch) {
          visit(Square{slab.pixel(image, y * kTile, x * kTile), slab.columns.size * slab.pitch,
                       slab.pitch},
                Square{row, kSide * matrices.stride, matrices.stride});
        }
      }
    }
  }

  // The pixels that a band's tiles draw on.
  Slab drawn_on(float* data, Band band, Span channels, int64_t padding_y, int64_t padding_x) const {
    Slab slab = covered(data, band, channels, channels.size);
    slab.rows = {slab.rows.start - padding_y, slab.rows.size + kOverlap};
    slab.columns = {-padding_x, slab.columns.size + kOverlap};
    return slab;
  }

  // Reads the slab's pixels, and transforms each of its tiles.
  template <size_t kIn, Line<kSide> (*kTransform)(const Line<kIn>&)>
  void transform(Cursor& input, const Images& source, Band band, const Slab& slab,
                 const Matrices& to) const {
    slab.read(input, source);
    each(band, slab, to, [&](Square tile, Square values) {
      transform_squares<kIn, kSide, kTransform>(tile, values, slab.channels.size);
    });
  }

  int64_t images, rows, columns;
};

// The output, or the input gradient, which is the same with the filters turned round.
template <int kTile, int kTaps>
class Winograd : public ImagePass {
  using Tiles = Tiling<kTile, kTaps>;
  static constexpr int kSide = Tiles::kSide, kPositions = Tiles::kPositions, kArea = kTaps * kTaps;

 public:
  Winograd(const KernelSpec& spec, bool is_gradient)
      : ImagePass(spec, is_gradient),
        tiles_(target_),
        panels_(source_.channels / conv_.groups, target_.channels / conv_.groups, false),
        filter_stride_(spread(conv_.groups * panels_.floats())),
        filters_(reserve(kPositions * filter_stride_ * sizeof(float))) {
    algorithm = Tiles::name();
    executed_flops = tiles_.flops(conv_);
    bands_ = Bands(tiles_.images, tiles_.rows, tiles_.columns, band_tiles(conv_));
    channels_ = conv_.groups == 1 ? split_channels(target_.channels, bands_.count())
                                  : Blocks(target_.channels, kJoinedChannels, panels_.columns);
    runs_ = runs_of(bands_);
    divide(runs_.count, channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    float* filters = reinterpret_cast<float*>(workspace + filters_);
    const float* weights = bundled_weights(arguments, workspace);
    parallel_for(conv_.groups * panels_.count, [&](int64_t task) {
      const int64_t group = task / panels_.count;
      transform_filters(weights + group * kArea * panels_.depth * panels_.columns,
                        task % panels_.count, filters + group * panels_.floats());
    });
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      Cursor input(input_, arguments);
      convolve(runs_[slot], channels_[part], filters, input, output);
    });
  }

 private:
  void transform_filters(const float* weights, int64_t panel, float* filters) const {
    constexpr int64_t kStep = 2048 / kPanel;
    const int64_t inputs = conv_.group_inputs(), width = panels_.width;
    const int64_t depth_stride = is_gradient_ ? kArea * inputs : 1;
    const int64_t column_stride = is_gradient_ ? 1 : kArea * inputs;
    const int64_t tap_stride = spread(kStep * width);
    const Span columns = panels_.span(panel);
    const auto [taps] = scratch(kArea * tap_stride);
    filters += panels_.offset(panel);
    for (int64_t k = 0; k < panels_.depth; k += kStep) {
      const int64_t depth = std::min(kStep, panels_.depth - k);
      for (int64_t tap = 0; tap < kArea; ++tap) {
        pack(taps + (is_gradient_ ? kArea - 1 - tap : tap) * tap_stride, width,
             weights + tap * inputs + k * depth_stride + columns.start * column_stride, depth,
             depth_stride, columns.size, column_stride);
      }
      transform_squares<kTaps, kSide, Tiles::Math::filter>(
          {taps, kTaps * tap_stride, tap_stride},
          {filters + k * width, kSide * filter_stride_, filter_stride_}, depth * width);
    }
  }

  void convolve(Span run, Span channels, const float* filters, Cursor& input,
                Cursor& output) const {
    const int64_t depth = panels_.depth, width = std::min(panels_.columns, channels.size);
    const Span groups{channels.start / panels_.columns, channels.size / width};
    const Span inputs{groups.start * depth, groups.size * depth};
    filters += groups.start * panels_.floats();
    // Each product overwrites the matrix that the one before it read, which halves the footprint.
    Matrices images(bands_.most_cells(), inputs.size);
    Matrices products(bands_.most_cells(), channels.size);
    images.stride = products.stride = std::max(images.stride, products.stride);
    const int64_t pitch = round_up(channels.size, kLanes);
    const auto memory = scratch(tiles_.slab_floats(bands_, std::max(inputs.size, pitch)),
                                (kPositions + 1) * images.stride);
    float* pixels = memory[0];
    products.data = memory[1];
    images.data = products.at(1);

    const auto padding = [&](Convolution::Axis axis) {
      return is_gradient_ ? kTaps - 1 - axis.padding : axis.padding;
    };
    const auto source = [&](int64_t i) {
      return tiles_.drawn_on(pixels, bands_[i], inputs, padding(conv_.y), padding(conv_.x));
    };
    for (int64_t i = run.start; i < run.end(); ++i) {
      const Band band = bands_[i];
      const Slab target = tiles_.covered(pixels, band, channels, pitch);
      Lookahead lookahead;
      target.announce(output, target_, lookahead);
      if (i + 1 < run.end()) source(i + 1).announce(input, source_, lookahead);

      tiles_.template transform<kSide, Tiles::Math::image>(input, source_, band, source(i), images);
      for (int position = 0; position < kPositions; ++position) {
        for (int64_t group = 0; group < groups.size; ++group) {
          const float* own = filters + position * filter_stride_ + group * panels_.floats();
          multiply({tiles_.count(band), width, depth, false, &lookahead,
                    (kPositions - position) * groups.size - group},
                   {images.at(position) + group * depth, images.pitch, 1},
                   panels_.from_column(own, channels.start % panels_.columns),
                   products.at(position) + group * width, products.pitch, false);
        }
      }
      tiles_.each(band, target, products, [&](Square tile, Square values) {
        transform_squares<kSide, kTile, Tiles::Math::output>(values, tile, channels.size);
      });
      target.write(output, target_);
    }
  }

  Tiles tiles_;
  Panels panels_;
  int64_t filter_stride_;
  size_t filters_;
  Bands bands_;
  Blocks runs_, channels_;
};

// The input's transforms are computed again here, which is cheaper than keeping them.
template <int kTile, int kTaps>
class WinogradWeightGradient : public WeightGradient {
  using Tiles = Tiling<kTile, kTaps>;
  static constexpr int kSide = Tiles::kSide, kPositions = Tiles::kPositions, kArea = kTaps * kTaps;

 public:
  explicit WinogradWeightGradient(const KernelSpec& spec)
      : WeightGradient(spec), tiles_(conv_.output) {
    algorithm = Tiles::name();
    executed_flops = tiles_.flops(conv_);
    block_channels(128, 256);
    join_groups(kJoinedChannels);
    share_out(Bands(tiles_.images, tiles_.rows, tiles_.columns, band_tiles(conv_)));
  }

 private:
  void sum(const Task& task, Cursor& input, Cursor& gradient) const override {
    const int64_t inputs = task.inputs.size, outputs = task.outputs.size;
    Matrices images(bands_.most_cells(), inputs), gradients(bands_.most_cells(), outputs);
    const int64_t width = std::min(inputs, inputs_.total), groups = inputs / width;
    const int64_t height = outputs / groups;
    Matrices sums(outputs, width);
    const auto memory =
        scratch(tiles_.slab_floats(bands_, std::max(inputs, outputs)), kPositions * images.stride,
                kPositions * gradients.stride, kPositions * sums.stride);
    float* pixels = memory[0];
    images.data = memory[1];
    gradients.data = memory[2];
    sums.data = memory[3];

    const auto source = [&](int64_t i) {
      return tiles_.drawn_on(pixels, bands_[i], task.inputs, conv_.y.padding, conv_.x.padding);
    };
    const auto target = [&](int64_t i) {
      return tiles_.covered(pixels, bands_[i], task.outputs, outputs);
    };
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Band band = bands_[i];
      Lookahead lookahead;
      if (i + 1 < task.bands.end()) {
        source(i + 1).announce(input, conv_.input, lookahead);
        target(i + 1).announce(gradient, conv_.output, lookahead);
      }
      tiles_.template transform<kSide, Tiles::Math::image>(input, conv_.input, band, source(i),
                                                           images);
      tiles_.template transform<kTile, Tiles::Math::output_gradient>(gradient, conv_.output, band,
                                                                     target(i), gradients);
      for (int position = 0; position < kPositions; ++position) {
        for (int64_t group = 0; group < groups; ++group) {
          multiply({height, width, tiles_.count(band), false, &lookahead,
                    (kPositions - position) * groups - group},
                   {gradients.at(position) + group * height, 1, gradients.pitch},
                   {images.at(position) + group * width, images.pitch},
                   sums.at(position) + group * height * sums.pitch, sums.pitch,
                   i > task.bands.start);
        }
      }
    }
    for (int64_t output = 0; output < outputs; ++output) {
      transform_squares<kSide, kTaps, Tiles::Math::filter_gradient>(
          {sums.data + output * sums.pitch, kSide * sums.stride, sums.stride},
          {task.sums + output * kArea * task.pitch, kTaps * task.pitch, task.pitch}, width);
    }
  }

  Tiles tiles_;
};

template <int kTile, int kTaps>
std::unique_ptr<Kernel> prepare(const KernelSpec& spec, Pass pass) {
  if (pass == Pass::weight_gradient) {
    return std::make_unique<WinogradWeightGradient<kTile, kTaps>>(spec);
  }
  return std::make_unique<Winograd<kTile, kTaps>>(spec, pass == Pass::input_gradient);
}

}  // namespace

std::unique_ptr<Kernel> prepare_winograd(const KernelSpec& spec, Pass pass, int tile) {
  const int64_t taps = spec.get("window");
  if (taps == 3) return tile == 2 ? prepare<2, 3>(spec, pass) : prepare<4, 3>(spec, pass);
  return taps == 4 ? prepare<3, 4>(spec, pass) : prepare<2, 5>(spec, pass);
}

}  // namespace zoo::ZOO_ISA
