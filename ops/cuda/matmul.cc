// Products through cuBLASLt. Unlike plain cuBLAS it allocates no workspace of its own and keeps no
// stream in its handle, so one handle serves a card and each slice pays for its own workspace.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "tessera/base/exit_guard.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"
#include "tessera/ops/cuda/plain_product.h"
#include "tessera/ops/kernels/entry_points.h"

#define TESSERA_LT(function, ...) \
  TESSERA_RETURN_IF_ERROR(LtStatus(Api().function(__VA_ARGS__), #function))

namespace tessera::internal::cuda {
namespace {

constexpr size_t kLargestWorkspace = size_t{32} << 20;
constexpr size_t kMostPlans = 512;

std::vector<std::string> LibraryPaths() {
  const std::string name = absl::StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR);
  const char* home = std::getenv("CUDA_HOME");
  return {name, absl::StrCat(home != nullptr ? home : "/usr/local/cuda", "/lib64/", name)};
}

struct LtApi {
  SharedLibrary library{LibraryPaths()};
  TESSERA_FUNCTION(cublasLtCreate);
  TESSERA_FUNCTION(cublasLtGetStatusString);
  TESSERA_FUNCTION(cublasLtMatmul);
  TESSERA_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  TESSERA_FUNCTION(cublasLtMatmulDescInit_internal);
  TESSERA_FUNCTION(cublasLtMatmulDescSetAttribute);
  TESSERA_FUNCTION(cublasLtMatrixLayoutInit_internal);
  TESSERA_FUNCTION(cublasLtMatrixLayoutSetAttribute);
  TESSERA_FUNCTION(cublasLtMatmulPreferenceInit_internal);
  TESSERA_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
};

const LtApi& Api() {
  static const auto* const api = new LtApi;
  return *api;
}

absl::Status LtStatus(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return Error(status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                                    : absl::StatusCode::kInternal,
               call, " failed: ", Api().cublasLtGetStatusString(status),
               ". Check that the card has memory free outside all reserves.");
}

// A handle binds to the context that is current, which is the card's own during a launch.
absl::StatusOr<cublasLtHandle_t> HandleFor(int ordinal) {
  struct Handles {
    std::mutex mutex;
    std::map<int, cublasLtHandle_t> by_card;
  };
  static auto* const handles = new Handles;
  const std::lock_guard lock(handles->mutex);
  cublasLtHandle_t& handle = handles->by_card[ordinal];
  if (handle == nullptr) TESSERA_LT(cublasLtCreate, &handle);
  return handle;
}

// All that decides which algorithm serves.
struct Problem {
  auto operator<=>(const Problem&) const = default;

  int64_t m, n, k, batch, a_stride, b_stride;
  size_t workspace;
  uint32_t alignment;
  int ordinal, sm_count;
  DType dtype;
  bool transpose_a, transpose_b, tf32;
};

// The descriptors live in place, so that nothing has to call the library to destroy them.
struct Plan {
  cublasLtHandle_t handle;
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a, b, c;
  cublasLtMatmulAlgo_t algorithm;
  bool has_run = false;
};

cudaDataType DataType(DType dtype) {
  constexpr cudaDataType kTypes[] = {CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF};
  return kTypes[static_cast<int>(dtype)];
}

// cuBLAS is column-major, so to it a stored [rows, columns] matrix is its own transpose.
absl::Status Describe(const Problem& p, int64_t rows, int64_t columns, int64_t matrices_apart,
                      cublasLtMatrixLayoutOpaque_t& layout) {
  TESSERA_LT(cublasLtMatrixLayoutInit_internal, &layout, sizeof(layout), DataType(p.dtype), columns,
             rows, columns);
  if (p.batch == 1) return absl::OkStatus();
  const auto count = static_cast<int32_t>(p.batch);
  const int64_t stride = matrices_apart * rows * columns;
  TESSERA_LT(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
             sizeof(count));
  TESSERA_LT(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             &stride, sizeof(stride));
  return absl::OkStatus();
}

absl::Status DescribeOperation(const Problem& p, cublasLtMatmulDescOpaque_t& operation) {
  const bool wide = p.dtype == DType::kFloat64;
  const cublasComputeType_t compute = wide     ? CUBLAS_COMPUTE_64F
                                      : p.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                               : CUBLAS_COMPUTE_32F;
  TESSERA_LT(cublasLtMatmulDescInit_internal, &operation, sizeof(operation), compute,
             wide ? CUDA_R_64F : CUDA_R_32F);
  // It computes the transpose of the product, so b comes first.
  const std::pair<cublasLtMatmulDescAttributes_t, int32_t> settings[] = {
      {CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N},
      {CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N},
      {CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, p.sm_count}};
  for (const auto& [attribute, value] : settings) {
    TESSERA_LT(cublasLtMatmulDescSetAttribute, &operation, attribute, &value, sizeof(value));
  }
  return absl::OkStatus();
}

absl::Status ChooseAlgorithm(const Problem& p, Plan& plan) {
  cublasLtMatmulPreferenceOpaque_t preference;
  TESSERA_LT(cublasLtMatmulPreferenceInit_internal, &preference, sizeof(preference));
  TESSERA_LT(cublasLtMatmulPreferenceSetAttribute, &preference,
             CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &p.workspace, sizeof(p.workspace));
  // Partial sums stay in the compute type, so halves accumulate in float throughout.
  const uint32_t schemes = SizeOf(p.dtype) == 2 ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                : CUBLASLT_REDUCTION_SCHEME_MASK;
  const std::pair<cublasLtMatmulPreferenceAttributes_t, uint32_t> settings[] = {
      {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p.alignment},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p.alignment},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p.alignment},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p.alignment}};
  for (const auto& [attribute, value] : settings) {
    TESSERA_LT(cublasLtMatmulPreferenceSetAttribute, &preference, attribute, &value, sizeof(value));
  }
  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  TESSERA_LT(cublasLtMatmulAlgoGetHeuristic, plan.handle, &plan.operation, &plan.b, &plan.a,
             &plan.c, &plan.c, &preference, 1, &best, &found);
  plan.algorithm = best.algo;
  return LtStatus(found > 0 ? best.state : CUBLAS_STATUS_NOT_SUPPORTED, "choosing an algorithm");
}

