#include "tessera/ops/composite/slicing.h"

#include <algorithm>

#include "tessera/ops/composite/compose.h"
#include "tessera/ops/indexing/scatter_ops.h"
#include "tessera/ops/movement/strided_ops.h"

namespace tessera {
namespace internal {
namespace {

StridedRegion WholeRegion(const Shape& shape) {
  return {DimsOf(shape), Ints(shape.rank(), 0), DimsOf(shape), Ints(shape.rank(), 1)};
}

// Limits each count to 2^56, so that adding counts cannot overflow. The size of the result is
// checked separately, by its Shape.
absl::Status CheckCounts(std::string_view name, const Ints& counts, int rank) {
  if (std::ssize(counts) != rank) {
    return Invalid(name, " has ", counts.size(), " numbers. Give ", rank, ", one for each axis.");
  }
  for (const int64_t count : counts) {
    if (count < 0 || count > Shape::kMaxElements) {
      return Invalid(name, " holds ", count, ". Give counts from 0 to 2^56.");
    }
  }
  return absl::OkStatus();
}

Tensor PadWithValue(const Tensor& x, int axis, int64_t before, int64_t after, const Tensor& value) {
  const auto margin = [&](int64_t count) {
    Ints dims = DimsOf(x.shape());
    dims[axis] = count;
    return BroadcastTo(value, Shape(dims));
  };
  return Concat({margin(before), x, margin(after)}, axis);
}

absl::StatusOr<Tensor> PadWithElements(const Tensor& x, int axis, int64_t before, int64_t after,
                                       PadMode mode) {
  const int64_t length = x.shape()[axis];
  if (length == 0) return Invalid("axis ", axis, " has no elements to pad with. Pad with a value.");
  const Tensor positions = Range(-before, length + after, 1, DType::kInt64);
  if (mode == PadMode::kWrap) return Gather(x, FloorMod(positions, length), axis);
  if (mode == PadMode::kEdge || length == 1) {
    return Gather(x, Minimum(Maximum(positions, 0), length - 1), axis);
  }
  const int64_t period = mode == PadMode::kReflect ? 2 * length - 2 : 2 * length;
  const Tensor phase = FloorMod(positions, period);
  return Gather(x, Minimum(phase, (mode == PadMode::kReflect ? period : period - 1) - phase), axis);
}

}  // namespace

Tensor OffsetOfSlice(DType dtype, const Shape& whole, const Tensor& update, const Tensor& begin) {
  return Compose("UpdateSlice", {&update, &begin}, [&]() -> absl::StatusOr<Tensor> {
    const int rank = whole.rank();
    OffsetRule rule;
    for (int axis = 0; axis < rank; ++axis) {
      rule.bounds.push_back(whole[axis] - update.shape()[axis] + 1);
      rule.strides.push_back(whole.Product(axis + 1, rank));
    }
    const bool fits = std::ranges::all_of(rule.bounds, [](int64_t bound) { return bound > 0; });
    if (update.dtype() != dtype || update.shape().rank() != rank || !fits) {
      return Invalid("the update is no part of a ", DTypeName(dtype), whole.ToString(),
                     ". Give it that dtype and rank, and no longer axis.");
    }
    if (begin.shape() != Shape{rank}) {
      return Invalid("begin has the shape ", begin.shape().ToString(), ". Give a vector of ", rank,
                     " integers.");
    }
    return CheckedOffsets(begin, 1, rule);
  });
}

}  // namespace internal

Tensor StridedSlice(const Tensor& x, const Ints& begin, const Ints& end, const Ints& strides) {
  return internal::Compose("StridedSlice", {&x}, [&]() -> absl::StatusOr<Tensor> {
    if (std::ssize(begin) > x.shape().rank() || end.size() != begin.size() ||
        (!strides.empty() && strides.size() != begin.size())) {
      return internal::Invalid("begin, end and strides have ", begin.size(), ", ", end.size(),
                               " and ", strides.size(), " numbers. Give equally many, at most ",
                               x.shape().rank(), ".");
    }
    internal::StridedRegion region = internal::WholeRegion(x.shape());
    for (size_t axis = 0; axis < begin.size(); ++axis) {
      const int64_t length = region.whole[axis];
      const int64_t step = strides.empty() ? 1 : std::clamp(strides[axis], -length - 1, length + 1);
      if (step == 0) return internal::Invalid("a stride is 0. Give a positive or a negative one.");
      const int64_t shift = step < 0 ? 1 : 0;
      const auto clamped = [&](int64_t bound) {
        return std::clamp(bound < 0 ? bound + length : bound, -shift, length - shift);
      };
      const int64_t first = clamped(begin[axis]);
      const int64_t distance = (clamped(end[axis]) - first) * (step < 0 ? -1 : 1);
      region.begin[axis] = first;
      region.size[axis] = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
      region.step[axis] = step;
    }
    const bool is_whole =
        region.size == region.whole && std::ranges::count(region.begin, 0) == x.shape().rank();
    return is_whole ? Identity(x) : internal::TakeRegion(x, region);
  });
}

Tensor Reverse(const Tensor& x, const Ints& axes) {
  return internal::Compose("Reverse", {&x}, [&]() -> absl::StatusOr<Tensor> {
    internal::StridedRegion region = internal::WholeRegion(x.shape());
    for (const int64_t given : axes) {
      TESSERA_ASSIGN_OR_RETURN(const int axis, internal::CheckAxis(given, x.shape().rank()));
      if (region.step[axis] < 0) {
        return internal::Invalid("axis ", axis, " is named twice. Name it once.");
      }
      region.begin[axis] = region.whole[axis] - 1;
      region.step[axis] = -1;
    }
    return internal::TakeRegion(x, region);
  });
}

Tensor Tile(const Tensor& x, const Ints& multiples) {
  return internal::Compose("Tile", {&x}, [&]() -> absl::StatusOr<Tensor> {
    const int rank = x.shape().rank();
    TESSERA_RETURN_IF_ERROR(internal::CheckCounts("multiples", multiples, rank));
    Tensor tiled = Identity(x);
    for (int axis = rank - 1; axis >= 0 && !internal::IsFailed(tiled); --axis) {
      if (multiples[axis] == 1) continue;
      Ints dims = internal::DimsOf(tiled.shape());
      if (__builtin_mul_overflow(dims[axis], multiples[axis], &dims[axis])) {
        return internal::Invalid("the result would be too large. Give smaller multiples.");
      }
      const int64_t outer = tiled.shape().Product(0, axis);
      const int64_t inner = tiled.shape().Product(axis, rank);
      const Tensor rows = Reshape(tiled, {outer, 1, inner});
      tiled = Reshape(BroadcastTo(rows, {outer, multiples[axis], inner}), dims);
    }
    return tiled;
  });
}

Tensor Pad(const Tensor& x, const Ints& before, const Ints& after, const PadOptions& options) {
  return internal::Compose("Pad", {&x}, [&]() -> absl::StatusOr<Tensor> {
    const int rank = x.shape().rank();
    TESSERA_RETURN_IF_ERROR(internal::CheckCounts("before", before, rank));
    TESSERA_RETURN_IF_ERROR(internal::CheckCounts("after", after, rank));
    const Tensor& value = options.value;
    const bool is_constant = options.mode == PadMode::kConstant;
    internal::StridedRegion region = internal::WholeRegion(x.shape());
    region.begin = before;
    for (int axis = 0; axis < rank; ++axis) region.whole[axis] += before[axis] + after[axis];
    TESSERA_RETURN_IF_ERROR(Shape(region.whole).status());
    if (is_constant && value.is_null()) return internal::PlaceInRegion(x, region);
    if (!value.is_null() && internal::IsFailed(value)) return value;
    if (!value.is_null() &&
        (!is_constant || value.shape().rank() != 0 || value.dtype() != x.dtype())) {
      return internal::Invalid("the value does not fit. Give a scalar of the tensor's dtype, and ",
                               "only with PadMode::kConstant.");
    }
    Tensor padded = Identity(x);
    for (int axis = rank - 1; axis >= 0 && !internal::IsFailed(padded); --axis) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      if (is_constant) {
        padded = internal::PadWithValue(padded, axis, before[axis], after[axis], value);
      } else {
        TESSERA_ASSIGN_OR_RETURN(padded, internal::PadWithElements(padded, axis, before[axis],
                                                                   after[axis], options.mode));
      }
    }
    return padded;
  });
}

Tensor UpdateSlice(const Tensor& x, const Tensor& update, const Tensor& begin) {
  return internal::Compose("UpdateSlice", {&x, &update, &begin}, [&] {
    return internal::WriteSliceAt(x, update,
                                  internal::OffsetOfSlice(x.dtype(), x.shape(), update, begin));
  });
}

}  // namespace tessera
