#pragma once

#include "tessera/runtime/attrs.h"
#include "tessera/runtime/tensor.h"

namespace tessera::internal {

// A strided slice of an array of shape `whole`. Along each axis it selects `size` elements,
// starting at `begin` and `step` apart. A step may be negative. Every selected element must be in
// bounds.
struct StridedRegion {
  Ints whole;
  Ints begin;
  Ints size;
  Ints step;
};

Tensor TakeRegion(const Tensor& x, const StridedRegion& region);
// Returns zeros of shape `region.whole`, with `x` written to the selected elements.
Tensor PlaceInRegion(const Tensor& x, const StridedRegion& region);

}  // namespace tessera::internal
