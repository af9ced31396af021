#pragma once

#include <string>
#include <vector>

#include "tessera/config/cluster.h"

namespace tessera::internal {

// Names the process that has spawned a rank, under the strategy ddp_spawn.
inline constexpr char kSpawnerVariable[] = "TESSERA_SPAWNED_BY";

Environment ProcessEnvironment();

absl::StatusOr<int> FreeLoopbackPort();

// The variables that all ranks of a new job on this host share, including a free port and a random
// token. The caller adds RANK and LOCAL_RANK.
absl::StatusOr<Environment> LocalJobVariables(int ranks);

// Prints `cluster.warning` if the world size is 1. In a larger world, JoinJob fails with that
// warning instead.
void WarnOfUnjoinedJob(const Cluster& cluster);

// Pointers into `words`, as exec takes them.
std::vector<char*> NullTerminated(std::vector<std::string>& words);

// "exited with status 3", or the like, for a status from waitpid.
std::string DescribeExit(int wait_status);

}  // namespace tessera::internal
