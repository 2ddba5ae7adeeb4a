// cuBLASLt's matrix product, from its documentation: column-major, with attributes of stated sizes.
#include <cublasLt.h>

#include <cstring>
#include <map>

#include "device.h"

namespace {

// Any of the three kinds of descriptor.
struct Attributes {
  std::map<int, int64_t> values;
  zoo::DType dtype{};
  int64_t rows = 0, columns = 0, leading = 0;
  cublasComputeType_t compute{};

  int64_t get(int name, int64_t usual) const {
    return values.contains(name) ? values.at(name) : usual;
  }
  int64_t batch() const { return get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); }
  int64_t stride() const { return get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0); }
  int64_t extent() const { return (batch() - 1) * stride() + (columns - 1) * leading + rows; }
};

Attributes& of(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

template <class Handle>
cublasStatus_t create(Handle* handle, Attributes attributes) {
  *handle = reinterpret_cast<Handle>(new Attributes(std::move(attributes)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* descriptor) {
  delete &of(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* descriptor, int name, const void* value, size_t bytes, bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(of(descriptor).values[name] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

constexpr size_t kWorkspace = 1024;

}  // namespace

size_t cublasLtGetVersion() { return 0; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "an emulated cuBLASLt error"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const std::map<cudaDataType, zoo::DType> types{{CUDA_R_32F, zoo::DType::float32},
                                                 {CUDA_R_16BF, zoo::DType::bfloat16},
                                                 {CUDA_R_16F, zoo::DType::float16}};
  if (leading < int64_t(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout, {{}, types.at(type), int64_t(rows), int64_t(columns), leading});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  if (scale != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(product, {{}, {}, 0, 0, 0, compute});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, {});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return destroy(product); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t p) { return destroy(p); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return set(layout, name, value, bytes, name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set(product, name, value, bytes, false);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(preference, name, value, bytes, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

// The algorithm remembers the alignments that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  results[0] = {};
  results[0].workspaceSize = kWorkspace;
  results[0].algo.data[0] = of(preference).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256);
  results[0].algo.data[1] = of(preference).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 256);
  results[0].algo.data[2] = of(preference).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256);
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout,
                              const void* b_data, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void*, cublasLtMatrixLayout_t, void* d_data,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Attributes a = of(a_layout), b = of(b_layout), d = of(d_layout);
  const bool turns_a = of(product).get(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N) == CUBLAS_OP_T;
  const bool turns_b = of(product).get(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N) == CUBLAS_OP_T;
  const bool is_tf32 = of(product).compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const int64_t depth = turns_a ? a.rows : a.columns;
  if ((turns_a ? a.columns : a.rows) != d.rows || (turns_b ? b.rows : b.columns) != d.columns ||
      (turns_b ? b.columns : b.rows) != depth || a.batch() != d.batch() || b.batch() != d.batch() ||
      *static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0 ||
      workspace_bytes < kWorkspace) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  emulator::enqueue(stream, [=, promised = *algorithm] {
    emulator::write(workspace, zoo::DType::uint8, std::vector<double>(kWorkspace, 255), 256);
    auto left = emulator::read(a_data, a.dtype, a.extent(), promised.data[0]);
    auto right = emulator::read(b_data, b.dtype, b.extent(), promised.data[1]);
    if (is_tf32) emulator::round_to_tf32(left), emulator::round_to_tf32(right);
    std::vector<double> result(d.extent());
    for (int64_t n = 0; n < d.batch(); ++n) {
      for (int64_t j = 0; j < d.columns; ++j) {
        for (int64_t i = 0; i < d.rows; ++i) {
          double sum = 0;
          for (int64_t k = 0; k < depth; ++k) {
            sum += left[n * a.stride() + (turns_a ? k + i * a.leading : i + k * a.leading)] *
                   right[n * b.stride() + (turns_b ? j + k * b.leading : k + j * b.leading)];
          }
          result[n * d.stride() + i + j * d.leading] = sum;
        }
      }
    }
    emulator::write(d_data, d.dtype, result, promised.data[2]);
  });
  return CUBLAS_STATUS_SUCCESS;
}
