// Ranges for NVIDIA's Nsight tools. They do nothing without one, or in a build without CUDA.
#pragma once

#include <string>

namespace tessera::internal {

void PushNvtxRange(const std::string& name);
void PopNvtxRange();

}  // namespace tessera::internal
