// Chains: runs of cheap ops whose values stay in registers. A tile of values is handed from link
// to link in the arguments of tail calls, and each link combines it with operands from memory.
#pragma once

#include <cstddef>

#include "core/program.h"
#include "cpu/blocks.h"

namespace zoo::ZOO_ISA {

// Where a block of values starts. Both distances are in bytes.
struct Place {
  std::byte* data;
  int64_t row_stride;
  int64_t ahead;  // From a value to the memory that is worth fetching when that value is used.
};

// How a link finds an operand's values.
enum class Form {
  floats,
  bfloat16s,
  row,     // Floats that all rows share.
  column,  // One float for each row.
  other,   // No link reads these.
};

struct LinkCode;

// `x` and `y` number the places of its operands, and `sums` that of its partial sums.
struct Link {
  const LinkCode* code;
  int x = 0, y = 0, sums = 0;
};

// Each of these gives null where no link takes operands of such forms.
const LinkCode* link_taking(Form x);
const LinkCode* link_putting(Form x);
// The held values are the formula's argument at `position`; x and y are its others, in order.
const LinkCode* link_applying(Op op, int position, Form x, Form y);
const LinkCode* link_summing();
const LinkCode* link_summing_products(Form x);
const LinkCode* link_summing_deviations(Form x);  // Held * (x - y), where y is a row.
// Its sums have four rows: a count, a pivot, and the sums of (value - pivot) and of its square.
const LinkCode* link_summing_moments();
const LinkCode* link_ending();

// Whether there are links for `op`, given operands that are floats.
inline bool is_linkable(Op op) { return link_applying(op, 0, Form::floats, Form::floats); }

void run_chain(const Link* first, const Place* places, int64_t rows, int64_t columns);

}  // namespace zoo::ZOO_ISA
