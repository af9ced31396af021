// Moving values onto a device, and between devices.
#pragma once

#include <string>

#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

Tensor Upload(Device& device, DType dtype, const void* values, const Shape& shape);

// Waits for a tensor's value, and returns its bytes.
absl::StatusOr<std::string> BytesOf(const Tensor& tensor);

// Issues the Copy op.
Tensor CopyTo(const Tensor& source, Device& device);

// Queues the copy on the destination's stream, so the source's device never waits for it. `from`
// must be issued, and `to` must have storage.
absl::Status Transfer(const Tensor& from, const Tensor& to);

}  // namespace tessera::internal
