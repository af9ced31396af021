// Strided iteration over several arrays at once, as broadcasting, slicing and transposing need.
#pragma once

#include <cstdint>

#include "tessera/runtime/kernel.h"

namespace tessera::internal {

// A row-major index space, and each operand's step along each axis, in elements.
struct Walk {
  static constexpr int kMaxOperands = 3;

  // Drops axes of size 1, and merges neighbours that every operand steps through evenly.
  // At least one axis remains.
  void Collapse();
  int64_t Count() const;

  TESSERA_HOST_DEVICE int64_t inner() const { return dims[rank - 1]; }
  TESSERA_HOST_DEVICE int64_t inner_stride(int operand) const { return strides[operand][rank - 1]; }

  // Where the element at row-major position `index` lies in the first kCount operands.
  template <int kCount>
  TESSERA_HOST_DEVICE void Offsets(int64_t index, int64_t (&offsets)[kCount]) const {
    for (int64_t& offset : offsets) offset = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      const int64_t rest = Divide(index, dims[axis]);
      for (int k = 0; k < kCount; ++k) offsets[k] += (index - rest * dims[axis]) * strides[k][axis];
      index = rest;
    }
    for (int k = 0; k < kCount; ++k) offsets[k] += index * strides[k][0];
  }

  // A 32-bit division is several times faster, on a GPU above all.
  TESSERA_HOST_DEVICE static int64_t Divide(int64_t a, int64_t b) {
    return ((a | b) >> 32) == 0 ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
  }

  int rank = 0;
  int64_t dims[Shape::kMaxRank] = {};
  int64_t strides[kMaxOperands][Shape::kMaxRank] = {};
};

// Returns a walk over `shape`, with each operand broadcast to that shape. It is not collapsed.
Walk BroadcastWalk(const Shape& shape, absl::Span<const Shape* const> operands);
// Returns a collapsed walk over an elementwise kernel's output, with the inputs as its operands.
Walk ElementwiseWalk(const KernelContext& context);

// `walk` is a collapsed copy from operand 0 to operand 1. If the destination is contiguous along
// the last axis and the source along another, returns that other axis. Otherwise returns -1.
int TransposedAxis(const Walk& walk);
// Turns a transposing copy into a walk over square tiles of `side` elements a side. `axis` comes
// from TransposedAxis. The offset of operand 2 is the position at which a tile starts along `axis`.
Walk TilesOf(const Walk& walk, int axis, int64_t side);

}  // namespace tessera::internal
