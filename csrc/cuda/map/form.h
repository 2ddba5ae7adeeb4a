// A map's kernel is compiled for the form of its program: the ops, the types and the kinds of
// access. Addresses, sizes, strides and constants are words in its parameter, so that one kernel
// serves all the layers of a network.
#pragma once

#include "cuda/thread.h"
#include "math/formulas.h"

namespace zoo::cuda {

// How a thread's neighbouring columns lie in a tensor.
enum class Access { packed, repeated, strided };

// The fields of a step, which are data on the host and constants in a compiled kernel.
#define ZOO_STEP_FIELDS(X)                                                   \
  X(Op, op)                                                                  \
  X(int, place) /* In its program. */                                        \
  X(int, a)     /* The places of its inputs, or -1. */                       \
  X(int, b)                                                                  \
  X(int, c)                                                                  \
  X(DType, dtype)                                                            \
  X(Access, access)                                                          \
  X(bool, varies) /* From row to row. The rest is worked out only once. */   \
  X(int, word)    /* Of its constant, or of its address and then strides. */ \
  X(int, field)   /* The first of a reduction's tally. */

#define ZOO_TAPE_FIELDS(X)                                      \
  X(bool, is_integer)                                           \
  X(bool, is_large) /* Its offsets need 64 bits. */             \
  X(int, width)     /* A thread's columns. */                   \
  X(int, depth)     /* The rows that a thread loads at once. */ \
  X(int, rank)                                                  \
  X(int, sizes)  /* The word at which they start. */            \
  X(int, fields) /* Of all its tallies. */

#define ZOO_MEMBER(type, name) type name;
struct Step {
  ZOO_STEP_FIELDS(ZOO_MEMBER)
};
struct Tape {
  ZOO_TAPE_FIELDS(ZOO_MEMBER)
};
#undef ZOO_MEMBER

constexpr bool is_reduction(Op op) { return op == Op::sum || op == Op::moments; }
constexpr int fields_of(Op op) { return op == Op::moments ? 3 : op == Op::sum; }

// The first words. A block is `lanes` rows of `packs` threads, and works on a tile of columns.
// Each of the `tiles` is shared among `bands` blocks.
enum Word { kRows, kColumns, kPacks, kLanes, kTiles, kBands, kTallies, kArrivals, kHeaderWords };

// A tile that has reductions has at most this many columns.
constexpr int kTallyColumns = 32;
constexpr int kReductionPhases = 6, kPhasesOfOneBand = 3;

template <Op kOp>
struct Formula;

#define ZOO_DEFINE(name, formula)                                                              \
  template <>                                                                                  \
  struct Formula<Op::name> {                                                                   \
    template <class T>                                                                         \
    ZOO_DEVICE static T of([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { \
      return formula;                                                                          \
    }                                                                                          \
  };
ZOO_FORMULAS(ZOO_DEFINE)
#undef ZOO_DEFINE

}  // namespace zoo::cuda
