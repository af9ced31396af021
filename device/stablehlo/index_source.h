// Note [Indices from the host]: to learn whether a run had a bad index, the host must wait for the
// plug-in, and a small download passes through several of its threads. That can take longer than a
// whole model does. But indices usually come straight from the host, as tokens and labels do. So
// the host notes the largest element of each integer array that it uploads, the builder tracks
// which argument each index is copied from, and a run whose indices are known to fit does not wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tessera/internal/dtype_sets.h"

namespace tessera::internal::hlo {

// Where a value's elements are copied from, if that is known. At most one member is set.
struct IndexSource {
  // A position among the function's arguments. It holds only for a run in which no element of that
  // argument is negative.
  std::optional<size_t> argument{};
  // The LargestIndex of a constant.
  std::optional<int64_t> largest{};
};

// Met by a run in which every element of the argument is in [0, bound).
struct IndexLimit {
  size_t argument;
  int64_t bound;
};

// The largest of `count` elements in host memory. Absent if there are none, if one is negative, or
// if `dtype` is neither int32 nor int64.
std::optional<int64_t> LargestIndex(DType dtype, const void* elements, int64_t count);

}  // namespace tessera::internal::hlo
