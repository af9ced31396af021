#pragma once

#include <string>

#include "tessera/config/config.h"
#include "tessera/config/machine.h"

namespace tessera::internal {

// Whether a file is TensorFlow's ConfigProto, and not a tessera config, by its name and its keys.
bool IsTfConfigFile(const std::string& path, std::string_view bytes);

// Reads a file of either kind.
absl::StatusOr<Config> LoadAnyConfig(const std::string& path, const Machine& machine);

}  // namespace tessera::internal
