// Fused ops for the training layer. They are not in the table.
#pragma once

#include "tessera/runtime/op_def.h"

namespace tessera::internal {

// One optimizer step for many parameters. See UpdateRule.
const OpDef& UpdateOp();

// The mean of (a - b) squared, with a gradient of one kernel. The shapes must be equal.
Tensor MeanSquaredDifference(const Tensor& a, const Tensor& b);

}  // namespace tessera::internal
