// Merging whole tensors element by element: AddN and all-reduce.
#pragma once

#include "tessera/ops/support/reducers.h"
#include "tessera/ops/support/targets.h"

namespace tessera::internal {

// The most inputs or outputs of one call.
inline constexpr int kMaxCombined = 1024;
inline constexpr int kMaxUnevenCombined = 64;

struct CombineRule {
  // Calls `visit` with the reducer.
  template <typename Visitor>
  TESSERA_HOST_DEVICE void Visit(const Visitor& visit) const {
    if (merge == Reduction::kSum) return visit(SumReducer());
    if (merge == Reduction::kProd) return visit(ProdReducer());
    if (merge == Reduction::kMax) return visit(ExtremeReducer<true>());
    return visit(ExtremeReducer<false>());
  }

  Reduction merge = Reduction::kSum;
  int64_t divisor = 1;
  // The number of independent reductions in the call. The inputs, and likewise the outputs, are
  // split evenly among them. The parts' tensors may differ in size only if the call has at most
  // kMaxUnevenCombined inputs and at most that many outputs.
  int parts = 1;
};

namespace cpu {
// Merges all inputs, in order, into each output.
absl::Status Combine(Target, const CombineRule& rule, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Combine(Target, const CombineRule& rule, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
