#include "tessera/ops/generators/exact_lowering.h"

namespace tessera::internal::hlo {
namespace {

// A number represented as the exact sum of two float64 values.
struct TwoParts {
  Value high;
  Value low;
};

// Knuth's error-free sum.
TwoParts TwoSum(const Value& a, const Value& b) {
  const Value sum = a + b;
  const Value share_of_b = sum - a;
  return {sum, (a - (sum - share_of_b)) + (b - share_of_b)};
}

// Splits a float64 into two parts of at most 26 significant bits, so that products of parts are
// exact.
TwoParts SplitSignificand(const Value& x) {
  constexpr int64_t kUnit = int64_t{1} << 27;
  const Value high = Bitcast((Bitcast(x, DType::kInt64) + kUnit / 2) & -kUnit, DType::kFloat64);
  return {high, x - high};
}

// Dekker's error-free product.
TwoParts TwoProduct(const Value& a, const Value& b) {
  const TwoParts x = SplitSignificand(a);
  const TwoParts y = SplitSignificand(b);
  const TwoParts upper = TwoSum(x.high * y.high, x.high * y.low + x.low * y.high);
  return TwoSum(upper.high, upper.low + x.low * y.low);
}

// Adds with round-to-odd: an inexact sum gets an odd last bit. Rounding that result again, to fewer
// bits, gives the same value as rounding the exact sum once.
Value SumRoundedToOdd(const Value& a, const Value& b) {
  const TwoParts sum = TwoSum(a, b);
  const Value bits = Bitcast(sum.high, DType::kInt64);
  const Value toward_rest = Select(Equal(sum.low < 0, sum.high < 0), bits + 1, bits - 1);
  const Value moves = NotEqual(sum.low, 0) & Equal(bits & 1, 0);
  return Bitcast(Select(moves, toward_rest, bits), DType::kFloat64);
}

}  // namespace

Value ExactArithmetic::Constant(double number) const {
  const double rounded = is_double() ? number : static_cast<float>(number);
  return OptimizationBarrier(ToValue(builder_, DType::kFloat64, rounded));
}

// Boldo and Melquiond, "Emulation of a FMA and correctly-rounded sums".
Value ExactArithmetic::MultiplyAdd(const Value& a, const Value& b, const Value& c) const {
  if (!is_double()) return Round(SumRoundedToOdd(a * b, c));
  const TwoParts product = TwoProduct(a, b);
  const TwoParts sum = TwoSum(c, product.high);
  return sum.high + SumRoundedToOdd(sum.low, product.low);
}

Value ExactArithmetic::Fold(double initial, std::vector<double> coefficients, const Value& model,
                            absl::FunctionRef<Value(const Value&, const Value&)> step) const {
  const int64_t count = std::ssize(coefficients);
  const Value table =
      Round(builder_.AddConstant({DType::kFloat64, {1, count, 1}}, coefficients.data()));
  const auto is_unfinished = [&](const Values& state) { return state[0] < count; };
  const auto advance = [&](const Values& state) -> Values {
    return {state[0] + 1, step(state[1], Reshape(GatherRows(table, state[0]), {}))};
  };
  const Values start = {ToValue(builder_, DType::kInt64, 0),
                        BroadcastTo(Constant(initial), model.dims)};
  return While(start, is_unfinished, advance)[1];
}

}  // namespace tessera::internal::hlo
