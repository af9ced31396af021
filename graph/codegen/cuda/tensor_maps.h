// What Hopper's copy engine needs to know of a tiled product's operands.
#pragma once

#include <cuda.h>

#include "tessera/graph/codegen/generated_kernel.h"

namespace tessera::internal {

// As device/instructions.cuh declares it.
struct TensorMaps {
  CUtensorMap rows;
  CUtensorMap weights;
};

// The kernel's first two inputs are those operands.
absl::Status EncodeTensorMaps(const TileOperands& tile, const KernelContext& context,
                              TensorMaps& maps);

}  // namespace tessera::internal
