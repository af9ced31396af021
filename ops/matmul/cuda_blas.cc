// Products through cuBLASLt. Unlike plain cuBLAS it allocates no workspace of its own and keeps no
// stream in its handle, so one handle serves a card and each slice pays for its own workspace.
#include <cublasLt.h>

#include <atomic>
#include <memory>

#include "tessera/base/exit_guard.h"
#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"
#include "tessera/device/kernel_plans.h"
#include "tessera/ops/matmul/kernels.h"

#define TESSERA_LT(function, ...) \
  TESSERA_RETURN_IF_ERROR(LtStatus(Api().function(__VA_ARGS__), #function))

namespace tessera::internal::cuda {
namespace {

constexpr size_t kLargestWorkspace = size_t{32} << 20;

struct LtApi {
  SharedLibrary library{absl::StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR)};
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
  static constinit MadeOnce<const LtApi> api;
  return api.Get();
}

absl::Status LtStatus(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return Error(status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                                    : absl::StatusCode::kInternal,
               call, " failed: ", Api().cublasLtGetStatusString(status),
               ". Check that the card has memory free outside all reserves.");
}

// A handle binds to the context that is current, which is the card's own while a plan is made.
absl::StatusOr<void*> CreateHandle() {
  cublasLtHandle_t handle = nullptr;
  TESSERA_LT(cublasLtCreate, &handle);
  return handle;
}

// Everything that the choice of algorithm depends on. This is the key of the cached plan.
struct Problem {
  int64_t m, n, k, batch, a_stride, b_stride;
  size_t workspace;
  uint32_t alignment;
  int16_t sm_count;
  DType dtype;
  uint8_t flags;

  enum Flag : uint8_t { kTransposeA = 1, kTransposeB = 2, kTf32 = 4, kBias = 8 };
  bool transpose_a() const { return (flags & kTransposeA) != 0; }
  bool transpose_b() const { return (flags & kTransposeB) != 0; }
  bool tf32() const { return (flags & kTf32) != 0; }
};

// The descriptors are stored inline, so destroying a plan makes no cuBLAS call. They are mutable
// because cuBLAS takes non-const pointers, although it only reads them.
struct ProductPlan final : KernelPlan {
  cublasLtHandle_t handle;
  mutable cublasLtMatmulDescOpaque_t operation;
  mutable cublasLtMatrixLayoutOpaque_t a, b, c;
  cublasLtMatmulAlgo_t algorithm;
  mutable std::atomic<bool> has_run = false;
};

cudaDataType DataType(DType dtype) {
  constexpr cudaDataType kTypes[] = {TESSERA_DTYPE_TABLE(TESSERA_DTYPE_CUDA)};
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
  const cublasComputeType_t compute = wide       ? CUBLAS_COMPUTE_64F
                                      : p.tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                 : CUBLAS_COMPUTE_32F;
  TESSERA_LT(cublasLtMatmulDescInit_internal, &operation, sizeof(operation), compute,
             wide ? CUDA_R_64F : CUDA_R_32F);
  // cuBLAS is column-major, so it is asked for the transposed product, with b as its first operand.
  const std::pair<cublasLtMatmulDescAttributes_t, int32_t> settings[] = {
      {CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_b() ? CUBLAS_OP_T : CUBLAS_OP_N},
      {CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_a() ? CUBLAS_OP_T : CUBLAS_OP_N},
      {CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, p.sm_count}};
  for (const auto& [attribute, value] : settings) {
    TESSERA_LT(cublasLtMatmulDescSetAttribute, &operation, attribute, &value, sizeof(value));
  }
  if ((p.flags & Problem::kBias) != 0) {
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    TESSERA_LT(cublasLtMatmulDescSetAttribute, &operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
               sizeof(epilogue));
  }
  return absl::OkStatus();
}

absl::Status ChooseAlgorithm(const Problem& p, ProductPlan& plan) {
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

PlanOr MakePlan(const Problem& p, CudaInterop& card) {
  if (!Api().library.status().ok()) {
    return Error(absl::StatusCode::kUnavailable, "cuBLAS cannot be loaded (",
                 Api().library.status().message(),
                 "). Install it, and set CUDA_HOME or LD_LIBRARY_PATH to find it.");
  }
  auto plan = std::make_shared<ProductPlan>();
  TESSERA_ASSIGN_OR_RETURN(void* const handle, card.LibraryHandle("cuBLASLt", CreateHandle));
  plan->handle = static_cast<cublasLtHandle_t>(handle);
  TESSERA_RETURN_IF_ERROR(DescribeOperation(p, plan->operation));
  TESSERA_RETURN_IF_ERROR(
      Describe(p, p.transpose_a() ? p.k : p.m, p.transpose_a() ? p.m : p.k, p.a_stride, plan->a));
  TESSERA_RETURN_IF_ERROR(
      Describe(p, p.transpose_b() ? p.n : p.k, p.transpose_b() ? p.k : p.n, p.b_stride, plan->b));
  TESSERA_RETURN_IF_ERROR(Describe(p, p.m, p.n, 1, plan->c));
  TESSERA_RETURN_IF_ERROR(ChooseAlgorithm(p, *plan));
  return plan;
}

// The innermost batch axis is one strided call of cuBLAS, and the others are a loop. This calls
// `visit(a, b, out)` with the addresses of each call.
template <typename Visitor>
absl::Status ForEachCall(const Product& p, const KernelContext& c, const Visitor& visit) {
  const auto element = static_cast<int64_t>(SizeOf(c.output().dtype));
  for (int64_t matrix = 0; matrix < p.batch.Count(); matrix += p.batch.inner()) {
    int64_t at[2];
    p.batch.Offsets(matrix, at);
    TESSERA_RETURN_IF_ERROR(visit(c.input(0).as<char>() + at[0] * p.m * p.k * element,
                                  c.input(1).as<char>() + at[1] * p.k * p.n * element,
                                  c.output().as<char>() + matrix * p.m * p.n * element));
  }
  return absl::OkStatus();
}

// The inputs of a MatMulAdd beyond its factors. Each may be null.
struct Addends {
  explicit Addends(const KernelContext& c) {
    for (const TensorView* input : c.inputs.subspan(2)) {
      (input->shape.rank() == 1 ? bias : residual) = input->data;
    }
  }

  const void* bias = nullptr;
  const void* residual = nullptr;
};

}  // namespace

PlanOr PrepareMatMul(Target, const ProductParams& params, const KernelContext& c,
                     KernelPlans& plans) {
  const Product p(params, c);
  const DType dtype = c.output().dtype;
  if (!p.SuitsBlas(dtype)) return nullptr;
  const Addends addends(c);
  uintptr_t addresses = 256 | uintptr_t(addends.bias) | uintptr_t(addends.residual);
  TESSERA_RETURN_IF_ERROR(ForEachCall(p, c, [&](const char* a, const char* b, const char* out) {
    addresses |= uintptr_t(a) | uintptr_t(b) | uintptr_t(out);
    return absl::OkStatus();
  }));
  Problem problem = {.m = p.m,
                     .n = p.n,
                     .k = p.k,
                     .batch = p.batch.inner(),
                     .a_stride = p.batch.inner_stride(0),
                     .b_stride = p.batch.inner_stride(1),
                     .workspace = c.scratch_bytes,
                     .alignment = static_cast<uint32_t>(addresses & -addresses),
                     .sm_count = static_cast<int16_t>(plans.backend().sm_count()),
                     .dtype = dtype,
                     .flags = 0};
  if (p.transpose_a) problem.flags |= Problem::kTransposeA;
  if (p.transpose_b) problem.flags |= Problem::kTransposeB;
  if (addends.bias != nullptr) problem.flags |= Problem::kBias;
  if (dtype == DType::kFloat32 && params.allow_tf32) problem.flags |= Problem::kTf32;
  return plans.Get(problem, [&] { return MakePlan(problem, *plans.backend().cuda_interop()); });
}

// Room for the partial sums of a split product, unless the slice is short of memory.
size_t MatMulScratch(Target, const ProductParams&, const KernelContext& c) {
  const size_t operands = c.input(0).bytes() + c.input(1).bytes();
  if (!kFloatingTypes.contains(c.output().dtype) || operands < (size_t{32} << 10)) return 0;
  size_t bytes = size_t{1} << 20;
  while (bytes < kLargestWorkspace && bytes < 64 * c.output().bytes()) bytes *= 2;
  while (bytes > c.scratch_bytes / 4) bytes /= 2;
  return bytes < (size_t{1} << 20) ? 0 : bytes;
}

absl::Status MatMul(Target, const ProductParams& params, const KernelContext& c) {
  const Product p(params, c);
  const auto* plan = dynamic_cast<const ProductPlan*>(c.plan);
  if (plan == nullptr) return MatMulFallback(p, c);
  constexpr double kZero = 0;
  constexpr double kWideOne = 1;
  constexpr float kOne = 1;
  const bool wide = c.output().dtype == DType::kFloat64;
  const void* one = wide ? static_cast<const void*>(&kWideOne) : &kOne;
  const Addends addends(c);
  cublasLtMatmulDescOpaque_t operation = plan->operation;
  if (addends.bias != nullptr) {
    TESSERA_LT(cublasLtMatmulDescSetAttribute, &operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
               static_cast<const void*>(&addends.bias), sizeof(addends.bias));
  }
  const bool adds = addends.residual != nullptr;
  TESSERA_RETURN_IF_ERROR(ForEachCall(p, c, [&](const char* a, const char* b, char* out) {
    TESSERA_LT(cublasLtMatmul, plan->handle, &operation, one, b, &plan->b, a, &plan->a,
               adds ? one : &kZero, adds ? addends.residual : out, &plan->c, out, &plan->c,
               &plan->algorithm, c.scratch, c.scratch_bytes,
               static_cast<cudaStream_t>(c.cuda.stream));
    return absl::OkStatus();
  }));
  if (!plan->has_run.exchange(true)) GuardAgainstNewExitHandlers();
  return absl::OkStatus();
}

}  // namespace tessera::internal::cuda
