// The kernels that each backend provides, under the same names.
#pragma once

#include "tessera/ops/kernels/strides.h"
#include "tessera/runtime/kernel.h"

// An OpDef's `cuda` field, which stays empty in a build without CUDA.
#ifdef TESSERA_WITH_CUDA
#define TESSERA_CUDA_KERNEL(...) (::tessera::Kernel{__VA_ARGS__})
#else
#define TESSERA_CUDA_KERNEL(...) (::tessera::Kernel{})
#endif

namespace tessera::internal {

enum class Reduction { kSum, kProd, kMax, kMin, kMean, kArgMax, kArgMin };
enum class RowOp { kSoftmax, kLogSoftmax, kCrossEntropy, kLayerNorm };
enum class IndexedOp { kGather, kOneHot, kRange, kUniform, kNormal, kPermutation };

// The most inputs or outputs of Combine.
inline constexpr int kMaxCombined = 1024;

#define TESSERA_DECLARE_KERNELS                                                          \
  /* The op at `index` of a list in elementwise.h. */                                    \
  template <typename List>                                                               \
  absl::Status Map(int index, const KernelContext& context);                             \
  /* Merges all inputs, in order, into each output. See CombineRule for its attrs. */    \
  absl::Status Combine(const KernelContext& context);                                    \
  absl::Status Reduce(Reduction reduction, const KernelContext& context);                \
  size_t ReduceScratch(Reduction reduction, const KernelContext& context);               \
  absl::Status Rows(RowOp op, const KernelContext& context);                             \
  absl::Status MatMul(const KernelContext& context);                                     \
  size_t MatMulScratch(const KernelContext& context);                                    \
  absl::Status Copy(StridedCopy copy, const KernelContext& context);                     \
  absl::Status Indexed(IndexedOp op, const KernelContext& context);                      \
  /* The gradient of a gather. It sums in index order, so it is the same on each run. */ \
  absl::Status ScatterSum(const KernelContext& context);                                 \
  size_t ScatterSumScratch(const KernelContext& context)

namespace cpu {
TESSERA_DECLARE_KERNELS;
}  // namespace cpu
namespace cuda {
TESSERA_DECLARE_KERNELS;
}  // namespace cuda

#undef TESSERA_DECLARE_KERNELS

// Makes a Kernel's function of an entry point by fixing its first argument.
template <auto kEntryPoint, auto kFirst>
auto With(const KernelContext& context) {
  return kEntryPoint(kFirst, context);
}

}  // namespace tessera::internal
