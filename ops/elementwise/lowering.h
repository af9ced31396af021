// What the elementwise ops need in StableHLO, beside the `Lower` of their own structs.
#pragma once

#include "tessera/device/stablehlo/program.h"

namespace tessera::internal::hlo {

// These report integer division by zero as a fault. FloorQuotient rounds a floating-point quotient
// to the input's dtype before taking the floor, as the kernel does.
Value FloorQuotient(const Value& a, const Value& b, const LoweringContext& context);
Value FloorRemainder(const Value& a, const Value& b, const LoweringContext& context);
Value TruncatedQuotient(const Value& a, const Value& b, const LoweringContext& context);
Value TruncatedRemainder(const Value& a, const Value& b, const LoweringContext& context);
// Reports a negative integer exponent as a fault.
Value Power(const Value& base, const Value& power, const LoweringContext& context);
Value CastTo(const Value& x, Type type);

}  // namespace tessera::internal::hlo
