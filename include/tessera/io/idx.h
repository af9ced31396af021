#pragma once

#include <string>

#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
namespace tessera {

// Reads an IDX file of unsigned bytes (MNIST's format), gzipped or not, onto CPU:0.
absl::StatusOr<Tensor> LoadIdx(Context& context, const std::string& path);

}  // namespace tessera
#pragma GCC visibility pop
