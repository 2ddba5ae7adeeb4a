#include "cuda/dnn_graph.h"

#include <algorithm>
#include <numeric>

namespace zoo::cuda {
namespace {

// An engine that wants more is taken only if there is no other.
constexpr size_t kModestWorkspace = 256 << 20;

// Deprecated in favour of describing a device that is not at hand; this one is.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
constexpr auto kGraphHandle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
constexpr auto kPlanHandle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

bool is_unwanted(cudnnBackendNumericalNote_t note, bool allows_tensor_cores) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:  // For float32 they mean TF32.
      return !allows_tensor_cores;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:  // A resumed run would differ.
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
    case CUDNN_NUMERICAL_NOTE_FFT:  // One NaN or one large value spoils the whole image.
      return true;
    default:
      return false;
  }
}

// Engine configurations, likely best first.
std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  const cudnnStatus_t status = cudnnBackendFinalize(heuristics.get());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
  check(status, "cuDNN's heuristics");
  int64_t count = 0;
  ZOO_CHECK(cudnnBackendGetAttribute, heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
  if (count == 0) return {};
  return heuristics.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  ZOO_CHECK(cudnnBackendCreateDescriptor, type, &created);
  raw_.reset(created, Destroyer<cudnnBackendDestroyDescriptor>());
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, Descriptor part) {
  const cudnnBackendDescriptor_t raw = part.get();
  ZOO_CHECK(cudnnBackendSetAttribute, get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
  parts_.push_back(std::move(part));
  return *this;
}

Descriptor& Descriptor::finalize() {
  ZOO_CHECK(cudnnBackendFinalize, get());
  return *this;
}

std::vector<Descriptor> Descriptor::parts(cudnnBackendAttributeName_t name,
                                          cudnnBackendDescriptorType_t type, int64_t most) const {
  // The caller creates them, and cuDNN fills them in.
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> raw;
  for (int64_t i = 0; i < most; ++i) raw.push_back(found.emplace_back(type).get());
  int64_t count = 0;
  ZOO_CHECK(cudnnBackendGetAttribute, get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
            raw.data());
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

Descriptor channels_last(DType dtype, const std::vector<int64_t>& shape, int64_t argument) {
  const int64_t channels = shape[1], line = shape[3] * channels;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, dnn_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, std::vector<int64_t>{shape[2] * line, 1, line, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, argument + 1)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kAlignment})
      .finalize();
}

DnnPlan::DnnPlan(const Descriptor& operation, bool allows_tensor_cores, int64_t offer)
    : graph_(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
      plan_(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
  graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation).set(kGraphHandle, dnn_handle()).finalize();
  if (offer >= 0) {
    const auto offers = candidates(graph_, CUDNN_HEUR_MODE_A);
    if (offer < std::ssize(offers) && try_config(offers[offer], allows_tensor_cores)) return;
    throw Error("cuDNN no longer offers the engine that tuning chose. Delete the tuning's folder.");
  }
  for (const size_t limit : {kModestWorkspace, SIZE_MAX}) {
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& config : candidates(graph_, mode)) {
        if (try_config(config, allows_tensor_cores) && workspace_bytes() <= limit) return;
      }
    }
  }
  throw Error(
      "cuDNN has no repeatable engine for a convolution of this shape and type on this GPU. Try "
      "another precision, or a smaller batch." +
      refusal_);
}

bool DnnPlan::try_config(const Descriptor& config, bool allows_tensor_cores) {
  const Descriptor engine =
      config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  for (const auto note : engine.values<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
    if (is_unwanted(note, allows_tensor_cores)) return false;
  }
  engine_ = engine.values<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).at(0);
  plan_ = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan_.set(kPlanHandle, dnn_handle()).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  // The heuristics also offer engines that cannot be built for this problem.
  const cudnnStatus_t status = cudnnBackendFinalize(plan_.get());
  if (status != CUDNN_STATUS_SUCCESS) refusal_ = " The last one gave " + describe(status);
  return status == CUDNN_STATUS_SUCCESS;
}

size_t DnnPlan::workspace_bytes() const {
  return plan_.values<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0);
}

void DnnPlan::run(std::span<void* const> arguments, void* workspace) const {
  std::vector<int64_t> ids(arguments.size());
  std::iota(ids.begin(), ids.end(), 1);
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, std::vector(arguments.begin(), arguments.end()))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
  ZOO_CHECK(cudnnBackendExecute, dnn_handle(), plan_.get(), pack.get());
}

}  // namespace zoo::cuda
