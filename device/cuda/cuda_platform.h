#pragma once

#include <memory>

#include "tessera/device/platform.h"

namespace tessera::internal {

// NVIDIA's cards. It loads nothing until it is asked for them.
std::shared_ptr<Platform> MakeCudaPlatform();

}  // namespace tessera::internal
