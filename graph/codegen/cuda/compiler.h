// Compiles kernels with NVRTC, which is loaded on first use. Compiling needs no card.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tessera::internal {

absl::StatusOr<std::string> LocateNvrtc();
// False if NVRTC is missing, or older than the card. The architecture is 90 for Hopper.
bool CanCompileFor(int architecture);

// Returns each program's machine code. Programs that are not in the disk cache are compiled in
// parallel.
absl::StatusOr<std::vector<std::string>> CompileAll(const std::vector<std::string>& programs,
                                                    int architecture);

}  // namespace tessera::internal
