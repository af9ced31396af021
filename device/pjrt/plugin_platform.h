#pragma once

#include <memory>

#include "tessera/config/config.h"
#include "tessera/device/platform.h"

namespace tessera::internal {

// Loads the plug-in and creates its client, which starts the plug-in's threads. PJRT cannot list
// devices without a client.
absl::StatusOr<std::shared_ptr<Platform>> LoadPluginPlatform(const Plugin& plugin);

}  // namespace tessera::internal
