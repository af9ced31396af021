// Describes a tiled product's operands to Hopper's Tensor Memory Accelerator (TMA).
#pragma once

#include <cuda.h>

#include "tessera/graph/codegen/generated_kernel.h"

namespace tessera::internal {

// Must match the struct of the same name in device/instructions.cuh.
struct TensorMaps {
  CUtensorMap rows;
  CUtensorMap weights;
};

// The product's operands must be the kernel's first two inputs.
absl::Status EncodeTensorMaps(const TileOperands& tile, const KernelContext& context,
                              TensorMaps& maps);

}  // namespace tessera::internal
