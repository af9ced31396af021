#pragma once

#include "tessera/ops/attention/kernels.h"
#include "tessera/runtime/execution/executor.h"

namespace tessera::internal {

// The caller must have checked the inputs, and reshaped the mask, if any, to rank 4.
Tensor FusedAttention(Inputs inputs, const AttentionParams& params);

}  // namespace tessera::internal
