// The ops that take indices as data, in StableHLO. Each `axis` is counted from the start.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/indexing/scatter.h"

namespace tessera::internal::hlo {

Value LowerGather(const LoweringContext& context, int axis);
Value LowerScatterSum(const LoweringContext& context, int axis);
Value LowerOneHot(const LoweringContext& context, int axis);
Value LowerOffsets(const LoweringContext& context, const OffsetRule& rule);
Value LowerUpdateSlice(const LoweringContext& context);
Value LowerScatter(const LoweringContext& context, Combiner combiner);

}  // namespace tessera::internal::hlo
