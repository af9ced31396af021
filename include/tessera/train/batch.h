// Tensors inside nested values.
#pragma once

#include <string>
#include <string_view>

#include "tessera/internal/batch_visitors.h"
#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
namespace tessera {

// Returns `batch` with its tensors on `device`. Tensors are found in any nesting of standard
// containers, arrays, tuples, pairs, optionals, variants and plain structs. For a type that has its
// own `To(device)` method, that method is called instead. Other values stay as they are. A copy to
// a GPU does not wait for the GPU.
template <typename Batch>
Batch ToDevice(Batch batch, std::string_view device) {
  const internal::DeviceMover mover = {std::string(device)};
  internal::WalkNested(batch, mover);
  return batch;
}

}  // namespace tessera
#pragma GCC visibility pop
