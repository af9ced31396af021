// The ops that move elements, in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/movement/strided_ops.h"

namespace tessera::internal::hlo {

// Lowers Concat and Stack. An input of lower rank than the output gets a new axis at `axis`.
Value LowerJoin(const LoweringContext& context, int axis);
Values LowerSplit(const LoweringContext& context, int axis);
Value LowerTakeRegion(const Value& x, const StridedRegion& region);
Value LowerPlaceInRegion(const Value& x, const StridedRegion& region);

}  // namespace tessera::internal::hlo
