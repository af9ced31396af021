#pragma once

#include "tessera/ops/kernels/matmul.h"

namespace tessera::internal::cuda {

// For integers and for what else cuBLAS does not take.
absl::Status MultiplyPlainly(const Product& product, const KernelContext& context);

}  // namespace tessera::internal::cuda
