#pragma once

#include <cmath>

#include "tessera/ops/rows/layer_norm.h"
#include "tessera/ops/support/targets.h"

namespace tessera::internal {

enum class RowOp { kSoftmax, kLogSoftmax, kCrossEntropy, kLayerNorm };

struct RowRule {
  RowOp op;
  double epsilon = 0;          // For kLayerNorm.
  bool ignores_label = false;  // For kCrossEntropy: a row with kIgnoredLabel gets zeros.
};

// A sum of exponentials below this is 1, for the row's maximum, plus a rest whose digits that has
// swallowed. The rest is then summed again by itself, since the logarithm of the sum depends on it.
inline constexpr float kDominatedSum = 1.01F;

namespace cpu {
absl::Status Rows(Target, RowRule rule, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Rows(Target, RowRule rule, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
