#pragma once

#include "tessera/config/cluster.h"

namespace tessera::internal {

// Starts this program again, with its own arguments, so that there are `ranks_here` of it on this
// host. That happens once in a process: later calls give the same job. Across hosts, it reads
// NODE_RANK, MASTER_ADDR and MASTER_PORT. At exit, the process waits for those that it started.
absl::StatusOr<Cluster> SpawnRanks(int ranks_here, int hosts);

// For when the job cannot begin.
void StopSpawnedRanks();

}  // namespace tessera::internal
