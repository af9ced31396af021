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

// The row's maximum contributes exactly 1 to the sum of exponentials. If the sum is below this
// threshold, rounding has lost most of the precision of the other terms. They are then summed again
// without the 1, since the logarithm of the sum depends on them.
inline constexpr float kResumThreshold = 1.01F;

namespace cpu {
absl::Status Rows(Target, RowRule rule, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Rows(Target, RowRule rule, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
