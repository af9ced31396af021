#pragma once

#include <string>

#include "tessera/config/config.h"
#include "tessera/config/machine.h"

namespace tessera::internal {

// Whether a file is TensorFlow's ConfigProto rather than a tessera config. A file named `*.pb` or
// `*.binpb` is one. A text file is one if it has ConfigProto's fields and none of tessera's.
bool IsTfConfigFile(const std::string& path, std::string_view bytes);

// Reads a file of either kind.
absl::StatusOr<Config> LoadAnyConfig(const std::string& path, const Machine& machine);

}  // namespace tessera::internal
