// What the algorithms for a convolution's weight gradient share. A task sums a block of channels
// over all images. A small gradient has too few blocks, so its sum is also cut into shares, which
// are added, in order, on their way to the output stage.
#pragma once

#include "cpu/conv/split.h"

namespace zoo::ZOO_ISA {

// Stages: the convolution's input, the gradient of its output, and the result.
class WeightGradient : public StagedKernel {
 public:
  void run(Arguments arguments, std::byte* workspace) const final;

 protected:
  struct Task {
    Span bands;
    Part part;
    Cursor &input, &gradient;
    // Where the sums go: straight to the output stage, or else to a share.
    Cursor* output;
    float* share;
  };

  WeightGradient(const KernelSpec& spec, const Split& split);

  virtual void sum(const Task& task) const = 0;

  // The loop over a task's bands. `slabs(band)` gives its pixels of the input and of the gradient,
  // `read(band, input, gradient)` fetches them, and `add(band, outputs, is_first, lookahead)` adds
  // to the sums of some outputs of each group. The last band goes `at_once` outputs at a time, and
  // `finish(outputs)` delivers those while they are in cache.
  template <class Slabs, class Read, class Add, class Finish>
  void sum_bands(const Task& task, int64_t at_once, const Slabs& slabs, const Read& read,
                 const Add& add, const Finish& finish) const {
    const int64_t outputs = task.part.outputs.size;
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Band band = split_.bands[i];
      const auto [input, gradient] = slabs(band);
      read(band, input, gradient);
      const bool is_last = i + 1 == task.bands.end();
      for (Span some{0, 0}; some.end() < outputs;) {
        some = {some.end(), is_last ? std::min(at_once, outputs - some.end()) : outputs};
        Lookahead lookahead;
        if (is_last) {
          announce(task, some, lookahead);
        } else {
          const auto [next_input, next_gradient] = slabs(split_.bands[i + 1]);
          next_input.announce(task.input, conv_.input, lookahead);
          next_gradient.announce(task.gradient, conv_.output, lookahead);
        }
        add(band, some, i == task.bands.start, lookahead);
        if (is_last) finish(some);
      }
    }
  }
  // `wanted`, unless groups are joined, or each product would pair one of its factors again.
  int64_t outputs_at_once(const Task& task, int64_t wanted) const {
    const bool is_whole = task.part.groups.size > 1 || split_.factors != Factors::floats;
    return is_whole ? task.part.outputs.size : std::min(wanted, task.part.outputs.size);
  }

  // Takes the sums for some of the task's outputs, as [output, tap, pitch], and may change them.
  void deliver(const Task& task, Span outputs, float* sums, int64_t pitch) const;

  Convolution conv_;
  Split split_;

 private:
  void announce(const Task& task, Span outputs, Lookahead& lookahead) const;
  void emit(Cursor& output, Span rows, Span inputs, float* sums, int64_t pitch) const;

  Stage input_, gradient_;
  Blocks rows_;  // Of the result, for adding up the shares.
  size_t shares_ = 0;
};

}  // namespace zoo::ZOO_ISA
