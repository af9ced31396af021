// The memory behind a FaultSink. Not for apps.
#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace tessera {
struct OpDef;
}  // namespace tessera

namespace tessera::internal {

// Kernels write the record, and the host reads it once they have finished. It starts zeroed.
struct FaultRecord {
  int64_t failed;
  const OpDef* op;  // Null if the failure came from an input, which has its own record.
  int64_t value;
  int64_t bound;
  absl::Status* status;  // What a host kernel returned, if anything. The reader deletes it.
};

}  // namespace tessera::internal
