#include "tessera/ops/movement/lowering.h"

#include <cstdlib>

namespace tessera::internal::hlo {
namespace {

// A StridedRegion with positive steps only, as StableHLO requires. An axis with a negative step
// starts from its other end, and is listed in `reversed_axes`.
struct ForwardRegion {
  explicit ForwardRegion(const StridedRegion& region) : begin(region.begin), step(region.step) {
    for (size_t axis = 0; axis < step.size(); ++axis) {
      if (region.size[axis] <= 1) step[axis] = 1;
      if (step[axis] > 0) continue;
      begin[axis] += (region.size[axis] - 1) * step[axis];
      step[axis] = std::abs(step[axis]);
      reversed_axes.push_back(static_cast<int64_t>(axis));
    }
  }

  Ints begin;
  Ints step;
  Ints reversed_axes;
};

}  // namespace

Value LowerJoin(const LoweringContext& context, int axis) {
  Values parts;
  for (const Value& input : context.inputs) {
    Ints dims = input.dims;
    if (input.rank() < context.output().rank()) dims.insert(dims.begin() + axis, 1);
    parts.push_back(Reshape(input, dims));
  }
  return Concat(parts, axis);
}

Values LowerSplit(const LoweringContext& context, int axis) {
  const int64_t length = context.output().dims[axis];
  Values parts;
  for (int64_t i = 0; i < std::ssize(context.outputs); ++i) {
    parts.push_back(SliceAxis(context.input(0), axis, i * length, length));
  }
  return parts;
}

Value LowerTakeRegion(const Value& x, const StridedRegion& region) {
  const ForwardRegion forward(region);
  return Reverse(Slice(x, forward.begin, region.size, forward.step), forward.reversed_axes);
}

Value LowerPlaceInRegion(const Value& x, const StridedRegion& region) {
  const ForwardRegion forward(region);
  return Place(Reverse(x, forward.reversed_axes), region.whole, forward.begin, 0, forward.step);
}

}  // namespace tessera::internal::hlo
