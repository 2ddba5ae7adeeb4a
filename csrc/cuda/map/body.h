// The kernel of a map: fused chains, batch-norm, losses and optimizers.
//
// Reductions have a fixed order. A block folds its threads' tallies, and the block that ends last
// folds those of all the blocks in its tile. It then runs the sequel, a second program over the
// tile's columns, which saves batch-norm a kernel in each direction.
#pragma once

#include "cuda/map/evaluation.h"

namespace zoo::cuda {

// Some of a column's values: their sum, or their mean, squared deviations and count.
struct Tally {
  float value, squares, count;
};

// A list of tallies in memory.
struct Tallies {
  float* first;
  int gap, field_gap;

  ZOO_DEVICE Tally get(Op op, int i) const {
    const float* at = first + i * gap;
    return op == Op::sum ? Tally{at[0], 0, 0} : Tally{at[0], at[field_gap], at[2 * field_gap]};
  }

  ZOO_DEVICE void set(Op op, int i, Tally tally) const {
    float* at = first + i * gap;
    at[0] = tally.value;
    if (op == Op::moments) at[field_gap] = tally.squares, at[2 * field_gap] = tally.count;
  }

  // Of every `step`th tally from `start`, which is below `end`. Means count from the first one.
  ZOO_DEVICE Tally total(Op op, int start, int step, int end) const {
    const float origin = op == Op::moments ? get(op, start).value : 0;
    Tally sums{};
    constexpr int kBatch = 8;  // Loads that wait together.
    ZOO_KEEP_ROLLED for (int i = start; i < end; i += kBatch * step) {
      ZOO_UNROLL for (int j = 0; j < kBatch; ++j) {
        const Tally part = i + j * step < end ? get(op, i + j * step) : Tally{origin, 0, 0};
        const float weighted = op == Op::moments ? part.count * (part.value - origin) : part.value;
        sums.value += weighted;
        sums.squares += part.squares + weighted * (part.value - origin);
        sums.count += part.count;
      }
    }
    return op == Op::moments ? about_mean(origin, sums) : sums;
  }

  // From the sums of differences from `origin`, and of their squares.
  ZOO_DEVICE static Tally about_mean(float origin, Tally sums) {
    const float shift = math::rough_quotient(sums.value, sums.count > 0 ? sums.count : 1);
    const float squares = sums.squares - sums.value * shift;
    return {origin + shift, squares < 0 ? 0 : squares, sums.count};
  }
};

template <class Code, class Sequel>
struct MapBody {
  using Index = typename Code::Index;
  static constexpr int kWidth = Code::kWidth;

  const Code& code;
  const Sequel& sequel;
  const int64_t* words;

  ZOO_DEVICE int word(Word name) const { return int(words[name]); }
  ZOO_DEVICE int tile(const Thread& thread) const { return int(thread.block) % word(kTiles); }
  ZOO_DEVICE int band(const Thread& thread) const { return int(thread.block) / word(kTiles); }
  ZOO_DEVICE int tile_columns() const { return word(kPacks) * kWidth; }

  ZOO_DEVICE void operator()(const Thread& thread, int phase) const {
    if (phase == 0) return run_rows(thread);
    if constexpr (std::is_same_v<typename Code::Number, float>) {
      if (code.fields) reduce(thread, phase);
    }
  }

  // Shared memory has a flag, and then [fields, lanes or groups, the tile's columns].
  ZOO_DEVICE Tallies in_block(const Thread& thread, int field, int column) const {
    constexpr int kFieldGap = kMostThreads * kWidth;
    return {static_cast<float*>(thread.shared) + 4 + field * kFieldGap + column, tile_columns(),
            kFieldGap};
  }

  // The workspace is [tiles, bands, fields, kTallyColumns].
  ZOO_DEVICE Tallies in_tile(const Thread& thread, int field, int column) const {
    const int gap = code.fields * kTallyColumns;
    float* first = reinterpret_cast<float*>(words[kTallies]) + tile(thread) * word(kBands) * gap;
    return {first + field * kTallyColumns + column, gap, kTallyColumns};
  }

