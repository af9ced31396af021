#pragma once

#include <string>

#include "tessera/runtime/execution/transfer.h"

namespace tessera::internal {

// Returns `value` on `device`, which may belong to another context. A floating value is cast to
// `dtype`. If the value is on another device, this waits for it.
absl::StatusOr<Tensor> CopyThroughHost(const Tensor& value, Device& device,
                                       std::optional<DType> dtype = {});

}  // namespace tessera::internal
