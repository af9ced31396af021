// AddN's kernels, which the collectives share.
#pragma once

#include "tessera/ops/combine/kernels.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// Merges tensors of one shape by `rule`. Unlike AddN, this op has no gradient.
Tensor Combine(Inputs inputs, const CombineRule& rule);
// Launches the kernel directly on views. The caller must already have ordered other accesses to
// their memory with the device's stream.
absl::Status LaunchCombine(Device& device, Views inputs, Views outputs, const CombineRule& rule);

}  // namespace tessera::internal
