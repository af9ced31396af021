// The transport for members that are all in this process: tessera's own kernels.
#pragma once

#include "tessera/collective/call.h"

namespace tessera::internal {

// Queues the collective, and orders every member's stream after it.
absl::Status RunInProcess(const Calls& calls);

}  // namespace tessera::internal
