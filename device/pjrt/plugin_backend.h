#pragma once

#include "tessera/device/pjrt/client.h"

namespace tessera::internal::pjrt {

// It compiles each call of an op as a program of its own.
Backend MakePluginBackend(Client& client, PJRT_Device* device, const PhysicalDevice& physical);

}  // namespace tessera::internal::pjrt
