// What the algorithms that multiply images by filters share: their tasks, and turning weights into
// right-hand factors. Nothing is kept between runs, so weights may change in any way.
#pragma once

#include "cpu/conv/split.h"
#include "cpu/conv/transforms.h"
#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {

// One matrix for each of Winograd's positions in a tile, or just one.
struct Matrices {
  Matrices(float* data, int64_t pitch, int64_t stride) : data(data), pitch(pitch), stride(stride) {}
  // If the columns are used a `block` at a time, each block of all the matrices lies together.
  Matrices(int64_t positions, int64_t rows, int64_t columns, int64_t most_columns = INT32_MAX)
      : block(std::min(columns, most_columns)) {
    pitch = block > 64 ? spread(block) : round_up(block, kLanes);
    stride = spread(rows * pitch);
    if (block < columns) block_step = divide_up(positions * stride, block);
    floats = positions * stride + (columns - 1) / block * block * block_step;
  }

  float* data = nullptr;
  int64_t pitch, stride, floats = 0;
  int64_t block = 0, block_step = 1;  // A block starts at its first column times the step.
};

// The output from the input, or the gradient's way back.
class ImagePass : public StagedKernel {
 public:
  void run(Arguments arguments, std::byte* workspace) const final;

 protected:
  struct Task {
    Span bands;
    Part part;
    Cursor &input, &output;
    const float *weights, *shared, *gains;
  };
  // Winograd's, from a square of `taps` a side to one of `side`.
  struct Transform {
    int64_t taps, side;
    void (*apply)(const Squares&, const Squares&, int64_t size, int64_t count);
  };

  ImagePass(const KernelSpec& spec, bool is_gradient, const Split& split,
            Transform transform = {1, 1, nullptr});

  // Adds a set of filters, from these taps. Unless they are transformed, they follow each other
  // along the depth.
  void add_phase(std::vector<int64_t> taps);

  // The scratch memory that `multiply_filters` needs.
  int64_t spare_floats() const;
  // Multiplies `rows` rows by a phase's filters, for some of the task's outputs in each group.
  // `left` is the first of the `images`. Groups lie side by side in both matrices.
  void multiply_filters(const Task& task, int64_t phase, Span outputs, int64_t rows, Left left,
                        const Matrices& images, const Matrices& results, float* spare,
                        Lookahead& lookahead, int64_t turns) const;

  // Fills a slab with the source's pixels, as `multiply_filters` needs them.
  void read(const Task& task, const Slab& slab) const;

  virtual void convolve(const Task& task) const = 0;

  Convolution conv_;
  bool is_gradient_;
  Images source_, target_;
  Split split_;
  int64_t piece_depth_, piece_outputs_;  // Of the filters that a task prepares for itself.

 private:
  struct Phase {
    std::vector<int64_t> taps;
    Panels panels;
    int64_t start, stride;  // In the shared memory: of the first position, and to the next.
  };
  // Some of one group's filters.
  struct Piece {
    int64_t group;
    Span depth, outputs;
  };

  int64_t positions() const { return transform_.side * transform_.side; }
  int64_t taps_floats() const;
  void find_gains(const float* weights, float* gains) const;
  void share(const Phase& phase, const float* weights, int64_t task, int64_t slices,
             float* shared) const;
  void prepare(const Phase& phase, const float* weights, const float* gains, Piece piece,
               const Matrices& to, float* spare) const;
  void pack_tap(const float* weights, int64_t tap, Piece piece, float* to, int64_t width) const;
  void announce(const Phase& phase, const float* weights, Piece piece, Lookahead& lookahead) const;

  Stage input_;
  Transform transform_;
  std::vector<Phase> phases_;
  size_t gains_;
};

}  // namespace zoo::ZOO_ISA
