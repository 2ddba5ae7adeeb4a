// What the algorithms for a convolution's weight gradient share: the sum over all images is cut
// into a few shares, and the shares are added, in order, on their way to the output stage.
#pragma once

#include "cpu/conv/geometry.h"

namespace zoo::ZOO_ISA {

// Stages: the convolution's input, the gradient of its output, and the result.
class WeightGradient : public StagedKernel {
 public:
  void run(Arguments arguments, std::byte* workspace) const final;

 protected:
  struct Task {
    Span bands;
    Span inputs, outputs;  // Channels, counted across all groups.
    // The sum for output channel o, tap t and input channel i, each counted within the task and i
    // also within its group, goes to sums[(o * taps + t) * pitch + i].
    // Whole vectors may be written.
    float* sums;
    int64_t pitch;
  };

  explicit WeightGradient(const KernelSpec& spec)
      : StagedKernel(spec), conv_(spec), input_(spec.stages[0]), gradient_(spec.stages[1]) {}

  // A task covers at most this many channels on each side: more only costs cache.
  void block_channels(int64_t most_inputs, int64_t most_outputs);
  // Lets a task cover whole groups side by side, up to this many channels.
  void join_groups(int64_t most_channels);
  void share_out(const Bands& bands);
  virtual void sum(const Task& task, Cursor& input, Cursor& gradient) const = 0;

  Convolution conv_;
  Blocks groups_{conv_.groups, 1}, inputs_, outputs_;
  Bands bands_;

 private:
  Stage input_, gradient_;
  Blocks shares_, rows_;
  int64_t pitch_ = 0;
  size_t sums_ = 0;
};

}  // namespace zoo::ZOO_ISA
