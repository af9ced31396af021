#pragma once

#include "tessera/ops/matmul/kernels.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// A fused product and addition. It runs only on CUDA, for a single product that cuBLAS supports.
// The inputs are the two factors, and then a bias of rank 1, a residual of the result's shape, or
// both. cuBLAS adds those before it rounds the result.
Tensor MatMulAdd(Inputs inputs, const ProductParams& params);

}  // namespace tessera::internal
