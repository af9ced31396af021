// NVTX ranges for NVIDIA's Nsight tools. The calls do nothing if no tool is attached, or in a build
// without CUDA.
#pragma once

#include <string>

namespace tessera::internal {

void PushNvtxRange(const std::string& name);
void PopNvtxRange();

}  // namespace tessera::internal
