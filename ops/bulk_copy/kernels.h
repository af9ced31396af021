// Many copies within a device in one launch. The copies can be conditional on whether an earlier
// kernel has reported a fault.
#pragma once

#include <vector>

#include "tessera/ops/support/targets.h"

namespace tessera::internal {

struct CopyRange {
  const void* from;  // If null, the range is zeroed.
  void* to;
  size_t bytes;
};

// The ranges must not overlap each other.
struct BulkCopyParams {
  enum class Condition { kAlways, kIfAnyFailed, kUnlessFailed };

  std::vector<CopyRange> ranges{};
  Condition condition = Condition::kAlways;
  // kUnlessFailed takes exactly one.
  std::vector<const FaultRecord*> records{};
};

namespace cpu {
absl::Status BulkCopy(Target, const BulkCopyParams& params, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status BulkCopy(Target, const BulkCopyParams& params, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
