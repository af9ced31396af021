// These ops only move elements, so each back end needs just one kernel for them all.
#pragma once

#include <cstring>

#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/walk.h"

namespace tessera::internal {

// Copies operand 0 of `walk` to operand 1.
struct StridedCopy {
  const void* from = nullptr;  // If null, every element is `fill`.
  void* to = nullptr;
  size_t element_bytes = 0;
  Walk walk{};
  int64_t fill = 0;
};

// Fills `to` with one element, given in host memory.
inline StridedCopy FillCopy(const TensorView& to, const void* element) {
  const Shape scalar;
  StridedCopy copy = {.to = to.data,
                      .element_bytes = SizeOf(to.dtype),
                      .walk = BroadcastWalk(to.shape, {&scalar, &to.shape})};
  std::memcpy(&copy.fill, element, copy.element_bytes);
  return copy;
}

// Copies a region of shape `box` from the origin of `from` to the origin of `to`, broadcasting
// `from`.
inline StridedCopy BoxCopy(const Shape& box, const TensorView& from, const TensorView& to) {
  return {from.data, to.data, SizeOf(to.dtype), BroadcastWalk(box, {&from.shape, &to.shape})};
}

namespace cpu {
absl::Status Copy(Target, StridedCopy copy, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Copy(Target, StridedCopy copy, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
