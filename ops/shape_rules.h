// What the families' shape rules and gradients share.
#pragma once

#include "tessera/base/status.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/execution/executor.h"

namespace tessera::internal {

absl::Status SameAsInput(ShapeContext& context);
// Checks that the inputs from index `first` on all have the same dtype.
absl::Status CheckSameDType(const ShapeContext& context, size_t first = 0);
absl::Status CheckIndices(const TensorView& indices);
// Checks that `axis` is in [-rank, rank), and returns it as a non-negative index.
absl::StatusOr<int> CheckAxis(int64_t axis, int rank);
// Converts an axis that has already been checked to a non-negative index.
inline int AxisFromStart(int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}
inline Ints AxesFromStart(Ints axes, int rank) {
  for (int64_t& axis : axes) axis = AxisFromStart(axis, rank);
  return axes;
}
inline Ints DimsOf(const Shape& shape) { return {shape.dims().begin(), shape.dims().end()}; }

// `number` as a host scalar of `dtype`, or a failed tensor if it does not fit.
Tensor ScalarTensor(const Scalar& number, DType dtype, Device* device);

inline bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
// Casts float16 and bfloat16 to float32, for a formula whose intermediate values could overflow or
// lose precision. Other dtypes are returned unchanged.
inline Tensor Widen(const Tensor& x) { return IsHalf(x.dtype()) ? Cast(x, DType::kFloat32) : x; }
inline Tensor CastIfNeeded(Tensor x, DType dtype) {
  return x.dtype() == dtype ? std::move(x) : Cast(x, dtype);
}

// Broadcasting reuses elements, so their gradients must be summed.
Tensor SumToShape(const Tensor& gradient, const Shape& shape);

}  // namespace tessera::internal
