#pragma once

#include <string>

#include "absl/status/status.h"
#include "tessera/config/machine.h"

namespace tessera::cli {

// Initializes CUDA on the card and fills in the SM fields of `card`. Connects to the MPS daemon in
// `mps_folder` unless that is empty. The work is done in a child process, so that the driver leaves
// no state in this one.
absl::Status ProbeCard(PhysicalDevice& card, const std::string& mps_folder);

}  // namespace tessera::cli
