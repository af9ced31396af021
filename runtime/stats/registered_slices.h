#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tessera/runtime/stats_report.h"

namespace tessera::internal {

// Every slice in the machine's registry, with its stats.
absl::StatusOr<std::vector<StatsReport::Registered>> ListRegisteredSlices();

}  // namespace tessera::internal
