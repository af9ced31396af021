// The whole text that a generated kernel is compiled from.
#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "tessera/graph/codegen/generated_kernel.h"

namespace tessera::internal {

struct DeviceHeader {
  const char* name;  // As it is included.
  const char* text;
};

// The files of device/, and those of the ops' arithmetic. The build embeds them.
absl::Span<const DeviceHeader> DeviceHeaders();

// The kernel's definition, for a file that has already included device/all.cuh.
std::string DefinitionOf(const GeneratedKernel& kernel);
// The complete program for NVRTC: the definition, and all that it needs on a card.
std::string ProgramOf(const GeneratedKernel& kernel);
std::string_view FunctionNameOf(const GeneratedKernel& kernel);

}  // namespace tessera::internal
