// The interpreter of element-wise programs: fused chains, batch-norm, losses and optimizers.
// A thread runs the program on four columns of some rows. Its registers are in shared memory,
// because a GPU's own cannot be indexed.
#include <optional>

#include "cuda/fold.h"
#include "cuda/kernels.h"
#include "cuda/tape.h"

namespace zoo::cuda {
namespace {

// Some of a column's values: their sum, or their mean and the sum of their squared deviations.
struct Tally {
  float count, value, squares;
};

// The pairwise update of Chan, Golub and LeVeque, which a large mean does not upset.
ZOO_DEVICE Tally merged(Op op, Tally a, Tally b) {
  if (op == Op::sum) return {0, a.value + b.value, 0};
  if (b.count == 0) return a;
  const float count = a.count + b.count, gap = b.value - a.value, shift = gap * (b.count / count);
  return {count, a.value + shift, a.squares + b.squares + gap * a.count * shift};
}

template <class T>
ZOO_DEVICE Quad<T> apply(Op op, const Quad<T>& first, const Quad<T>& second, const Quad<T>& third) {
  Quad<T> out{};
#define ZOO_CASE(name, formula)                                           \
  case Op::name:                                                          \
    for (int i = 0; i < kQuad; ++i) {                                     \
      [[maybe_unused]] const T a = first[i], b = second[i], c = third[i]; \
      out[i] = formula;                                                   \
    }                                                                     \
    break;
  if constexpr (std::is_same_v<T, float>) {
    switch (op) {
      ZOO_SHARED_FORMULAS(ZOO_CASE)
      ZOO_FLOAT_FORMULAS(ZOO_CASE)
      default:
        break;
    }
  } else {
    switch (op) {
      ZOO_SHARED_FORMULAS(ZOO_CASE)
      ZOO_INTEGER_FORMULAS(ZOO_CASE)
      default:
        break;
    }
  }
  return out;
}

// One thread's registers, among those of its block.
template <class T>
struct Registers {
  Quad<T>* first;
  int pitch;

  ZOO_DEVICE Quad<T>& operator[](int number) const { return first[number * pitch]; }

  ZOO_DEVICE Tally tally(int home, int i) const {
    return {(*this)[home][i], (*this)[home + 1][i], (*this)[home + 2][i]};
  }

  // Merges part(i) into the tally of each of the four columns.
  template <class Part>
  ZOO_DEVICE void add(Op op, int home, const Part& part) const {
    Quad<float> counts = (*this)[home], values = (*this)[home + 1], squares = (*this)[home + 2];
    const float count = counts[0];  // They are all equal, so one division serves the four.
    for (int i = 0; i < kQuad; ++i) {
      const Tally sum = merged(op, {count, values[i], squares[i]}, part(i));
      counts[i] = sum.count, values[i] = sum.value, squares[i] = sum.squares;
    }
    (*this)[home] = counts, (*this)[home + 1] = values, (*this)[home + 2] = squares;
  }
};

template <class T>
struct Interpreter {
  static constexpr bool kIsReal = std::is_same_v<T, float>;

  Tape tape;
  Tile tile;
  int rounds;
  int64_t bands;   // The blocks that share each column.
  Tally* tallies;  // [bands, reductions, columns], or null.
  int reductions;

  ZOO_DEVICE void operator()(const Thread& thread, int phase) const {
    const int64_t across = divide_up(divide_up(tape.columns(), kQuad), tile.width);
    const int64_t column = (thread.block % across * tile.width + tile.column(thread.index)) * kQuad;
    const int64_t band = thread.block / across;
    if (column >= tape.columns()) return;
    const auto registers_of = [&](int index) {
      return Registers<T>{reinterpret_cast<Quad<T>*>(thread.shared) + index, tile.threads()};
    };
    const Registers<T> own = registers_of(thread.index);
    if (phase == 0) {
      for (int i = 0; reductions && i < tape.registers; ++i) own[i] = {};
      const int64_t first = band * tile.lanes + tile.lane(thread.index);
      for (int64_t row = first; row < tape.rows; row += bands * tile.lanes) run(own, row, column);
    }
    if constexpr (kIsReal) {
      const int partner = phase ? tile.partner(thread.index, phase) : -1;
      Tally* out = tallies + band * reductions * tape.columns() + column;
      for (int s = 0; reductions && s < tape.length; ++s) {
        const Op op = Op(tape.steps[s].op);
        const int home = tape.steps[s].home;
        if (!is_reduction(op)) continue;
        if (partner >= 0)
          own.add(op, home, [&](int i) { return registers_of(partner).tally(home, i); });
        if (phase < rounds || tile.lane(thread.index) != 0) continue;
        for (int i = 0; i < quad_count(column, tape.columns()); ++i) out[i] = own.tally(home, i);
        out += tape.columns();
      }
    }
  }

