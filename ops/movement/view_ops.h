#pragma once

#include "tessera/runtime/tensor.h"

namespace tessera::internal {

// Returns a view of `value` that fails if `condition` fails, even by a late error. Both tensors
// must be on the same device.
Tensor After(const Tensor& value, const Tensor& condition);

}  // namespace tessera::internal
