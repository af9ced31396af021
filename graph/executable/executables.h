// The kinds of Executable, and what they share.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tessera/graph/executable/executable.h"

namespace tessera::internal {

// For messages and profiles.
inline constexpr std::string_view kGraphMemoryOwner = "a Function";
inline constexpr std::string_view kGraphResultOwner = "a Function's result";
inline constexpr std::string_view kGraphLaunchName = "Function";

// For a synchronous device.
std::shared_ptr<Executable> NewDirectExecutable(std::shared_ptr<const Graph> graph, Device& device);
// For a device with a queue, and a graph from CopyOverwrittenStates.
std::shared_ptr<Executable> NewStagedExecutable(std::shared_ptr<const Graph> graph, Device& device);
// Whichever of those suits the device, for the graph that Fuse makes of this one.
std::shared_ptr<Executable> NewFusedExecutable(std::shared_ptr<const Graph> graph, Device& device);
// For a device that has a ProgramCompiler.
std::shared_ptr<Executable> NewLoweredExecutable(std::shared_ptr<const Graph> graph,
                                                 Device& device);

}  // namespace tessera::internal
