// The qualifier of every per-element function.
#pragma once

// Internal linkage keeps each instruction set's copy apart.
#define ZOO_FORMULA [[gnu::always_inline]] static inline
