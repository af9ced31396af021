// Arithmetic in StableHLO that rounds exactly as IEEE 754 asks, on any plug-in.
//
// StableHLO has no fused multiply-add. A compiler may fuse a product with a sum or not, and a GPU's
// may divide float32 approximately. So every value here is a float64, every product is exact, and
// rounding is a step of its own. Overflow is not handled, so the numbers must be of ordinary size.
#pragma once

#include "tessera/device/stablehlo/arrays.h"

namespace tessera::internal::hlo {

class ExactArithmetic {
 public:
  // `type` is float32 or float64.
  ExactArithmetic(Builder& builder, Type type) : builder_(builder), type_(type) {}

  bool is_double() const { return type_.bits == 64; }
  Value Constant(double number) const;
  // Rounds to `type`. Applied after a single sum, quotient or square root of rounded values, this
  // gives the same result as computing in `type`.
  Value Round(const Value& x) const { return RoundTo(x, type_); }
  Value MultiplyAdd(const Value& a, const Value& b, const Value& c) const;
  Value Multiply(const Value& a, const Value& b) const { return MultiplyAdd(a, b, Constant(0)); }

  // Emits a loop that computes `value = step(value, coefficient)` for each coefficient. The value
  // starts as `initial`, broadcast to the shape of `model`.
  Value Fold(double initial, std::vector<double> coefficients, const Value& model,
             absl::FunctionRef<Value(const Value&, const Value&)> step) const;

 private:
  Builder& builder_;
  const Type type_;
};

}  // namespace tessera::internal::hlo
