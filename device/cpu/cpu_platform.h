#pragma once

#include <memory>

#include "tessera/device/platform.h"

namespace tessera::internal {

// The platform of the host CPU. Its back ends finish each op before Launch returns.
std::shared_ptr<Platform> MakeCpuPlatform();

}  // namespace tessera::internal
