#pragma once

#include <vector>

#include "tessera/ops/nn.h"

namespace tessera::internal {

struct Interpolation {
  ResizeOptions::Method method = ResizeOptions::Method::kNearest;
  double cubic_coefficient = -0.75;
  // If true, taps outside the image get no weight. If false, they read the nearest edge element.
  bool excludes_outside = false;
  // A value above 1 widens the filter, to antialias an image that shrinks by that factor.
  double stretch = 1;
};

// The longest axis that can be resampled. Its weights are worked out in host memory.
inline constexpr int64_t kLongestResampledAxis = int64_t{1} << 24;

// Samples `x` at fractional positions along one axis. kNearest rounds the positions down. The
// caller must have opened a device scope, and the axis must not be empty.
Tensor Resample(const Tensor& x, int axis, const std::vector<double>& positions,
                const Interpolation& interpolation);

}  // namespace tessera::internal
