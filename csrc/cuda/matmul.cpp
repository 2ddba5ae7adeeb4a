// Batched matrix products through cuBLASLt. Arguments: left, right and result, dense and of one
// type.
#include <cublasLt.h>

#include <numeric>

#include "cuda/kernels.h"
#include "cuda/runtime.h"

namespace zoo::cuda {

template <>
std::string describe(cublasStatus_t status) {
  return cublasLtGetStatusString(status);
}

namespace {

constexpr uint64_t kMostWorkspace = 32 << 20;  // What NVIDIA recommends from Hopper on.

cublasLtHandle_t handle() {
  shared_stream();  // A handle serves the device that is current.
  static const cublasLtHandle_t kHandle = [] {
    cublasLtHandle_t created = nullptr;
    ZOO_CHECK(cublasLtCreate, &created);
    return created;
  }();
  return kHandle;
}

// Dense row-major matrices, which cuBLASLt sees as their column-major transposes.
class Matrices {
 public:
  Matrices(DType dtype, int64_t batch, int64_t rows, int64_t columns) {
    const cudaDataType type = dtype == DType::float32    ? CUDA_R_32F
                              : dtype == DType::bfloat16 ? CUDA_R_16BF
                                                         : CUDA_R_16F;
    cublasLtMatrixLayout_t layout = nullptr;
    ZOO_CHECK(cublasLtMatrixLayoutCreate, &layout, type, columns, rows, columns);
    layout_.reset(layout);
    if (batch == 1) return;
    if (batch > INT32_MAX) throw Error("matmul: a GPU takes at most 2**31 - 1 matrices at once");
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t(batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{rows * columns});
    alignment = uint32_t(std::gcd(int64_t{kAlignment}, rows * columns * size_of(dtype)));
  }

  cublasLtMatrixLayout_t get() const { return layout_.get(); }

  uint32_t alignment = kAlignment;  // Of every matrix, in bytes.

 private:
  template <class Value>
  void set(cublasLtMatrixLayoutAttribute_t name, Value value) {
    ZOO_CHECK(cublasLtMatrixLayoutSetAttribute, get(), name, &value, sizeof(value));
  }

  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout_;
};

// A factor of `rows` by `columns`, which memory may hold transposed.
Matrices factor(const KernelSpec& spec, int side, int64_t rows, int64_t columns) {
  if (spec.get("transposed", side)) std::swap(rows, columns);
  return {DType(spec.get("precision")), spec.get("sizes", 0), rows, columns};
}

// In cuBLASLt's terms it computes the result's transpose: A is the right factor, and B the left.
class Matmul : public Kernel {
 public:
  Matmul(const KernelSpec& spec, int64_t rows, int64_t columns, int64_t depth)
      : left_(factor(spec, 0, rows, depth)),
        right_(factor(spec, 1, depth, columns)),
        result_(DType(spec.get("precision")), spec.get("sizes", 0), rows, columns) {
    const bool is_tf32 = DType(spec.get("precision")) == DType::float32 && spec.get("tf32");
    cublasLtMatmulDesc_t product = nullptr;
    ZOO_CHECK(cublasLtMatmulDescCreate, &product,
              is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    product_.reset(product);
    for (const int side : {0, 1}) {
      const int32_t turn = spec.get("transposed", side) ? CUBLAS_OP_T : CUBLAS_OP_N;
      ZOO_CHECK(cublasLtMatmulDescSetAttribute, product,
                side ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, &turn,
                sizeof(turn));
    }
    choose();
    algorithm = is_tf32 ? "cuBLASLt TF32" : "cuBLASLt";
    executed_flops = 2. * double(spec.get("sizes", 0) * rows) * double(columns * depth);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    const float one = 1, zero = 0;  // Read at once, so a graph does not keep their addresses.
    ZOO_CHECK(cublasLtMatmul, handle(), product_.get(), &one, arguments[1], right_.get(),
              arguments[0], left_.get(), &zero, arguments[2], result_.get(), arguments[2],
              result_.get(), &choice_.algo, workspace, workspace_bytes, stream());
  }

 private:
  void choose() {
    cublasLtMatmulPreference_t created = nullptr;
    ZOO_CHECK(cublasLtMatmulPreferenceCreate, &created);
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(created);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      ZOO_CHECK(cublasLtMatmulPreferenceSetAttribute, created, name, &value, sizeof(value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
    // The other schemes add partial products in 16 bits.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, right_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, left_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_.alignment);
    int found = 0;
    ZOO_CHECK(cublasLtMatmulAlgoGetHeuristic, handle(), product_.get(), right_.get(), left_.get(),
              result_.get(), result_.get(), created, 1, &choice_, &found);
    check(found ? choice_.state : CUBLAS_STATUS_NOT_SUPPORTED, "the choice of a matrix product");
    workspace_bytes = choice_.workspaceSize;
  }

  Matrices left_, right_, result_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return std::make_unique<Matmul>(spec, spec.get("sizes", 1), spec.get("sizes", 2),
                                  spec.get("sizes", 3));
}

}  // namespace zoo::cuda
