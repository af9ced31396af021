// Manages NVIDIA's MPS daemon. Without MPS, processes are time-sliced on a card even if their SMs
// are disjoint.
//
// Each user has one daemon per card, in a private folder. `tessera run` execs its program, so it
// cannot stop the daemon afterwards. A separate process, the keeper, waits until no registry entry
// names the folder, and then stops the daemon.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "tessera/config/machine.h"

namespace tessera::cli {

std::string MpsFolder(const std::string& registry_folder, const PhysicalDevice& card);

// Starts the daemon and its keeper, unless they are running. The caller's registry entry must
// already name `folder`, or the keeper would stop the daemon again.
absl::Status EnsureMps(const std::string& folder, const PhysicalDevice& card);

}  // namespace tessera::cli
