#pragma once

#include <string>

#include "tessera/runtime/tensor_impl.h"

namespace tessera::internal {

// A tensor's bytes. It waits for them.
absl::StatusOr<std::string> BytesOf(const Tensor& tensor);

// `value` on `device`, which may be of another context, with a floating type changed to `dtype`.
absl::StatusOr<Tensor> CopyThroughHost(const Tensor& value, Device& device,
                                       std::optional<DType> dtype = {});

}  // namespace tessera::internal
