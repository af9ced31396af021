// Slicing, padding, gathering and scattering. The rules at the top of tessera/ops/ops.h apply.
#pragma once

#include "tessera/ops/ops.h"

#pragma GCC visibility push(default)
namespace tessera {

// Python's x[begin:end:stride] on each leading axis. A negative bound counts from the end, and one
// beyond the axis is clamped, so INT64_MAX and INT64_MIN reach its ends. Strides default to 1.
Tensor StridedSlice(const Tensor& x, const Ints& begin, const Ints& end, const Ints& strides = {});
Tensor Reverse(const Tensor& x, const Ints& axes);
Tensor Tile(const Tensor& x, const Ints& multiples);

// How the elements a b c are padded, with two elements on each side.
enum class PadMode {
  kConstant,   // 0 0 | a b c | 0 0
  kReflect,    // c b | a b c | b a
  kSymmetric,  // b a | a b c | c b
  kEdge,       // a a | a b c | c c
  kWrap,       // b c | a b c | a b
};
struct PadOptions {
  PadMode mode = PadMode::kConstant;
  Tensor value{};  // A scalar for kConstant, in place of 0.
};
// `before` and `after` have a count for each axis.
Tensor Pad(const Tensor& x, const Ints& before, const Ints& after, const PadOptions& options = {});

// Returns `x` with `update`, which has the same rank, written at `begin`. `begin` is a vector of
// integers and is read on the device, so a Function need not be traced again when it changes.
Tensor UpdateSlice(const Tensor& x, const Tensor& update, const Tensor& begin);

// Each vector along the last axis of `indices` picks an element or a slice. The first `batch_dims`
// axes of both tensors are batch axes: each batch entry of `indices` picks from the same entry of
// `table`.
Tensor GatherNd(const Tensor& table, const Tensor& indices, int64_t batch_dims = 0);
// PyTorch's gather: for axis 0, result[i][j] = table[indices[i][j]][j].
Tensor GatherElements(const Tensor& table, const Tensor& indices, int64_t axis);

// Several updates of the same element are applied in the order given, on every device.
enum class ScatterMode { kUpdate, kAdd, kMul, kMin, kMax };
// `table` with `updates` at the places that GatherNd, or GatherElements, would read.
Tensor TensorScatter(const Tensor& table, const Tensor& indices, const Tensor& updates,
                     ScatterMode mode = ScatterMode::kUpdate);
Tensor ScatterElements(const Tensor& table, const Tensor& indices, const Tensor& updates,
                       int64_t axis, ScatterMode mode = ScatterMode::kUpdate);
// Adds `updates` at `indices` to a tensor of zeros of the given shape.
Tensor ScatterNd(const Tensor& indices, const Tensor& updates, const Shape& shape);

}  // namespace tessera
#pragma GCC visibility pop
