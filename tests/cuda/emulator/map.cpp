// In place of NVRTC: the map's own code, with its form as data instead of constants.
#include "cuda/map/body.h"
#include "cuda/map/compiler.h"

namespace zoo::cuda {
namespace {

struct ReadStep : Step {
#define ZOO_CASE(name, formula) \
  case Op::name:                \
    return Formula<Op::name>::of(first, second, third);

  [[gnu::noinline]] float apply(float first, float second, float third) const {
    switch (op) {
      ZOO_SHARED_FORMULAS(ZOO_CASE)
      ZOO_FLOAT_FORMULAS(ZOO_CASE)
      default:
        throw std::logic_error("an op has no formula for floats");
    }
  }

  [[gnu::noinline]] int64_t apply(int64_t first, int64_t second, int64_t third) const {
    switch (op) {
      ZOO_SHARED_FORMULAS(ZOO_CASE)
      ZOO_INTEGER_FORMULAS(ZOO_CASE)
      default:
        throw std::logic_error("an op has no formula for integers");
    }
  }

  void with_type(const auto& body) const { zoo::with_type(dtype, body); }
};

template <class T, int kColumns>
struct ReadCode : Code {
  using Number = T;
  using Index = int64_t;
  static constexpr int kWidth = kColumns, kMostDepth = 4, kMostLength = Program::kMaxLength;

  void each(const auto& visit) const {
    for (const Step& step : steps) visit(ReadStep{step});
  }
};

template <class T, int kWidth>
Launcher launcher(const Form& form) {
  using Main = ReadCode<T, kWidth>;
  using Sequel = ReadCode<float, 1>;
  const auto both = std::make_shared<std::pair<Main, Sequel>>(Main{form.code}, Sequel{form.sequel});
  return [both](const Grid& grid, const std::vector<int64_t>& words) {
    emulate(grid, [both, words](const Thread& thread, int phase) {
      MapBody<Main, Sequel>{both->first, both->second, words.data()}(thread, phase);
    });
  };
}

}  // namespace

Launcher compile(const Form& form) {
  const int width = form.code.width;
  if (form.code.is_integer) return (width == 1 ? launcher<int64_t, 1> : launcher<int64_t, 2>)(form);
  if (width <= 2) return (width == 1 ? launcher<float, 1> : launcher<float, 2>)(form);
  return (width == 4 ? launcher<float, 4> : launcher<float, 8>)(form);
}

void finish_compiling() {}

std::string machine_code(const Form&, int) { throw Error("the emulator compiles nothing"); }

}  // namespace zoo::cuda
