#include "tessera/ops/elementwise/lowering.h"

#include <cmath>

namespace tessera::internal::hlo {
namespace {

// Reports a zero divisor as a fault, and returns `b` with each 0 and -1 replaced by 1. StableHLO
// does not define the result of dividing by 0, or of dividing the lowest integer by -1.
Value SafeDivisor(const Value& a, const Value& b, const LoweringContext& context) {
  const Value is_zero = Equal(b, 0);
  context.ReportFault(BroadcastTo(is_zero, context.output().dims), a);
  const bool is_signed = b.type.kind == DTypeKind::kSigned;
  return Select(is_signed ? is_zero | Equal(b, -1) : is_zero, 1, b);
}

// The quotient rounded toward zero. `safe` is SafeDivisor's result for `b`.
Value Quotient(const Value& a, const Value& b, const Value& safe) {
  return a.type.kind == DTypeKind::kSigned ? Select(Equal(b, -1), -a, a / safe) : a / safe;
}

Value HasWrongSign(const Value& rest, const Value& divisor) {
  return NotEqual(rest, 0) & NotEqual(rest < 0, divisor < 0);
}

// Converts a floating-point value to a signed integer type, clamping to its range. NaN becomes 0.
Value Saturate(const Value& x, Type type) {
  const Value converted = Convert(x, type);
  const double edge = std::ldexp(1, type.bits - 1);
  const Value bounded = Select(x >= edge, HighestLike(converted),
                               Select(x <= -edge, LowestLike(converted), converted));
  return Select(IsNan(x), 0, bounded);
}

}  // namespace

Value FloorQuotient(const Value& a, const Value& b, const LoweringContext& context) {
  if (a.type.is_floating())
    return Floor(RoundTo(a / OptimizationBarrier(b), context.input(0).type));
  const Value safe = SafeDivisor(a, b, context);
  return Quotient(a, b, safe) - Convert(HasWrongSign(a % safe, b), a.type);
}

Value FloorRemainder(const Value& a, const Value& b, const LoweringContext& context) {
  const Value rest = TruncatedRemainder(a, b, context);
  return Select(HasWrongSign(rest, b), rest + b, rest);
}

Value TruncatedQuotient(const Value& a, const Value& b, const LoweringContext& context) {
  return Quotient(a, b, SafeDivisor(a, b, context));
}

Value TruncatedRemainder(const Value& a, const Value& b, const LoweringContext& context) {
  return a % (a.type.is_floating() ? b : SafeDivisor(a, b, context));
}

Value Power(const Value& base, const Value& power, const LoweringContext& context) {
  if (base.type.is_floating()) return Binary("stablehlo.power", base, power);
  // Exponentiation by squaring, because XLA's integer power uses only the low bits of the exponent.
  const Ints dims = context.output().dims;
  const Value all_powers = BroadcastTo(power, dims);
  context.ReportFault(all_powers < 0, power);
  const auto has_more_bits = [](const Values& state) {
    return Reshape(Reduce(Flatten(state[2] > 0), false, {0}, AnyOf), {});
  };
  const auto take_one_bit = [](const Values& state) -> Values {
    const Value& result = state[0];
    const Value& square = state[1];
    const Value& rest = state[2];
    return {Select(Equal(rest & 1, 1), result * square, result), square * square, rest / 2};
  };
  return While({BroadcastTo(ScalarLike(base, 1), dims), BroadcastTo(base, dims), all_powers},
               has_more_bits, take_one_bit)[0];
}

// Must match CastOp in cast.h: a half type is reached through float32, a floating-point value
// saturates when cast to an integer, and uint8 is reached through int32.
Value CastTo(const Value& x, Type type) {
  if (type.is_floating() && type.bits == 16) {
    return Convert(RoundTo(Convert(x, DType::kFloat32), type), type);
  }
  if (!x.type.is_floating() || type.is_floating() || type.is_bool()) return Convert(x, type);
  return Convert(Saturate(Widen(x), type == DType::kUInt8 ? DType::kInt32 : type), type);
}

}  // namespace tessera::internal::hlo
