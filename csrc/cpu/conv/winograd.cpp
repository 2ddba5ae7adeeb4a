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
  return std::max(conv.input.channels, conv.output.channels) <= 64 ? 32 : 64;
}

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
template <int kTile>
struct Tiling {
  static constexpr int kSide = kTile + 2, kPositions = kSide * kSide;
  using Math = Transforms<kTile>;

  explicit Tiling(const Images& images)
      : images(images.count),
        rows(divide_up(images.height, kTile)),
        columns(divide_up(images.width, kTile)) {}

  static std::string name() { return "winograd F(" + std::to_string(kTile) + ",3)"; }
  double flops(const Convolution& conv) const {
    return 2. * kPositions * double(images * rows * columns) *
           double(conv.input.channels * conv.output.channels);
  }
  int64_t count(Band band) const { return band.images.size * band.rows.size * columns; }
  int64_t slab_floats(const Bands& bands, int64_t pitch) const {
    return bands.most_images() * (bands.most_rows() * kTile + 2) * (columns * kTile + 2) * pitch;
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
    slab.rows = {slab.rows.start - padding_y, slab.rows.size + 2};
    slab.columns = {-padding_x, slab.columns.size + 2};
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
template <int kTile>
class Winograd : public ImagePass {
  using Tiles = Tiling<kTile>;
  static constexpr int kSide = Tiles::kSide, kPositions = Tiles::kPositions;

 public:
  Winograd(const KernelSpec& spec, bool is_gradient)
      : ImagePass(spec, is_gradient),
        tiles_(target_),
        panels_(source_.channels, target_.channels, false),
        filter_stride_(spread(panels_.floats())),
        filters_(reserve(kPositions * filter_stride_ * sizeof(float))) {
    algorithm = Tiles::name();
    executed_flops = tiles_.flops(conv_);
    bands_ = Bands(tiles_.images, tiles_.rows, tiles_.columns, band_tiles(conv_));
    channels_ = split_channels(target_.channels, bands_.count());
    runs_ = runs_of(bands_);
    divide(runs_.count, channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    float* filters = reinterpret_cast<float*>(workspace + filters_);
    parallel_for(panels_.count, [&](int64_t panel) {
      transform_filters(static_cast<const float*>(arguments[0]), panel, filters);
    });
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      Cursor input(input_, arguments);
      convolve(runs_[slot], channels_[part], filters, input, output);
    });
  }

 private:
  void transform_filters(const float* weights, int64_t panel, float* filters) const {
    constexpr int64_t kStep = 2048 / kPanel;
    const int64_t inputs = conv_.input.channels, width = panels_.width;
    const int64_t depth_stride = is_gradient_ ? 9 * inputs : 1;
    const int64_t column_stride = is_gradient_ ? 1 : 9 * inputs, tap_stride = spread(kStep * width);
    const Span columns = panels_.span(panel);
    const auto [taps] = scratch(9 * tap_stride);
    filters += panels_.offset(panel);
    for (int64_t k = 0; k < panels_.depth; k += kStep) {
      const int64_t depth = std::min(kStep, panels_.depth - k);
      for (int64_t tap = 0; tap < 9; ++tap) {
        pack(taps + (is_gradient_ ? 8 - tap : tap) * tap_stride, width,
             weights + tap * inputs + k * depth_stride + columns.start * column_stride, depth,
             depth_stride, columns.size, column_stride);
      }
      transform_squares<3, kSide, Tiles::Math::filter>(
          {taps, 3 * tap_stride, tap_stride},
          {filters + k * width, kSide * filter_stride_, filter_stride_}, depth * width);
    }
  }

  void convolve(Span run, Span channels, const float* filters, Cursor& input,
                Cursor& output) const {
    // Each product overwrites the matrix that the one before it read, which halves the footprint.
    Matrices images(bands_.most_cells(), source_.channels);
    Matrices products(bands_.most_cells(), channels.size);
    images.stride = products.stride = std::max(images.stride, products.stride);
    const int64_t pitch = round_up(channels.size, kLanes);
    const auto memory = scratch(tiles_.slab_floats(bands_, std::max(source_.channels, pitch)),
                                (kPositions + 1) * images.stride);
    float* pixels = memory[0];
    products.data = memory[1];
    images.data = products.at(1);

    const auto padding = [&](Convolution::Axis axis) {
      return is_gradient_ ? 2 - axis.padding : axis.padding;
    };
    const auto source = [&](int64_t i) {
      return tiles_.drawn_on(pixels, bands_[i], {0, source_.channels}, padding(conv_.y),
                             padding(conv_.x));
    };
    for (int64_t i = run.start; i < run.end(); ++i) {
      const Band band = bands_[i];
      const Slab target = tiles_.covered(pixels, band, channels, pitch);
      Lookahead lookahead;
      target.announce(output, target_, lookahead);
      if (i + 1 < run.end()) source(i + 1).announce(input, source_, lookahead);

      tiles_.template transform<kSide, Tiles::Math::image>(input, source_, band, source(i), images);
      for (int position = 0; position < kPositions; ++position) {
        multiply({tiles_.count(band), channels.size, source_.channels, false, &lookahead,
                  kPositions - position},
                 {images.at(position), images.pitch, 1},
                 panels_.from_column(filters + position * filter_stride_, channels.start),
                 products.at(position), products.pitch, false);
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
template <int kTile>
class WinogradWeightGradient : public WeightGradient {
  using Tiles = Tiling<kTile>;
  static constexpr int kSide = Tiles::kSide, kPositions = Tiles::kPositions;

 public:
  explicit WinogradWeightGradient(const KernelSpec& spec)
      : WeightGradient(spec), tiles_(conv_.output) {
    algorithm = Tiles::name();
    executed_flops = tiles_.flops(conv_);
    block_channels(128, 256);
    share_out(Bands(tiles_.images, tiles_.rows, tiles_.columns, band_tiles(conv_)));
  }

 private:
  void sum(const Task& task, Cursor& input, Cursor& gradient) const override {
    const int64_t inputs = task.inputs.size, outputs = task.outputs.size;
    Matrices images(bands_.most_cells(), inputs), gradients(bands_.most_cells(), outputs);
    Matrices sums(outputs, inputs);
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
        multiply({outputs, inputs, tiles_.count(band), false, &lookahead, kPositions - position},
                 {gradients.at(position), 1, gradients.pitch}, {images.at(position), images.pitch},
                 sums.at(position), sums.pitch, i > task.bands.start);
      }
    }
    for (int64_t output = 0; output < outputs; ++output) {
      transform_squares<kSide, 3, Tiles::Math::filter_gradient>(
          {sums.data + output * sums.pitch, kSide * sums.stride, sums.stride},
          {task.sums + output * 9 * task.pitch, 3 * task.pitch, task.pitch}, inputs);
    }
  }

  Tiles tiles_;
};

template <int kTile>
std::unique_ptr<Kernel> prepare(const KernelSpec& spec, Pass pass) {
  if (pass == Pass::weight_gradient) return std::make_unique<WinogradWeightGradient<kTile>>(spec);
  return std::make_unique<Winograd<kTile>>(spec, pass == Pass::input_gradient);
}

}  // namespace

std::unique_ptr<Kernel> prepare_winograd(const KernelSpec& spec, Pass pass, int tile) {
  return tile == 2 ? prepare<2>(spec, pass) : prepare<4>(spec, pass);
}

}  // namespace zoo::ZOO_ISA
