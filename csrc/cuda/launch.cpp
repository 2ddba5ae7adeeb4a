#include "cuda/launch.h"

namespace zoo::cuda {

void launch_function(const Grid& grid, const void* function, void** parameters) {
  if (grid.blocks > INT32_MAX) throw Error("a tensor is too large for one kernel");
  // From Hopper on, a kernel can start while those before it end. See run_phases.
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(unsigned(grid.blocks)), dim3(grid.threads), grid.shared_bytes, stream(), &early,
      capability() >= 90};
  check(cudaLaunchKernelExC(&config, function, parameters), "a kernel's launch");
}

}  // namespace zoo::cuda
