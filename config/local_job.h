#pragma once

#include "tessera/config/cluster.h"

namespace tessera::internal {

Environment ProcessEnvironment();

absl::StatusOr<int> FreeLoopbackPort();

// What every rank of a new job on this host needs, but RANK and LOCAL_RANK: a free port and a
// token.
absl::StatusOr<Environment> LocalJobVariables(int ranks);

}  // namespace tessera::internal
