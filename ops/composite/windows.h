#pragma once

#include "tessera/ops/nn.h"

namespace tessera::internal {

// Like ConvTranspose, but returns the region of spatial size `size` that starts `before` elements
// into the uncropped result. The region may extend past either end, where it is filled with zeros.
// The padding in `options` is not applied.
Tensor ConvTransposeTo(const Tensor& x, const Tensor& filter, const ConvOptions& options,
                       const Ints& before, const Ints& size);

// Returns the total padding of one axis that makes the output size ceil(image / stride).
int64_t SamePadding(int64_t image, int64_t taps, int64_t stride, int64_t dilation);

}  // namespace tessera::internal
