// The public gathers and scatters, with a choice of what a negative index means.
#pragma once

#include "tessera/ops/array.h"

namespace tessera::internal {

enum class NegativeIndices { kFail, kCountFromEnd };

// Checks `indices` against an axis of `length` elements, and returns them as non-negative int64. An
// index that is out of range is reported as a fault, and becomes -1.
Tensor CheckedIndices(const Tensor& indices, int64_t length, NegativeIndices negative);
Tensor GatherSlices(const Tensor& table, const Tensor& indices, int64_t batch_dims,
                    NegativeIndices negative);
Tensor GatherAlongAxis(const Tensor& table, const Tensor& indices, int64_t axis,
                       NegativeIndices negative);
Tensor ScatterSlices(const Tensor& table, const Tensor& indices, const Tensor& updates,
                     ScatterMode mode, NegativeIndices negative);
Tensor ScatterAlongAxis(const Tensor& table, const Tensor& indices, const Tensor& updates,
                        int64_t axis, ScatterMode mode, NegativeIndices negative);

}  // namespace tessera::internal
