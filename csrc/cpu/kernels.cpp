#include "cpu/kernels.h"

#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {

const KernelTable& table() {
#define ZOO_ENTRY(name) {#name, prepare_##name},
  static const KernelTable kTable{{ZOO_KERNELS(ZOO_ENTRY)}, kHasBfloat16, spin_multipliers};
  return kTable;
}

}  // namespace zoo::ZOO_ISA
