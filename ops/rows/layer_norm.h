// Generated kernels include this too.
#pragma once

#include <cmath>

#include "tessera/runtime/half.h"

namespace tessera::internal {

// LayerNorm subtracts a row's first element before it takes the mean. That preserves precision for
// a row far from 0, and makes a constant row exactly 0. If the squares then overflow or underflow,
// this function returns a power of two, and LayerNorm starts again on the row multiplied by it.
// Otherwise the function returns 1.
template <typename F>
TESSERA_HOST_DEVICE F LayerNormRescale(F variance_plus_epsilon, F first) {
  if constexpr (sizeof(F) == sizeof(float)) {
    if (!std::isfinite(variance_plus_epsilon)) return 0x1p-80F;
    return variance_plus_epsilon < 0x1p-100F && std::abs(first) < 0x1p-20F ? 0x1p90F : 1;
  } else {
    if (!std::isfinite(variance_plus_epsilon)) return 0x1p-600;
    return variance_plus_epsilon < 0x1p-900 && std::abs(first) < 0x1p-300 ? 0x1p700 : 1;
  }
}

}  // namespace tessera::internal
