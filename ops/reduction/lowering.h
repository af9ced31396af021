// Reductions in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/support/reducers.h"

namespace tessera::internal::hlo {

// The type in which elements are merged: float32 for a half type, and int64 for an integer.
Value Accumulable(const Value& x);
// The function of kSum, kProd, kMax or kMin.
Merge MergeOf(Reduction reduction);
// A Reducer of values and their positions. The first of equals wins, and NaN wins over any number.
Values MergeRanked(const Values& pairs, bool wants_largest);

Value LowerReduction(const Value& x, Reduction reduction, const Ints& axes);

}  // namespace tessera::internal::hlo
