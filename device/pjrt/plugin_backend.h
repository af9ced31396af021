#pragma once

#include "tessera/device/pjrt/client.h"

namespace tessera::internal::pjrt {

// Makes the back end for one of a plug-in's devices. The back end compiles each eager op call as a
// separate StableHLO program.
Backend MakePluginBackend(Client& client, PJRT_Device* device, const PhysicalDevice& physical);

}  // namespace tessera::internal::pjrt
