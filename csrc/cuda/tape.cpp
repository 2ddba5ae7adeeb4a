#include "cuda/tape.h"

#include <map>
#include <numeric>

namespace zoo::cuda {

Tape::Tape(const Program& program)
    : steps{},
      numbers{},
      rows(std::reduce(program.shape.begin(), program.shape.end() - 1, int64_t{1},
                       std::multiplies())),
      length(int(program.code.size())),
      rank(int(program.shape.size())),
      registers(0) {
  if (length > Program::kMaxLength) throw std::logic_error("a program is too long");

  std::map<std::vector<int64_t>, int> lists;
  const auto place = [&](const std::vector<int64_t>& list) {
    const auto [entry, is_new] = lists.try_emplace(list, int(lists.size()) * rank);
    if (entry->second + rank > kMostNumbers) {
      throw Error("an op on the GPU has too many dimensions. Call .contiguous() on its inputs.");
    }
    if (is_new) std::copy(list.begin(), list.end(), numbers + entry->second);
    return uint8_t(entry->second);
  };
  place(program.shape);

  std::vector<int> last_use(length, -1), free;
  for (int i = 0; i < length; ++i) {
    for (int input : program.code[i].inputs) last_use[input] = i;
  }
  for (int i = 0; i < length; ++i) {
    const Instruction& code = program.code[i];
    Step& step = steps[i];
    const auto input = [&](size_t n) {
      return n < code.inputs.size() ? steps[code.inputs[n]].home : uint8_t{};
    };
    step = {uint8_t(code.op),
            uint8_t(code.dtype),
            input(0),
            input(1),
            input(2),
            0,
            0,
            uint8_t(code.inputs.size()),
            {}};
    if (code.argument >= 0) {
      step.strides = place(code.strides);
    } else if (program.is_integer) {
      step.integer = code.integer;
    } else {
      step.real = code.real;
    }
    for (int used = 0; used < i; ++used) {
      if (last_use[used] == i) free.push_back(steps[used].home);
    }
    if (code.op == Op::store) continue;
    if (is_reduction(code.op) || free.empty()) {
      step.home = uint8_t(registers);
      registers += is_reduction(code.op) ? 3 : 1;
    } else {
      step.home = uint8_t(free.back());
      free.pop_back();
    }
  }
}

}  // namespace zoo::cuda
