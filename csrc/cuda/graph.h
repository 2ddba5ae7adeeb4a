// Recording work once, to replay it with one call.
#pragma once

#include <vector>

#include "cuda/runtime.h"

namespace zoo::cuda {

class Graph {
 public:
  // Records what enqueue(i) puts on stream(), for each step i in turn. A step waits only for the
  // earlier ones in awaited[i], so others may run beside it. One thread records at a time.
  Graph(const std::vector<std::vector<size_t>>& awaited,
        const std::function<void(size_t)>& enqueue);

  void launch() const;

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace zoo::cuda
