#include "tessera/ops/reduction/lowering.h"

#include <algorithm>

namespace tessera::internal::hlo {
namespace {

Value PositionOfExtreme(const Value& given, int axis, bool wants_largest) {
  const Value x = given.type.is_bool() ? Convert(given, DType::kInt32) : Widen(given);
  const Value positions = Iota(*x.builder, {DType::kInt64, x.dims}, axis);
  const Values identities = {wants_largest ? LowestLike(x) : HighestLike(x),
                             HighestLike(positions)};
  return Reduce({x, positions}, identities, {axis},
                [&](const Values& pairs) { return MergeIndexedValues(pairs, wants_largest); })[1];
}

Value SumOver(const Value& x, const Ints& axes, int64_t divisor) {
  const Value terms = ToAccumulatorType(x);
  const auto total = [&](const Value& each) {
    const Value sum = Sum(each, axes);
    return divisor == 1 ? sum : sum / OptimizationBarrier(ScalarLike(sum, divisor));
  };
  const Value plain = total(terms);
  if (x.type != DType::kFloat32 && x.type != DType::kBFloat16) return plain;
  // A float sum can overflow midway even though the final result fits. Where the plain sum is not
  // finite, use a sum of terms scaled down by 2^64, which cannot overflow.
  const Value scale = OptimizationBarrier(ScalarLike(terms, 0x1p64));
  return Select(Abs(plain) < HighestLike(plain), plain, total(terms * 0x1p-64) * scale);
}

Value MeanOver(const Value& x, const Ints& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.dims[axis];
  // The mean of nothing is NaN, or 0 for integers.
  return SumOver(x, axes, x.type.is_floating() ? count : std::max<int64_t>(count, 1));
}

constexpr int kFractionBits = 52;
constexpr int kExponentBias = 1023;

// Splits a float64 into a fraction of magnitude in [1, 2) and an exponent. Zero, subnormal and
// non-finite values are returned unchanged, with an exponent of 0.
Values SplitExponent(const Value& x) {
  const Value bits = Bitcast(x, DType::kInt64);
  const Value field = ShiftRight(bits, kFractionBits) & 0x7FF;
  const Value exponent = Select(Equal(field, 0) | Equal(field, 0x7FF), 0, field - kExponentBias);
  return {Bitcast(bits - ShiftLeft(exponent, kFractionBits), DType::kFloat64), exponent};
}

Value PowerOfTwo(const Value& exponent) {
  return Bitcast(ShiftLeft(exponent + kExponentBias, kFractionBits), DType::kFloat64);
}

// Multiplies the fractions and sums the exponents separately, so that intermediate products cannot
// overflow.
Value FloatingProduct(const Value& x, const Ints& axes) {
  // XLA gives zeros for a reduction of several arrays that are empty.
  if (std::ranges::count(x.dims, 0) > 0) return Reduce(x, 1, axes, Times);
  const Values factors = SplitExponent(Convert(x, DType::kFloat64));
  const auto multiply = [](const Values& pairs) -> Values {
    const Value fraction = pairs[0] * pairs[2];
    const Value carries = Abs(fraction) >= 2;
    return {Select(carries, fraction / 2, fraction),
            pairs[1] + pairs[3] + Convert(carries, DType::kInt64)};
  };
  const Values product =
      Reduce(factors, {ScalarLike(factors[0], 1), ScalarLike(factors[1], 0)}, axes, multiply);
  const Value bound = ScalarLike(product[1], 2 * (kExponentBias - 1));
  const Value exponent = Larger(Smaller(product[1], bound), -bound);
  return product[0] * PowerOfTwo(exponent / 2) * PowerOfTwo(exponent - exponent / 2);
}

}  // namespace

Value ToAccumulatorType(const Value& x) {
  return x.type.is_floating() ? Widen(x) : Convert(x, DType::kInt64);
}

Merge MergeOf(Reduction reduction) {
  if (reduction == Reduction::kSum) return Plus;
  if (reduction == Reduction::kProd) return Times;
  return reduction == Reduction::kMax ? Larger : Smaller;
}

Values MergeIndexedValues(const Values& pairs, bool wants_largest) {
  const Value& a = pairs[0];
  const Value& position_of_a = pairs[1];
  const Value& b = pairs[2];
  const Value& position_of_b = pairs[3];
  const Value is_tie = Equal(a, b) | (IsNan(a) & IsNan(b));
  const Value is_better = (wants_largest ? a > b : a < b) | IsNan(a);
  const Value takes_a = Select(is_tie, position_of_a < position_of_b, is_better);
  return {Select(takes_a, a, b), Select(takes_a, position_of_a, position_of_b)};
}

Value LowerReduction(const Value& x, Reduction reduction, const Ints& axes) {
  switch (reduction) {
    case Reduction::kSum:
      return SumOver(x, axes, 1);
    case Reduction::kMean:
      return MeanOver(x, axes);
    case Reduction::kProd:
      return x.type.is_floating() ? FloatingProduct(x, axes)
                                  : Reduce(ToAccumulatorType(x), 1, axes, Times);
    case Reduction::kMax:
      return Reduce(x, LowestLike(x), axes, Larger);
    case Reduction::kMin:
      return Reduce(x, HighestLike(x), axes, Smaller);
    default:
      return PositionOfExtreme(x, static_cast<int>(axes[0]), reduction == Reduction::kArgMax);
  }
}

}  // namespace tessera::internal::hlo
