#include "tessera/ops/reduction/lowering.h"

namespace tessera::internal::hlo {
namespace {

Value PositionOfExtreme(const Value& given, int axis, bool wants_largest) {
  const Value x = given.type.is_bool() ? Convert(given, DType::kInt32) : Widen(given);
  const Value positions = Iota(*x.builder, {DType::kInt64, x.dims}, axis);
  const Values identities = {wants_largest ? LowestLike(x) : HighestLike(x),
                             HighestLike(positions)};
  return Reduce({x, positions}, identities, {axis},
                [&](const Values& pairs) { return MergeRanked(pairs, wants_largest); })[1];
}

Value MeanOver(const Value& x, const Ints& axes) {
  const Value sum = Sum(Accumulable(x), axes);
  // The mean of nothing is NaN, or 0 for integers.
  if (x.size() == 0 && !x.type.is_floating()) return sum;
  return sum / Opaque(ScalarLike(sum, x.size() / sum.size()));
}

}  // namespace

Value Accumulable(const Value& x) {
  return x.type.is_floating() ? Widen(x) : Convert(x, DType::kInt64);
}

Merge MergeOf(Reduction reduction) {
  if (reduction == Reduction::kSum) return Plus;
  if (reduction == Reduction::kProd) return Times;
  return reduction == Reduction::kMax ? Larger : Smaller;
}

Values MergeRanked(const Values& pairs, bool wants_largest) {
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
      return Sum(Accumulable(x), axes);
    case Reduction::kMean:
      return MeanOver(x, axes);
    case Reduction::kProd:
      // The products on the way to one that fits may not fit themselves.
      return Reduce(Convert(x, x.type.is_floating() ? DType::kFloat64 : DType::kInt64), 1, axes,
                    Times);
    case Reduction::kMax:
      return Reduce(x, LowestLike(x), axes, Larger);
    case Reduction::kMin:
      return Reduce(x, HighestLike(x), axes, Smaller);
    default:
      return PositionOfExtreme(x, static_cast<int>(axes[0]), reduction == Reduction::kArgMax);
  }
}

}  // namespace tessera::internal::hlo
