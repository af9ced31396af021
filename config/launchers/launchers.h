// What each launcher's variables say about a job.
#pragma once

#include "tessera/config/launchers/variables.h"

namespace tessera::internal {

inline constexpr int kDefaultMainPort = 12910;

// The state of the Read functions below. Each fills in `cluster`, and reports errors to
// `variables`.
struct Detection {
  LauncherVariables variables;
  std::string hostname;
  Cluster cluster{};
};

void ReadOpenMpi(Detection& detection);
void ReadMpich(Detection& detection);
void ReadPals(Detection& detection);
void ReadSlurm(Detection& detection);
void ReadLsf(Detection& detection);

// Whether srun has started this process as one of a step's tasks.
bool IsSlurmTask(LauncherVariables& variables);
// Whether this process runs in an interactive shell inside a Slurm allocation.
bool IsSlurmShell(LauncherVariables& variables);

}  // namespace tessera::internal
