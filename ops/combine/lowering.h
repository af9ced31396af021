// AddN and all-reduce in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/combine/kernels.h"

namespace tessera::internal::hlo {

Values LowerCombine(const LoweringContext& context, const CombineRule& rule);

}  // namespace tessera::internal::hlo
