#pragma once

#include "tessera/config/cluster.h"

namespace tessera::internal {

// The job that this process has spawned, or else the detected one.
absl::StatusOr<Cluster> OwnCluster();

// Starts copies of this program, with the same arguments, so that this host runs `ranks_here`
// ranks. Does nothing if the process is in a job already. For several hosts, reads NODE_RANK,
// MASTER_ADDR and MASTER_PORT. At exit, the process waits for the ranks that it started, and exits
// with an error if one of them has failed.
absl::StatusOr<Cluster> SpawnRanks(int ranks_here, int hosts);

// Polled while the ranks join the job. Fails if a rank that this process spawned has ended, or if
// the process that spawned this one has.
absl::Status CheckSpawnedRanks();

// Kills the spawned ranks and waits for them. Call this when the job cannot start.
void StopSpawnedRanks();

}  // namespace tessera::internal
