// cuDNN's graph API, in which everything is a descriptor: attributes are set, and it is finalised.
#pragma once

#include <span>
#include <vector>

#include "cuda/dnn.h"

namespace zoo::cuda {

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return raw_.get(); }

  // A value's C++ type decides the type that cuDNN is told.
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Value>& values) {
    ZOO_CHECK(cudnnBackendSetAttribute, get(), name, type_of(Value{}), int64_t(values.size()),
              values.data());
    return *this;
  }
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, Value value) {
    return set(name, std::vector{value});
  }
  // It keeps `part` alive, since cuDNN does not say that it copies one.
  Descriptor& set(cudnnBackendAttributeName_t name, Descriptor part);

  Descriptor& finalize();

  // Up to `most` of an attribute's values.
  template <class Value>
  std::vector<Value> values(cudnnBackendAttributeName_t name, int64_t most = 1) const {
    std::vector<Value> found(most);
    ZOO_CHECK(cudnnBackendGetAttribute, get(), name, type_of(Value{}), most, &most, found.data());
    found.resize(std::min<size_t>(most, found.size()));
    return found;
  }
  std::vector<Descriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                int64_t most) const;

 private:
  static auto type_of(int64_t) { return CUDNN_TYPE_INT64; }
  static auto type_of(float) { return CUDNN_TYPE_FLOAT; }
  static auto type_of(void*) { return CUDNN_TYPE_VOID_PTR; }
  static auto type_of(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
  static auto type_of(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
  static auto type_of(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static auto type_of(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
  static auto type_of(cudnnBackendNumericalNote_t) { return CUDNN_TYPE_NUMERICAL_NOTE; }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> raw_;
};

// A dense channels-last tensor. `shape` is NCHW, and `argument` its place among the kernel's.
Descriptor channels_last(DType dtype, const std::vector<int64_t>& shape, int64_t argument);

// One operation, with an engine that cuDNN's heuristics offer and that is exact enough: the one at
// the place `offer`, or the first if that is negative.
class DnnPlan {
 public:
  DnnPlan(const Descriptor& operation, bool allows_tensor_cores, int64_t offer);

  size_t workspace_bytes() const;
  int64_t engine() const { return engine_; }
  void run(std::span<void* const> arguments, void* workspace) const;

 private:
  bool try_config(const Descriptor& config, bool allows_tensor_cores);

  Descriptor graph_, plan_;
  int64_t engine_ = -1;
  std::string refusal_;  // It tells a missing library or a faulted GPU from an unusual shape.
};

}  // namespace zoo::cuda
