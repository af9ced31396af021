// Pooling in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/pooling/kernels.h"

namespace tessera::internal::hlo {

Value LowerPooling(const LoweringContext& context, const PoolParams& params);

}  // namespace tessera::internal::hlo