  ZOO_DEVICE void run_rows(const Thread& thread) const {
    const int pack = thread.index % word(kPacks), lane = thread.index / word(kPacks);
    const Index column = Index(tile(thread)) * tile_columns() + pack * kWidth;
    const Index rows = Index(words[kRows]), lanes = word(kLanes), group = lanes * code.depth;
    if (lane >= lanes || column >= words[kColumns]) return;

    Evaluation<Code> evaluation(code, words, column);
    // A reduction goes backwards: it starts on what is still in cache from the kernel that wrote
    // its input, and ends where the next map starts.
    const auto run = [&](Index row, int count) {
      evaluation.run(code.fields ? rows - 1 - row : row, code.fields ? -lanes : lanes, count);
    };
    Index row = band(thread) * group + lane;
    ZOO_KEEP_ROLLED for (; row + group - lanes < rows; row += word(kBands) * group) {
      run(row, code.depth);
    }
    ZOO_KEEP_ROLLED for (; code.depth > 1 && row < rows; row += lanes) run(row, 1);

    code.each([&](const auto& step) {
      if (!is_reduction(step.op)) return;
      const auto& sums = evaluation.sums[step.place];
      ZOO_UNROLL for (int i = 0; i < kWidth; ++i) {
        Tally tally{float(sums.values[i]), float(sums.squares[i]), float(evaluation.rows)};
        if (step.op == Op::moments) tally = Tallies::about_mean(float(sums.origin[i]), tally);
        in_block(thread, step.field, pack * kWidth + i).set(step.op, lane, tally);
      }
    });
  }

  // Groups of threads fold a share of the tallies each, and then the first group folds theirs.
  // That is done for the block in phases 1 and 2, and for the tile in phases 4 and 5.
  ZOO_DEVICE void reduce(const Thread& thread, int phase) const {
    bool& is_last = *static_cast<bool*>(thread.shared);
    const bool is_for_tile = phase > kPhasesOfOneBand;
    if (phase == kPhasesOfOneBand) {
      if (thread.index != 0) return;
      is_last =
          arrives_last(reinterpret_cast<uint32_t*>(words[kArrivals]) + tile(thread), word(kBands));
      return fence();
    }
    const int place = thread.index % tile_columns(), group = thread.index / tile_columns();
    const Index column = Index(tile(thread)) * tile_columns() + place;
    const int parts = word(is_for_tile ? kBands : kLanes), most = kMostThreads / tile_columns();
    const int groups = parts < most ? parts : most;
    const bool is_share = phase % kPhasesOfOneBand == 1;
    if ((is_for_tile && !is_last) || column >= words[kColumns] ||
        group >= (is_share ? groups : 1)) {
      return;
    }

    const bool is_final = !is_share && (is_for_tile || word(kBands) == 1);
    code.each([&](const auto& step) {
      if (!is_reduction(step.op)) return;
      const Tallies block = in_block(thread, step.field, place);
      const Tallies whole = in_tile(thread, step.field, place);
      if (is_share) {
        return block.set(step.op, group,
                         is_for_tile ? whole.total(step.op, group, groups, parts)
                                     : block.total(step.op, group, groups, parts));
      }
      const Tally total = block.total(step.op, 0, 1, groups);
      if (!is_final) return whole.set(step.op, band(thread), total);
      float* result =
          reinterpret_cast<float*>(words[step.word]) + column * words[step.word + code.rank];
      result[0] = total.value;
      if (step.op == Op::moments) result[words[kColumns]] = total.squares / total.count;
    });
    if (is_final) {
      Evaluation<Sequel>(sequel, words, column).run(0, 0, 1);
    } else if (!is_share) {
      fence();
    }
  }
};

}  // namespace zoo::cuda
