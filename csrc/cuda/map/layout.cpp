#include "cuda/map/layout.h"

#include <bit>
#include <numeric>

namespace zoo::cuda {
namespace {

// Enough to fill the largest GPU. It is fixed, so that sums have one order on all of them.
constexpr int64_t kFewestBlocks = 512;

// One long row becomes many, since a thread works down rows.
Program folded(Program program) {
  const auto reduces = [](const Instruction& code) { return is_reduction(code.op); };
  if (program.shape.size() > 2 || program.shape[0] > 1) return program;
  if (std::ranges::any_of(program.code, reduces)) return program;
  const int64_t columns = std::gcd(program.shape[1], kMostThreads);
  program.shape = {program.shape[1] / columns, columns};
  for (Instruction& code : program.code) {
    if (code.argument >= 0) code.strides[0] = code.strides[1] * columns;
  }
  return program;
}

bool moves_with_rows(const Program& program, const Instruction& code) {
  for (size_t d = 0; d + 1 < program.shape.size(); ++d) {
    if (program.shape[d] > 1 && code.strides[d] != 0) return true;
  }
  return false;
}

// Whether an offset, or a row past the last that a loop counts to, may leave 31 bits.
bool is_large(const Program& program, int64_t rows) {
  int64_t most = std::max(rows, program.shape.back());
  for (const Instruction& code : program.code) {
    int64_t extent = 0;
    for (size_t d = 0; d < code.strides.size(); ++d) {
      extent += (program.shape[d] - 1) * std::abs(code.strides[d]);
    }
    most = std::max(most, extent / 2);
  }
  return most >= 1 << 29;
}

Access access_of(const Instruction& code, int width) {
  if (code.strides.back() == 0) return Access::repeated;
  const bool are_whole = std::all_of(code.strides.begin(), code.strides.end() - 1,
                                     [&](int64_t stride) { return stride % width == 0; });
  return code.strides.back() == 1 && are_whole ? Access::packed : Access::strided;
}

}  // namespace

Layout::Layout(const std::vector<Program>& programs) : form{}, words(kHeaderWords) {
  const Program program = folded(programs.front());
  const int64_t rows =
      std::reduce(program.shape.begin(), program.shape.end() - 1, int64_t{1}, std::multiplies());
  divide(program, rows);
  form.code.is_large = is_large(program, rows);
  encode(program, form.code);
  form.sequel.width = form.sequel.depth = 1;
  form.sequel.rank = 2;
  if (programs.size() > 1) {
    form.sequel.is_large = is_large(programs.back(), 1);
    encode(programs.back(), form.sequel);
  }
  form.words = int(words.size());
}

void Layout::divide(const Program& program, int64_t rows) {
  Code& code = form.code;
  int64_t narrowest = 4, loads = 0;
  for (const Instruction& step : program.code) {
    code.fields += fields_of(step.op);
    if (step.argument < 0 || !moves_with_rows(program, step)) continue;
    narrowest = std::min(narrowest, size_of(step.dtype));
    loads += step.op == Op::load;
  }

  // 16 bytes of the narrowest type, if the columns divide evenly and the tallies fit.
  const int64_t columns = program.shape.back();
  code.width = int(std::gcd(columns, program.is_integer ? 2 : (narrowest < 4 ? 8 : 4)));
  const auto shared_bytes = [&] {
    return code.fields ? (4 + code.fields * kMostThreads * code.width) * sizeof(float) : 0;
  };
  while (code.width > 1 && shared_bytes() > kMostSharedBytes) code.width /= 2;
  if (shared_bytes() > kMostSharedBytes) throw std::logic_error("a map has too many reductions");

  // Tiles with reductions are narrow, so that many blocks share the final folding.
  const int64_t row_packs = columns / code.width;
  const int64_t widest =
      code.fields ? kTallyColumns / code.width : std::max<int64_t>(32, kMostThreads / rows);
  const int64_t tiles = divide_up(row_packs, widest), packs = divide_up(row_packs, tiles);
  const int64_t lanes = std::min(rows, kMostThreads / packs), turns = divide_up(rows, lanes);

  // Several loads in flight hide the memory's delay, while there are registers and work for them.
  const bool has_work = code.fields ? turns >= 4 : turns * tiles >= 2 * kFewestBlocks;
  code.depth = has_work ? (loads * code.width > 24 ? 2 : 4) : 1;
  int64_t bands = divide_up(turns, code.depth);
  if (code.fields) {
    bands = bands <= 3 ? 1 : std::min(bands, divide_up(kFewestBlocks, tiles));
    tally_bytes = bands > 1 ? tiles * bands * code.fields * kTallyColumns * sizeof(float) : 0;
  } else if (bands * tiles >= 16 * kFewestBlocks) {
    bands = divide_up(bands, 2);
  }

  words[kRows] = rows, words[kColumns] = columns, words[kPacks] = packs, words[kLanes] = lanes;
  words[kTiles] = tiles, words[kBands] = bands;
  const int phases = bands == 1 ? kPhasesOfOneBand : kReductionPhases;
  grid = {tiles * bands, code.fields ? kMostThreads : int(packs * lanes), shared_bytes(),
          code.fields ? phases : 1};
}

void Layout::encode(const Program& program, Code& code) {
  code.is_integer = program.is_integer;
  code.rank = int(program.shape.size());
  code.sizes = int(words.size());
  words.insert(words.end(), program.shape.begin(), program.shape.end());
  int field = 0;
  for (const Instruction& given : program.code) {
    Step step{given.op,
              int(code.steps.size()),
              -1,
              -1,
              -1,
              given.dtype,
              Access::repeated,
              given.op == Op::store || is_reduction(given.op),
              int(words.size()),
              field};
    field += fields_of(given.op);
    int* const inputs[] = {&step.a, &step.b, &step.c};
    for (size_t i = 0; i < given.inputs.size(); ++i) {
      step.varies |= code.steps[*inputs[i] = given.inputs[i]].varies;
    }
    if (given.op == Op::constant) {
      words.push_back(program.is_integer ? given.integer : std::bit_cast<uint32_t>(given.real));
    } else if (given.argument >= 0) {
      step.varies |= moves_with_rows(program, given);
      if (!is_reduction(given.op)) step.access = access_of(given, code.width);
      const int64_t bytes = size_of(given.dtype) * (step.access == Access::packed ? code.width : 1);
      addresses.push_back({step.word, given.argument, size_t(std::min<int64_t>(bytes, 16))});
      words.push_back(0);
      words.insert(words.end(), given.strides.begin(), given.strides.end());
    }
    code.steps.push_back(step);
  }
}

Form Layout::unaligned_form() const {
  Form unaligned = form;
  for (Step& step : unaligned.code.steps) {
    if (step.access == Access::packed) step.access = Access::strided;
  }
  return unaligned;
}

}  // namespace zoo::cuda
