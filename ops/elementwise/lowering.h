// What the elementwise ops need in StableHLO, beside the `Lower` of their own structs.
#pragma once

#include "tessera/device/stablehlo/program.h"

namespace tessera::internal::hlo {

// These report an integer's division by zero. A quotient has the stored type's digits.
Value FloorQuotient(const Value& a, const Value& b, const LoweringContext& context);
Value FloorRemainder(const Value& a, const Value& b, const LoweringContext& context);
Value TruncatedQuotient(const Value& a, const Value& b, const LoweringContext& context);
Value TruncatedRemainder(const Value& a, const Value& b, const LoweringContext& context);
// It reports an integer's negative power.
Value Power(const Value& base, const Value& power, const LoweringContext& context);
Value CastTo(const Value& x, Type type);

}  // namespace tessera::internal::hlo
