// Fused ops for the training layer. They are not registered for Execute.
#pragma once

#include "tessera/ops/training/kernels.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// One optimizer step for many parameters. See UpdateRule.
Outputs UpdateParameters(Inputs inputs, const UpdateRule& rule);

// The mean of (a - b) squared, with a gradient of one kernel. The shapes must be equal.
Tensor MeanSquaredDifference(const Tensor& a, const Tensor& b);

// The mean of the values whose label is not kIgnoredLabel, or 0 if all are. The shapes must be
// equal, and the labels of an index dtype.
Tensor MeanOfLabelled(const Tensor& values, const Tensor& labels);

}  // namespace tessera::internal
