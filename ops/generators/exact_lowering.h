// Arithmetic in StableHLO that rounds exactly as IEEE 754 asks, on any plug-in.
//
// StableHLO has no fused multiply-add. A compiler may fuse a product with a sum or not, and a GPU's
// may divide float32 approximately. So every value here is a float64, every product is exact, and
// rounding is a step of its own. It is for numbers of ordinary size, which cannot overflow.
#pragma once

#include "tessera/device/stablehlo/arrays.h"

namespace tessera::internal::hlo {

class ExactArithmetic {
 public:
  // `type` is float32 or float64.
  ExactArithmetic(Builder& builder, Type type) : builder_(builder), type_(type) {}

  bool is_double() const { return type_.bits == 64; }
  Value Constant(double number) const;
  // After one sum, quotient or root of rounded values, this gives what `type` itself would.
  Value Round(const Value& x) const { return RoundTo(x, type_); }
  Value MultiplyAdd(const Value& a, const Value& b, const Value& c) const;
  Value Multiply(const Value& a, const Value& b) const { return MultiplyAdd(a, b, Constant(0)); }

  // Applies `step` to a value of the shape of `model` and to each coefficient, in a loop.
  Value Fold(double initial, std::vector<double> coefficients, const Value& model,
             absl::FunctionRef<Value(const Value&, const Value&)> step) const;

 private:
  Builder& builder_;
  const Type type_;
};

}  // namespace tessera::internal::hlo
