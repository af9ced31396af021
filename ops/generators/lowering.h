// Ranges and random numbers in StableHLO. The random numbers match those of random.h bit for bit.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/generators/kernels.h"

namespace tessera::internal::hlo {

Value LowerRange(const LoweringContext& context, const RangeParams& range);
Value LowerRandom(const LoweringContext& context, Distribution distribution);

}  // namespace tessera::internal::hlo
