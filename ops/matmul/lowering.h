// Products in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/matmul/kernels.h"

namespace tessera::internal::hlo {

Value LowerProduct(const LoweringContext& context, const ProductParams& params);

}  // namespace tessera::internal::hlo