  ZOO_DEVICE void run(const Registers<T>& registers, int64_t row, int64_t column) const {
    for (int s = 0; s < tape.length; ++s) {
      const Tape::Step& step = tape.steps[s];
      const Op op = Op(step.op);
      if (op == Op::constant) {
        registers[step.home] = Quad<T>::all(kIsReal ? T(step.real) : T(step.integer));
      } else if (op == Op::load) {
        registers[step.home] = tape.elements(step, row, column).template load<T>();
      } else if (op == Op::store) {
        tape.elements(step, row, column).store(registers[step.a]);
      } else {
        // Not `?:`, which would choose between addresses, and so put these in slow local memory.
        Quad<T> a = registers[step.a], b = Quad<T>::all(1), c = b;
        if (step.inputs > 1) b = registers[step.b];
        if (step.inputs > 2) c = registers[step.c];
        if (!is_reduction(op)) {
          registers[step.home] = apply(op, a, b, c);
        } else if constexpr (kIsReal) {
          registers.add(op, step.home, [&](int i) { return Tally{1, a[i] * b[i], 0}; });
        }
      }
    }
  }
};

// Folds the bands' tallies into the program's results.
struct Finish {
  using Value = Tally;

  struct Target {
    float* values;
    int64_t stride;
    Op op;
  };

  const Tally* tallies;
  int64_t columns, reductions;
  Target targets[Program::kMaxLength];

  ZOO_DEVICE Tally read(int64_t i, int64_t band) const {
    return tallies[band * reductions * columns + i];
  }
  ZOO_DEVICE Tally combine(int64_t i, Tally a, Tally b) const {
    return merged(targets[i / columns].op, a, b);
  }
  ZOO_DEVICE void write(int64_t i, Tally total) const {
    const Target& target = targets[i / columns];
    float* result = target.values + i % columns * target.stride;
    result[0] = total.value;
    if (target.op == Op::moments) result[columns] = total.squares / total.count;
  }
};

template <class T>
class Map : public Kernel {
 public:
  explicit Map(const Program& program) : body_{Tape(program), {}, 0, 0, nullptr, 0} {
    for (const Instruction& code : program.code) {
      arguments_.push_back(code.argument);
      body_.reductions += is_reduction(code.op);
    }
    const int64_t rows = body_.tape.rows, quads = divide_up(body_.tape.columns(), kQuad);
    const size_t thread_bytes = body_.tape.registers * sizeof(Quad<T>);
    const int threads = int(std::min<size_t>(kMostThreads, kMostSharedBytes / thread_bytes));
    const Tile tile = body_.tile = Tile::across(rows, quads, threads);
    const int64_t across = divide_up(quads, tile.width);
    body_.bands = divide_up(rows, tile.lanes);
    if (body_.reductions) {
      constexpr int64_t kFewestRows = 8;  // For each thread, so that tallies stay few.
      body_.bands = std::min(divide_up(body_.bands, kFewestRows), divide_up(kManyBlocks, across));
      body_.rounds = tile.rounds();
      const int64_t results = body_.reductions * body_.tape.columns();
      // The tallies are few and still in cache, so many threads matter more than tidy reads.
      finish_.emplace(body_.bands, results, Tile::along(body_.bands, results));
      reserve(body_.bands * results * sizeof(Tally));
      finish_workspace_ = reserve(finish_->workspace_bytes());
    }
    grid_ = {body_.bands * across, tile.threads(), tile.threads() * thread_bytes, body_.rounds + 1};
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    Interpreter<T> body = body_;
    Tape& tape = body.tape;
    body.tallies = reinterpret_cast<Tally*>(workspace);
    Finish finish{body.tallies, tape.columns(), 0, {}};
    for (int s = 0; s < tape.length; ++s) {
      Tape::Step& step = tape.steps[s];
      if (arguments_[s] >= 0) step.tensor = arguments[arguments_[s]];
      if (!is_reduction(Op(step.op))) continue;
      finish.targets[finish.reductions++] = {static_cast<float*>(step.tensor),
                                             tape.numbers[step.strides + tape.rank - 1],
                                             Op(step.op)};
    }
    launch(grid_, body);
    if (finish_) finish_->run(finish, workspace + finish_workspace_);
  }

 private:
  Interpreter<T> body_;
  Grid grid_;
  std::vector<int> arguments_;
  std::optional<Fold<Finish>> finish_;
  size_t finish_workspace_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> prepare_map(const KernelSpec& spec) {
  const Program& program = spec.stages.back();
  if (program.is_integer) return std::make_unique<Map<int64_t>>(program);
  return std::make_unique<Map<float>>(program);
}

}  // namespace zoo::cuda
