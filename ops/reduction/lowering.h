// Reductions in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/support/reducers.h"

namespace tessera::internal::hlo {

// Converts `x` to the type in which elements are merged: float32 for a half type, and int64 for an
// integer.
Value ToAccumulatorType(const Value& x);
// Returns the binary function for kSum, kProd, kMax or kMin.
Merge MergeOf(Reduction reduction);
// The Reducer for ArgMax and ArgMin. `pairs` is {a, a's position, b, b's position}. A tie goes to
// the lower position, and NaN is chosen over any number.
Values MergeIndexedValues(const Values& pairs, bool wants_largest);

Value LowerReduction(const Value& x, Reduction reduction, const Ints& axes);

}  // namespace tessera::internal::hlo
