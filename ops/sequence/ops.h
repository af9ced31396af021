#pragma once

#include "tessera/runtime/tensor.h"

namespace tessera::internal {

// Returns the indices of the `k` largest or smallest elements along the last axis, which must have
// at least `k` elements.
Tensor IndicesOfTop(const Tensor& x, int64_t k, bool largest);

}  // namespace tessera::internal
