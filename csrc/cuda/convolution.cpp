// The three passes of a convolution through cuDNN, on dense channels-last tensors of one type.
#include "cuda/dnn_graph.h"
#include "cuda/kernels.h"

namespace zoo::cuda {
namespace {

enum Role { kImages, kFilters, kResults };  // A gradient has the role of what it belongs to.

struct Pass {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t geometry, alpha, beta;
  struct {
    Role role;
    cudnnBackendAttributeName_t name;
  } arguments[3];
};

#define ZOO_PASS(type, name, first, first_name, second, second_name, third, third_name) \
  Pass {                                                                                \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR,                            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_CONV_DESC,                            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_ALPHA,                                \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_BETA, {                               \
      {first, CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_##first_name},                  \
          {second, CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_##second_name}, {          \
        third, CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_##third_name                   \
      }                                                                                 \
    }                                                                                   \
  }

constexpr Pass kForward = ZOO_PASS(FORWARD, FORWARD, kFilters, W, kImages, X, kResults, Y);
constexpr Pass kInputGrad =
    ZOO_PASS(BACKWARD_DATA, BWD_DATA, kFilters, W, kResults, DY, kImages, DX);
constexpr Pass kWeightGrad =
    ZOO_PASS(BACKWARD_FILTER, BWD_FILTER, kImages, X, kResults, DY, kFilters, DW);

// cuDNN infers the groups from the channels of the images and of the filters.
std::vector<int64_t> shape_of(const KernelSpec& spec, Role role) {
  if (role != kFilters) return spec.list(role == kImages ? "input_shape" : "output_shape");
  return {spec.get("output_shape", 1), spec.get("input_shape", 1) / spec.get("groups"),
          spec.get("window", 0), spec.get("window", 1)};
}

Descriptor operation_of(const KernelSpec& spec, const Pass& pass) {
  Descriptor geometry(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  geometry.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spec.list("padding"))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spec.list("padding"))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, spec.list("dilation"))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spec.list("stride"))
      .finalize();
  Descriptor operation(pass.operation);
  int64_t place = 0;
  for (const auto [role, name] : pass.arguments) {
    operation.set(name, channels_last(DType(spec.get("precision")), shape_of(spec, role), place++));
  }
  return operation.set(pass.geometry, geometry).set(pass.alpha, 1.f).set(pass.beta, 0.f).finalize();
}

class Convolution : public Kernel {
 public:
  Convolution(const KernelSpec& spec, const Pass& pass)
      : plan_(operation_of(spec, pass),
              DType(spec.get("precision")) != DType::float32 || spec.get("tf32"),
              spec.settings.contains("offer") ? spec.get("offer") : -1) {
    workspace_bytes = plan_.workspace_bytes();
    algorithm = "cuDNN engine " + std::to_string(plan_.engine());
    executed_flops = 2. / double(spec.get("output_shape", 1));
    for (const Role role : {kFilters, kResults}) {
      for (const int64_t size : shape_of(spec, role)) executed_flops *= double(size);
    }
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    plan_.run({arguments, 3}, workspace);
  }

 private:
  DnnPlan plan_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_conv2d(const KernelSpec& spec) {
  return std::make_unique<Convolution>(spec, kForward);
}

std::unique_ptr<Kernel> prepare_conv2d_input_grad(const KernelSpec& spec) {
  return std::make_unique<Convolution>(spec, kInputGrad);
}

std::unique_ptr<Kernel> prepare_conv2d_weight_grad(const KernelSpec& spec) {
  return std::make_unique<Convolution>(spec, kWeightGrad);
}

}  // namespace zoo::cuda
