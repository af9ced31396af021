// Merging whole tensors element by element: AddN and all-reduce.
#pragma once

#include "tessera/ops/kernels/reduction.h"

namespace tessera::internal {

struct CombineRule {
  explicit CombineRule(const Attrs& attrs)
      : merge(static_cast<Reduction>(attrs.Get<int64_t>("merge"))),
        divisor(attrs.Get<int64_t>("divisor", 1)),
        parts(static_cast<int>(attrs.Get<int64_t>("parts", 1))) {}

  // Calls `visit` with the reducer.
  template <typename Visitor>
  TESSERA_HOST_DEVICE void Visit(const Visitor& visit) const {
    if (merge == Reduction::kSum) return visit(SumReducer());
    if (merge == Reduction::kProd) return visit(ProdReducer());
    if (merge == Reduction::kMax) return visit(ExtremeReducer<true>());
    return visit(ExtremeReducer<false>());
  }

  Reduction merge;
  int64_t divisor;
  // The inputs and the outputs fall into this many equal, independent lists.
  int parts;
};

}  // namespace tessera::internal
