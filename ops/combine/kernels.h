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
  // The inputs and the outputs fall into this many equally long, independent lists. With at most
  // kMaxUnevenCombined inputs and outputs, each list's tensors may have a size of their own.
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
