#include "tessera/device/cuda/nvtx.h"

#include <nvtx3/nvToolsExt.h>

namespace tessera::internal {

void PushNvtxRange(const std::string& name) { nvtxRangePushA(name.c_str()); }

void PopNvtxRange() { nvtxRangePop(); }

}  // namespace tessera::internal
