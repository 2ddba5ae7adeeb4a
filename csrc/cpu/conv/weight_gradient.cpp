#include "cpu/conv/weight_gradient.h"

#include <cstring>

namespace zoo::ZOO_ISA {

WeightGradient::WeightGradient(const KernelSpec& spec, const Split& split)
    : StagedKernel(spec),
      conv_(spec),
      split_(split),
      input_(spec.stages[0]),
      gradient_(spec.stages[1]) {
  const Parts& parts = split.parts;
  const int64_t shares = split.runs.count, inputs = conv_.group_inputs();
  if (shares == 1) {
    divide(parts.count() / parts.inputs.count, parts.inputs.count);
    return;
  }
  const int64_t floats = std::clamp<int64_t>(output_.rows() * inputs / (2 * thread_count()),
                                             (8 << 10) / shares, 8 << 10);
  rows_ = Blocks(output_.rows(), floats / inputs);
  shares_ = reserve(shares * rows_.total * inputs * sizeof(float));
  divide(rows_.count, 1);
}

void WeightGradient::run(Arguments arguments, std::byte* workspace) const {
  const Parts& parts = split_.parts;
  const Blocks& runs = split_.runs;
  const auto run_task = [&](int64_t run, int64_t part, Cursor* output, float* share) {
    Cursor input(input_, arguments), gradient(gradient_, arguments);
    sum({runs[run], parts[part], input, gradient, output, share});
  };
  if (runs.count == 1) {
    return run_divided(arguments, workspace, [&](int64_t slot, int64_t inputs, Cursor& output) {
      run_task(0, slot * parts.inputs.count + inputs, &output, nullptr);
    });
  }
  float* shares = reinterpret_cast<float*>(workspace + shares_);
  const int64_t inputs = conv_.group_inputs(), share_floats = rows_.total * inputs;
  parallel_for(runs.count * parts.count(), [&](int64_t task) {
    const int64_t run = task / parts.count();
    run_task(run, task % parts.count(), nullptr, shares + run * share_floats);
  });
  run_divided(arguments, workspace, [&](int64_t slot, int64_t, Cursor& output) {
    const Span rows = rows_[slot];
    float* total = shares + rows.start * inputs;
    for (int64_t share = 1; share < runs.count; ++share) {
      const float* part = total + share * share_floats;
      ZOO_INDEPENDENT for (int64_t i = 0; i < rows.size * inputs; ++i) total[i] += part[i];
    }
    emit(output, rows, {0, inputs}, total, inputs);
  });
}

void WeightGradient::announce(const Task& task, Span outputs, Lookahead& lookahead) const {
  if (!task.output || conv_.bundle > 1) return;
  const int64_t first = task.part.all_outputs.start + outputs.start;
  task.output->announce({first * conv_.taps(), task.part.groups.size * outputs.size * conv_.taps()},
                        task.part.inputs, lookahead);
}

void WeightGradient::deliver(const Task& task, Span outputs, float* sums, int64_t pitch) const {
  const int64_t first = task.part.all_outputs.start + outputs.start;
  const Span rows{first * conv_.taps(), outputs.size * conv_.taps()}, inputs = task.part.inputs;
  if (task.output) return emit(*task.output, rows, inputs, sums, pitch);
  const int64_t stride = conv_.group_inputs();
  for (int64_t row = 0; row < rows.size; ++row) {
    std::copy_n(sums + row * pitch, inputs.size,
                task.share + (rows.start + row) * stride + inputs.start);
  }
}

void WeightGradient::emit(Cursor& output, Span rows, Span inputs, float* sums,
                          int64_t pitch) const {
  // A bundle's inputs are never split, and only its diagonal blocks are wanted.
  for (int64_t row = 0; conv_.bundle > 1 && row < rows.size; ++row) {
    const Span own = conv_.own_inputs((rows.start + row) / conv_.taps());
    std::memmove(sums + row * pitch, sums + row * pitch + own.start, own.size * sizeof(float));
  }
  output.run(rows, {inputs.start, inputs.size / conv_.bundle}, sums, pitch);
}

}  // namespace zoo::ZOO_ISA
