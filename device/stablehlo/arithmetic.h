// Elementwise instructions. Their operands broadcast as those of tessera's own ops do.
#pragma once

#include <concepts>
#include <variant>

#include "tessera/device/stablehlo/builder.h"

namespace tessera::internal::hlo {

// An operand: either a Value, or a C++ number that takes the element type of the other operand.
struct Term {
  Term(const Value& value) : content(value) {}
  Term(std::integral auto number) : content(static_cast<int64_t>(number)) {}
  Term(std::floating_point auto number) : content(static_cast<double>(number)) {}

  std::variant<Value, int64_t, double> content;
};

// A number becomes a scalar of `type`. A value stays as it is.
Value ToValue(Builder& builder, Type type, const Term& term);
inline Value ScalarLike(const Value& model, const Term& number) {
  return ToValue(*model.builder, model.type, number);
}
// The ends of the type's range, which for a floating type are the infinities.
Value LowestLike(const Value& model);
Value HighestLike(const Value& model);

Value Convert(const Value& x, Type type);
Value Bitcast(const Value& x, Type type);
// Converts float16 and bfloat16 to float32, and returns any other value unchanged.
Value Widen(const Value& x);
// Rounds `x` to the precision and range of the floating type `type`, without changing the element
// type of `x`. A compiler may optimize away a pair of conversions, but not this rounding.
Value RoundTo(const Value& x, Type type);
// erf(x), made exactly 1 or -1 for large |x|. XLA's own erf stays just short of that, and Gelu
// would multiply the difference by a huge x.
Value SaturatedErf(const Value& x);
// An optimization barrier for a constant. Without it, the compiler would reassociate sums that
// contain the constant, and replace a division by it with a multiplication by its rounded
// reciprocal.
Value OptimizationBarrier(const Value& x);

// Any instruction whose result has the type of its operands.
Value Unary(std::string_view instruction, const Value& x);
Value Binary(std::string_view instruction, const Term& a, const Term& b);

inline Value operator-(const Value& x) { return Unary("stablehlo.negate", x); }
inline Value operator!(const Value& x) { return Unary("stablehlo.not", x); }
inline Value Abs(const Value& x) { return Unary("stablehlo.abs", x); }
inline Value Exp(const Value& x) { return Unary("stablehlo.exponential", x); }
inline Value Expm1(const Value& x) { return Unary("stablehlo.exponential_minus_one", x); }
inline Value Log1p(const Value& x) { return Unary("stablehlo.log_plus_one", x); }
inline Value Sqrt(const Value& x) { return Unary("stablehlo.sqrt", x); }
inline Value Floor(const Value& x) { return Unary("stablehlo.floor", x); }

inline Value operator+(const Term& a, const Term& b) { return Binary("stablehlo.add", a, b); }
inline Value operator-(const Term& a, const Term& b) { return Binary("stablehlo.subtract", a, b); }
inline Value operator*(const Term& a, const Term& b) { return Binary("stablehlo.multiply", a, b); }
inline Value operator/(const Term& a, const Term& b) { return Binary("stablehlo.divide", a, b); }
inline Value operator%(const Term& a, const Term& b) { return Binary("stablehlo.remainder", a, b); }
inline Value operator&(const Term& a, const Term& b) { return Binary("stablehlo.and", a, b); }
inline Value operator|(const Term& a, const Term& b) { return Binary("stablehlo.or", a, b); }
inline Value operator^(const Term& a, const Term& b) { return Binary("stablehlo.xor", a, b); }
inline Value ShiftLeft(const Value& x, const Term& bits) {
  return Binary("stablehlo.shift_left", x, bits);
}
inline Value ShiftRight(const Value& x, const Term& bits) {
  return Binary("stablehlo.shift_right_logical", x, bits);
}

// `direction` is EQ, NE, LT, LE, GT or GE.
Value Compare(std::string_view direction, const Term& a, const Term& b);
inline Value Equal(const Value& a, const Term& b) { return Compare("EQ", a, b); }
inline Value NotEqual(const Value& a, const Term& b) { return Compare("NE", a, b); }
inline Value operator<(const Value& a, const Term& b) { return Compare("LT", a, b); }
inline Value operator<=(const Value& a, const Term& b) { return Compare("LE", a, b); }
inline Value operator>(const Value& a, const Term& b) { return Compare("GT", a, b); }
inline Value operator>=(const Value& a, const Term& b) { return Compare("GE", a, b); }
inline Value IsNan(const Value& x) { return NotEqual(x, x); }

Value Select(const Value& condition, const Term& if_true, const Term& if_false);
// Maximum and minimum that return NaN if either operand is NaN. Whether StableHLO's own maximum and
// minimum do so depends on the compiler's settings.
inline Value Larger(const Value& a, const Value& b) { return Select((a > b) | IsNan(a), a, b); }
inline Value Smaller(const Value& a, const Value& b) { return Select((a < b) | IsNan(a), a, b); }

}  // namespace tessera::internal::hlo
