// Convolutions in cuDNN's graph API. The heuristics first offer engines that the back end must pass
// over, and each of those gives wrong results or cannot be built.
#include "dnn.h"

#include <cstring>
#include <map>
#include <memory>

namespace {

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<int, std::vector<int64_t>> numbers = {};
  std::map<int, std::shared_ptr<const Descriptor>> parts = {};

  int64_t number(int name, size_t i = 0) const { return numbers.at(name).at(i); }
  const Descriptor& part(int name) const { return *parts.at(name); }
};

Descriptor& of(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<Descriptor*>(descriptor);
}

enum Engine { kUnrepeatable, kUnbuildable, kTensorCores, kPlain };
constexpr int64_t kWorkspace = 1024;

// The type of each attribute that is not int64, as the documentation gives it.
const std::map<int, cudnnBackendAttributeType_t> kTypes{
    {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
    {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
    {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
    {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
    {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
    {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}};

struct Tensor {
  Tensor(const Descriptor& tensor, const Descriptor& pack)
      : shape(tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES)),
        alignment(tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)) {
    const int64_t type = tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    dtype = type == CUDNN_DATA_FLOAT  ? zoo::DType::float32
            : type == CUDNN_DATA_HALF ? zoo::DType::float16
                                      : zoo::DType::bfloat16;
    size_t place = 0;
    while (pack.number(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, place) !=
           tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID))
      ++place;
    address = reinterpret_cast<void*>(pack.number(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, place));
    values.resize(at(shape[0] - 1, shape[1] - 1, shape[2] - 1, shape[3] - 1) + 1);
  }

  int64_t at(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return n * strides[0] + c * strides[1] + y * strides[2] + x * strides[3];
  }

  std::vector<int64_t> shape, strides;
  size_t alignment;
  zoo::DType dtype;
  void* address;
  std::vector<double> values;
};

// Calls visit(x, w, y) for each product y += x * w.
template <class Visit>
void each_product(const Descriptor& geometry, Tensor& x, Tensor& w, Tensor& y, const Visit& visit) {
  const auto &before = geometry.numbers.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
             &after = geometry.numbers.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
             &step = geometry.numbers.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
             &gap = geometry.numbers.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  for (const int d : {0, 1}) {
    const int64_t room = x.shape[2 + d] + before[d] + after[d] - gap[d] * (w.shape[2 + d] - 1) - 1;
    if (y.shape[2 + d] != room / step[d] + 1) throw std::logic_error("a wrong output size");
  }
  if (geometry.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) {
    throw std::logic_error("a flipped filter");
  }
  const int64_t inputs = w.shape[1], outputs = w.shape[0] / (x.shape[1] / inputs);
  for (int64_t pixel = 0; pixel < y.shape[0] * y.shape[2] * y.shape[3]; ++pixel) {
    const int64_t q = pixel % y.shape[3], p = pixel / y.shape[3] % y.shape[2];
    const int64_t n = pixel / y.shape[3] / y.shape[2];
    for (int64_t tap = 0; tap < w.shape[2] * w.shape[3]; ++tap) {
      const int64_t r = tap / w.shape[3], s = tap % w.shape[3];
      const int64_t row = p * step[0] + r * gap[0] - before[0];
      const int64_t column = q * step[1] + s * gap[1] - before[1];
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
      for (int64_t k = 0; k < w.shape[0]; ++k) {
        double* image = &x.values[x.at(n, k / outputs * inputs, row, column)];
        double* filter = &w.values[w.at(k, 0, r, s)];
        double result = y.values[y.at(n, k, p, q)];
        for (int64_t c = 0; c < inputs; ++c) {
          visit(image[c * x.strides[1]], filter[c * w.strides[1]], result);
        }
        y.values[y.at(n, k, p, q)] = result;
      }
    }
  }
}

bool needs_missing_bfloat16(const Descriptor& descriptor) {
  for (const auto& [name, part] : descriptor.parts) {
    if (needs_missing_bfloat16(*part)) return true;
  }
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  return gpu.major < 8 && descriptor.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR &&
         descriptor.number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16;
}

void convolve(const Descriptor& engine, const Descriptor& pack) {
  const Descriptor& op =
      engine.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const bool is_forward = op.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  const bool is_data = op.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
#define PART(forward, data, filter)                                       \
  op.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##forward \
          : is_data  ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##data   \
                     : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##filter)
  Tensor x(PART(X, DX, X), pack), w(PART(W, W, DW), pack), y(PART(Y, DY, DY), pack);
  const Descriptor& geometry = PART(CONV_DESC, CONV_DESC, CONV_DESC);
  Tensor& out = is_forward ? y : (is_data ? x : w);

  const int64_t index = engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  if (index == kUnrepeatable) throw std::logic_error("a nondeterministic engine");
  emulator::write(reinterpret_cast<void*>(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
                  zoo::DType::uint8, std::vector<double>(kWorkspace, 255), 128);
  for (Tensor* in : {&x, &w, &y}) {
    if (in == &out) continue;
    if (in->dtype != out.dtype) throw std::logic_error("tensors of different types");
    in->values = emulator::read(in->address, in->dtype, in->values.size(), in->alignment);
    if (index == kTensorCores) emulator::round_to_tf32(in->values);
  }
  if (is_forward) {
    each_product(geometry, x, w, y, [](double a, double b, double& c) { c += a * b; });
  } else if (is_data) {
    each_product(geometry, x, w, y, [](double& a, double b, double c) { a += b * c; });
  } else {
    each_product(geometry, x, w, y, [](double a, double& b, double c) { b += a * c; });
  }
  emulator::write(out.address, out.dtype, out.values, out.alignment);
}

}  // namespace

size_t cudnnGetVersion() { return 0; }
const char* cudnnGetErrorString(cudnnStatus_t) { return "an emulated cuDNN error"; }
void cudnnGetLastErrorString(char*, size_t) {}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &of(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  if (of(descriptor).is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const Descriptor& part = of(*static_cast<const cudnnBackendDescriptor_t*>(values));
    of(descriptor).parts[name] = std::make_shared<Descriptor>(part);
    return part.is_final ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  }
  if (type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_FLOAT) return CUDNN_STATUS_SUCCESS;
  if (type != (kTypes.contains(name) ? kTypes.at(name) : CUDNN_TYPE_INT64)) {
    return CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE;
  }
  const size_t size = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ? 8 : 4;
  auto& numbers = of(descriptor).numbers[name] = std::vector<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&numbers[i], static_cast<const char*>(values) + i * size, size);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& self = of(descriptor);
  if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
              .part(CUDNN_ATTR_ENGINECFG_ENGINE)
              .number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == kUnbuildable) {
    return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  }
  self.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t most, int64_t* count,
                                       void* values) {
  const Descriptor& self = of(descriptor);
  if (!self.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  auto* parts = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const bool is_fallback = self.number(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
    *count = is_fallback ? 1 : kPlain;
    if (needs_missing_bfloat16(self)) *count = 0;
    for (int64_t i = 0; i < std::min(most, *count); ++i) {
      of(parts[i]).is_final = true;
      of(parts[i]).parts[CUDNN_ATTR_ENGINECFG_ENGINE] = std::make_shared<Descriptor>(
          Descriptor{CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                     true,
                     {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {is_fallback ? int64_t{kPlain} : i}}},
                     {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
                       self.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)}}});
    }
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    of(parts[0]) = self.part(name);
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const int64_t index = self.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    *count = index == kUnrepeatable || index == kTensorCores;
    *static_cast<cudnnBackendNumericalNote_t*>(values) =
        index == kTensorCores ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
                              : CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  } else {
    *static_cast<int64_t*>(values) =
        name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE ? kWorkspace : self.number(name);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  if (!of(plan).is_final || !of(pack).is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  const Descriptor& config = of(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  emulator::enqueue(handle->stream, [engine = config.part(CUDNN_ATTR_ENGINECFG_ENGINE),
                                     pointers = of(pack)] { convolve(engine, pointers); });
  return CUDNN_STATUS_SUCCESS;
}
