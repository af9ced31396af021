#pragma once

#include <memory>

#include "tessera/config/config.h"
#include "tessera/device/platform.h"

namespace tessera::internal {

// Loads the plug-in and starts its threads, since nothing less can list its devices.
absl::StatusOr<std::shared_ptr<Platform>> LoadPluginPlatform(const Plugin& plugin);

}  // namespace tessera::internal
