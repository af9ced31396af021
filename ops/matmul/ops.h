#pragma once

#include "tessera/ops/matmul/kernels.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// For a card, and one product that cuBLAS takes: the two factors, then a bias of rank 1, a residual
// of the result's shape, or both. The library adds them before it rounds.
Tensor MatMulAdd(Inputs inputs, const ProductParams& params);

}  // namespace tessera::internal
