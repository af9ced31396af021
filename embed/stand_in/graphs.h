// Synchronizing the primary context waits for kernels in its green contexts, but not for graphs
// launched in them. These functions add the missing wait.
#pragma once

#include "tessera/embed/stand_in/driver.h"

namespace tessera::stand_in {

CUresult WaitForGreenContexts(CUdevice device);
// Call this before a driver function that implicitly synchronizes the device, such as cuMemFree.
// Waits only if a graph has been launched on a twin stream since the previous wait.
void WaitForRedirectedGraphs();

}  // namespace tessera::stand_in
