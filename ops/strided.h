// For kernels that only move elements, and so are the same on every device but for the copy.
#pragma once

#include <cstring>

#include "tessera/ops/kernels/entry_points.h"

// The `cpu` and `cuda` fields of an OpDef, from a template over the backend's Copy.
#define TESSERA_COPY_KERNELS(Template) \
  .cpu = {Template<cpu::Copy>}, .cuda = TESSERA_CUDA_KERNEL(Template<cuda::Copy>)

namespace tessera::internal {

// Fills `to` with one element, given in host memory.
inline StridedCopy FillCopy(const TensorView& to, const void* element) {
  const Shape scalar;
  StridedCopy copy = {.to = to.data,
                      .element_bytes = SizeOf(to.dtype),
                      .walk = BroadcastWalk(to.shape, {&scalar, &to.shape})};
  std::memcpy(&copy.fill, element, copy.element_bytes);
  return copy;
}

// Copies a box of shape `box` between the first corners of two arrays, broadcasting `from`.
inline StridedCopy BoxCopy(const Shape& box, const TensorView& from, const TensorView& to) {
  return {from.data, to.data, SizeOf(to.dtype), BroadcastWalk(box, {&from.shape, &to.shape})};
}

}  // namespace tessera::internal
