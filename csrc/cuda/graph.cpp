#include "cuda/graph.h"

#include <set>

namespace zoo::cuda {
namespace {

using Nodes = std::vector<cudaGraphNode_t>;

// What the next work to be recorded would wait for.
Nodes frontier() {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  ZOO_CHECK(cudaStreamGetCaptureInfo, stream(), &status, nullptr, nullptr, &nodes, &edges, &count);
  return {nodes, nodes + count};
}

void record(const std::vector<std::vector<size_t>>& awaited,
            const std::function<void(size_t)>& enqueue) {
  std::vector<Nodes> ends;
  for (size_t step = 0; step < awaited.size(); ++step) {
    std::set<cudaGraphNode_t> distinct;
    for (const size_t other : awaited[step])
      distinct.insert(ends[other].begin(), ends[other].end());
    Nodes before(distinct.begin(), distinct.end());
    ZOO_CHECK(cudaStreamUpdateCaptureDependencies, stream(), before.data(), nullptr, before.size(),
              cudaStreamSetCaptureDependencies);
    enqueue(step);
    ends.push_back(frontier());
  }
}

}  // namespace

Graph::Graph(const std::vector<std::vector<size_t>>& awaited,
             const std::function<void(size_t)>& enqueue) {
  const auto graph = capture([&] { record(awaited, enqueue); });
  cudaGraphExec_t executable = nullptr;
  ZOO_CHECK(cudaGraphInstantiate, &executable, graph.get(), 0);
  executable_.reset(executable);
}

void Graph::launch() const { ZOO_CHECK(cudaGraphLaunch, executable_.get(), shared_stream()); }

}  // namespace zoo::cuda
