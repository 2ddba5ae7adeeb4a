// Winograd convolution. A task transforms one band's tiles, does one matrix product for each
// position in a tile, and transforms back, all while the band is in cache.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/image_pass.h"
#include "cpu/conv/weight_gradient.h"

namespace zoo::ZOO_ISA {
namespace {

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

  // Calls visit(the tiles' pixels, their transformed values, channels, tiles) for each row of a
  // band's tiles.
  template <class Visit>
  void each(Band band, const Slab& slab, const Matrices& matrices, const Visit& visit) const {
    for (int64_t first = 0; first < slab.channels.size; first += matrices.block) {
      const int64_t channels = std::min(matrices.block, slab.channels.size - first);
      float* row = matrices.data + first * matrices.block_step;
      for (int64_t image = 0; image < band.images.size; ++image) {
        for (int64_t y = 0; y < band.rows.size; ++y, row += columns * matrices.pitch) {
          visit(Squares{slab.pixel(image, y * kTile, 0) + first, slab.columns.size * slab.pitch,
                        slab.pitch, kTile * slab.pitch},
                Squares{row, kSide * matrices.stride, matrices.stride, matrices.pitch}, channels,
                columns);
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

  // Transforms each of the slab's tiles.
  template <size_t kIn, Line<kSide> (*kTransform)(const Line<kIn>&)>
  void transform(Band band, const Slab& slab, const Matrices& to) const {
    each(band, slab, to, transform_squares<kIn, kSide, kTransform>);
  }

  int64_t images, rows, columns;
};

// The output, or the input gradient, which is the same with the filters turned round.
template <int kTile, int kTaps>
class Winograd : public ImagePass {
  using Tiles = Tiling<kTile, kTaps>;
  static constexpr int kSide = Tiles::kSide, kPositions = Tiles::kPositions, kArea = kTaps * kTaps;

 public:
  Winograd(const KernelSpec& spec, bool is_gradient, const Split& split)
      : ImagePass(spec, is_gradient, split,
                  {kTaps, kSide, transform_squares<kTaps, kSide, Tiles::Math::filter>}),
        tiles_(target_) {
    algorithm = Tiles::name();
    executed_flops = tiles_.flops(conv_);
    std::vector<int64_t> taps;
    for (int tap = 0; tap < kArea; ++tap) taps.push_back(is_gradient ? kArea - 1 - tap : tap);
    add_phase(std::move(taps));
  }

 private:
  void convolve(const Task& task) const override {
    const Bands& bands = split_.bands;
    const Span inputs = task.part.all_inputs, outputs = task.part.all_outputs;
    const bool is_one_group = task.part.groups.size == 1;
    const bool goes_by_pieces = is_one_group && !split_.shares_filters;
    Matrices images(kPositions, bands.most_cells(), inputs.size,
                    goes_by_pieces ? piece_depth_ : INT32_MAX);
    Matrices products(kPositions, bands.most_cells(),
                      outputs.size + (is_one_group ? 0 : kLanes - 1),
                      goes_by_pieces ? piece_outputs_ : INT32_MAX);
    if (is_one_group && split_.shares_filters) {
      // Each product overwrites the matrix that the one before it read, which halves the footprint.
      products.floats = images.stride = products.stride = std::max(images.stride, products.stride);
      images.floats = kPositions * images.stride;
    }
    const int64_t pitch = round_up(outputs.size, kLanes);
    const auto memory = scratch(tiles_.slab_floats(bands, std::max(inputs.size, pitch)),
                                products.floats + images.floats, spare_floats());
    float* pixels = memory[0];
    products.data = memory[1];
    images.data = products.data + products.floats;

    const auto padding = [&](Convolution::Axis axis) {
      return is_gradient_ ? kTaps - 1 - axis.padding : axis.padding;
    };
    const auto source = [&](int64_t i) {
      return tiles_.drawn_on(pixels, bands[i], inputs, padding(conv_.y), padding(conv_.x));
    };
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Band band = bands[i];
      const Slab target = tiles_.covered(pixels, band, outputs, pitch);
      Lookahead lookahead;
      target.announce(task.output, target_, lookahead);
      if (i + 1 < task.bands.end()) source(i + 1).announce(task.input, source_, lookahead);

      read(task, source(i));
      tiles_.template transform<kSide, Tiles::Math::image>(band, source(i), images);
      multiply_filters(task, 0, task.part.outputs, tiles_.count(band),
                       {images.data, images.pitch, 1}, images, products, memory[2], lookahead, 1);
      tiles_.each(band, target, products, [](const auto& tiles, const auto& values, auto... sizes) {
        transform_squares<kSide, kTile, Tiles::Math::output>(values, tiles, sizes...);
      });
      target.write(task.output, target_);
    }
  }

  Tiles tiles_;
};

// The input's transforms are computed again here, which is cheaper than keeping them.
template <int kTile, int kTaps>
class WinogradWeightGradient : public WeightGradient {
  using Tiles = Tiling<kTile, kTaps>;
  static constexpr int kSide = Tiles::kSide, kPositions = Tiles::kPositions, kArea = kTaps * kTaps;
  static constexpr int64_t kDeliveredAtOnce = 6;

 public:
  WinogradWeightGradient(const KernelSpec& spec, const Split& split)
      : WeightGradient(spec, split), tiles_(conv_.output) {
    algorithm = Tiles::name();
    executed_flops = tiles_.flops(conv_);
  }

 private:
  void sum(const Task& task) const override {
    const Bands& bands = split_.bands;
    const Span inputs = task.part.all_inputs, outputs = task.part.all_outputs;
    const int64_t width = task.part.inputs.size, height = task.part.outputs.size;
    const int64_t groups = task.part.groups.size, pitch = round_up(width, kLanes);
    Matrices images(kPositions, bands.most_cells(), inputs.size);
    Matrices gradients(kPositions, bands.most_cells(), outputs.size);
    // Each few outputs take a pass over the images, which is cheap only if those are in cache.
    const int64_t at_once = outputs_at_once(task, images.floats <= kCacheFloats ? 24 : 96);
    // One band's sums are done with as soon as they are made.
    const bool keeps_all = task.bands.size > 1;
    const Matrices sums(kPositions, groups * (keeps_all ? height : at_once), width);
    const auto memory =
        scratch(tiles_.slab_floats(bands, std::max(inputs.size, outputs.size)), images.floats,
                gradients.floats, sums.floats, kDeliveredAtOnce * kArea * pitch);
    float *pixels = memory[0], *filters = memory[4];
    images.data = memory[1];
    gradients.data = memory[2];
    const auto sums_from = [&](Span some) {
      return memory[3] + (keeps_all ? some.start * sums.pitch : 0);
    };

    const auto slabs = [&](Band band) {
      return std::pair(tiles_.drawn_on(pixels, band, inputs, conv_.y.padding, conv_.x.padding),
                       tiles_.covered(pixels, band, outputs, outputs.size));
    };
    const auto read = [&](Band band, const Slab& input, const Slab& gradient) {
      input.read(task.input, conv_.input);
      tiles_.template transform<kSide, Tiles::Math::image>(band, input, images);
      gradient.read(task.gradient, conv_.output);
      tiles_.template transform<kTile, Tiles::Math::output_gradient>(band, gradient, gradients);
    };
    const auto add = [&](Band band, Span some, bool is_first, Lookahead& lookahead) {
      for (int64_t group = 0; group < groups; ++group) {
        multiply({some.size,
                  width,
                  tiles_.count(band),
                  split_.factors,
                  &lookahead,
                  groups - group,
                  {kPositions, gradients.stride, images.stride, sums.stride}},
                 {gradients.data + group * height + some.start, 1, gradients.pitch},
                 {images.data + group * width, images.pitch},
                 sums_from(some) + group * height * sums.pitch, sums.pitch, !is_first);
      }
    };
    sum_bands(task, at_once, slabs, read, add, [&](Span some) {
      for (int64_t first = 0; first < groups * some.size; first += kDeliveredAtOnce) {
        const int64_t count = std::min(kDeliveredAtOnce, groups * some.size - first);
        transform_squares<kSide, kTaps, Tiles::Math::filter_gradient>(
            {sums_from(some) + first * sums.pitch, kSide * sums.stride, sums.stride, sums.pitch},
            {filters, kTaps * pitch, pitch, kArea * pitch}, width, count);
        deliver(task, {some.start + first, count}, filters, pitch);
      }
    });
  }

  Tiles tiles_;
};

template <int kTile, int kTaps>
std::unique_ptr<Kernel> prepare(const KernelSpec& spec, Pass pass, const Split& split) {
  if (pass == Pass::weight_gradient) {
    return std::make_unique<WinogradWeightGradient<kTile, kTaps>>(spec, split);
  }
  return std::make_unique<Winograd<kTile, kTaps>>(spec, pass == Pass::input_gradient, split);
}

}  // namespace

Work winograd_work(const Convolution& conv, Pass pass, int tile) {
  // Transforming a value, with its share of a stage, takes about as long as this many products.
  constexpr double kTransform = 6;
  const Images& target = conv.target(pass == Pass::input_gradient);
  const int64_t side = tile + conv.y.kernel - 1, positions = side * side;
  // Narrow layers keep a band in L2. Wide ones cannot, and instead use each transformed filter on
  // more tiles. Half or twice these figures costs a few per cent, on Zen 3 and on Zen 5.
  const bool is_narrow = std::max(conv.group_inputs(), conv.group_outputs()) <= 64;
  // The tiles are a weight gradient's depth, which pairing halves.
  const bool is_paired_depth = pass == Pass::weight_gradient && conv.may_round;
  const int64_t tiles = is_narrow ? (kLanes == 16 ? 64 : 32) : is_paired_depth ? 128 : 64;
  return {target.count, divide_up(target.height, tile), divide_up(target.width, tile),  positions,
          true,         kTransform * double(positions), kTransform * double(positions), tiles};
}

std::unique_ptr<Kernel> prepare_winograd(const KernelSpec& spec, Pass pass, const Split& split,
                                         int tile) {
  const int64_t taps = spec.get("window");
  const auto prepare_tile = taps == 4   ? prepare<3, 4>
                            : taps == 5 ? prepare<2, 5>
                            : tile == 2 ? prepare<2, 3>
                                        : prepare<4, 3>;
  return prepare_tile(spec, pass, split);
}

}  // namespace zoo::ZOO_ISA
