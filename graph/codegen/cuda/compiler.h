// NVRTC, which is loaded on first use. It needs no card.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tessera::internal {

absl::StatusOr<std::string> LocateNvrtc();
// False if NVRTC is missing, or older than the card. The architecture is 90 for Hopper.
bool CanCompileFor(int architecture);

// The machine code of each program, from the disk cache or else from several threads at once.
absl::StatusOr<std::vector<std::string>> CompileAll(const std::vector<std::string>& programs,
                                                    int architecture);

}  // namespace tessera::internal
