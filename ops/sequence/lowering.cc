#include "tessera/ops/sequence/lowering.h"

#include "absl/strings/str_cat.h"

namespace tessera::internal::hlo {

// XLA recognizes a window that reaches to the end of an axis, and runs it as a scan.
Value LowerScan(const Value& x, const ScanParams& params) {
  const int identity = params.multiplies ? 1 : 0;
  Value terms = Convert(x, x.type.is_floating() ? DType::kFloat64 : DType::kInt64);
  const Ints ones(x.rank(), 1);
  const Ints zeros(x.rank(), 0);
  if (params.exclusive) {
    Ints shift = zeros;
    shift[params.axis] = params.reverse ? -1 : 1;
    terms = Place(terms, x.dims, shift, identity);
  }
  SlidingWindow window = {ones, ones, ones, zeros, zeros};
  const int64_t length = x.dims[params.axis];
  window.taps[params.axis] = length;
  (params.reverse ? window.padding_after : window.padding_before)[params.axis] = length - 1;
  return ReduceWindows(terms, identity, window, params.multiplies ? Times : Plus);
}

Value LowerTopIndices(const Value& x, int64_t k, bool largest) {
  const int axis = x.rank() - 1;
  const Value positions = Iota(*x.builder, {DType::kInt64, x.dims}, axis);
  // NaN is the largest element.
  const auto comes_first = [&](const Values& pairs) -> Values {
    const Value& high = pairs[largest ? 0 : 1];
    const Value& low = pairs[largest ? 1 : 0];
    return {(high > low) | (IsNan(high) & !IsNan(low))};
  };
  const std::string order =
      x.builder->WriteRegion({{x.type}, {x.type}, {positions.type}, {positions.type}}, comes_first);
  const Values sorted =
      x.builder->AddAll({"stablehlo.sort",
                         {x, positions},
                         {x, positions},
                         absl::StrCat("dimension = ", axis, " : i64, is_stable = true"),
                         {order}});
  return SliceAxis(sorted[1], axis, 0, k);
}

}  // namespace tessera::internal::hlo