absl::StatusOr<Plan*> PlanFor(const Problem& p) {
  thread_local std::map<Problem, Plan> plans;
  if (const auto known = plans.find(p); known != plans.end()) return &known->second;
  if (!Api().library.status().ok()) {
    return Error(absl::StatusCode::kUnavailable, "cuBLAS cannot be loaded (",
                 Api().library.status().message(),
                 "). Install it, and set CUDA_HOME or LD_LIBRARY_PATH to find it.");
  }
  Plan plan;
  TESSERA_ASSIGN_OR_RETURN(plan.handle, HandleFor(p.ordinal));
  TESSERA_RETURN_IF_ERROR(DescribeOperation(p, plan.operation));
  TESSERA_RETURN_IF_ERROR(
      Describe(p, p.transpose_a ? p.k : p.m, p.transpose_a ? p.m : p.k, p.a_stride, plan.a));
  TESSERA_RETURN_IF_ERROR(
      Describe(p, p.transpose_b ? p.n : p.k, p.transpose_b ? p.k : p.n, p.b_stride, plan.b));
  TESSERA_RETURN_IF_ERROR(Describe(p, p.m, p.n, 1, plan.c));
  TESSERA_RETURN_IF_ERROR(ChooseAlgorithm(p, plan));
  if (plans.size() == kMostPlans) plans.clear();
  return &(plans[p] = plan);
}

}  // namespace

// Room for the partial sums of a split product, unless the slice is short of memory.
size_t MatMulScratch(const KernelContext& c) {
  const size_t operands = c.input(0).bytes() + c.input(1).bytes();
  if (!kFloatingTypes.contains(c.output().dtype) || operands < (size_t{32} << 10)) return 0;
  size_t bytes = size_t{1} << 20;
  while (bytes < kLargestWorkspace && bytes < 64 * c.output().bytes()) bytes *= 2;
  while (bytes > c.scratch_bytes / 4) bytes /= 2;
  return bytes < (size_t{1} << 20) ? 0 : bytes;
}

absl::Status MatMul(const KernelContext& c) {
  const Product p(c);
  const DType dtype = c.output().dtype;
  if (!p.SuitsBlas(dtype)) return MultiplyPlainly(p, c);
  const auto element = static_cast<int64_t>(SizeOf(dtype));
  // The innermost batch axis is one strided call; the others are a loop.
  for (int64_t matrix = 0; matrix < p.batch.Count(); matrix += p.batch.inner()) {
    int64_t at[2];
    p.batch.Offsets(matrix, at);
    const char* a = c.input(0).as<char>() + at[0] * p.m * p.k * element;
    const char* b = c.input(1).as<char>() + at[1] * p.k * p.n * element;
    char* out = c.output().as<char>() + matrix * p.m * p.n * element;
    const uintptr_t addresses = 256 | uintptr_t(a) | uintptr_t(b) | uintptr_t(out);
    TESSERA_ASSIGN_OR_RETURN(
        Plan* const plan,
        PlanFor({p.m, p.n, p.k, p.batch.inner(), p.batch.inner_stride(0), p.batch.inner_stride(1),
                 c.scratch_bytes, static_cast<uint32_t>(addresses & -addresses), c.cuda.ordinal,
                 c.cuda.sm_count, dtype, p.transpose_a, p.transpose_b,
                 dtype == DType::kFloat32 && c.attrs.Get<bool>("allow_tf32")}));
    constexpr double kZero = 0;
    constexpr double kWideOne = 1;
    constexpr float kOne = 1;
    const void* one = dtype == DType::kFloat64 ? static_cast<const void*>(&kWideOne) : &kOne;
    TESSERA_LT(cublasLtMatmul, plan->handle, &plan->operation, one, b, &plan->b, a, &plan->a,
               &kZero, out, &plan->c, out, &plan->c, &plan->algorithm, c.scratch, c.scratch_bytes,
               static_cast<cudaStream_t>(c.cuda.stream));
    if (!std::exchange(plan->has_run, true)) GuardAgainstNewExitHandlers();
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal::cuda
