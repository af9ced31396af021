// The kinds of Executable, and what they share.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tessera/graph/executable/executable.h"

namespace tessera::internal {

// The names under which a graph's memory and launches appear in messages and profiles.
inline constexpr std::string_view kGraphMemoryOwner = "a Function";
inline constexpr std::string_view kGraphResultOwner = "a Function's result";
inline constexpr std::string_view kGraphLaunchName = "Function";

// For a synchronous device.
std::shared_ptr<Executable> NewDirectExecutable(std::shared_ptr<const Graph> graph, Device& device);
// For a device that queues its kernels on a stream. The graph must have been through
// CopyOverwrittenStates.
std::shared_ptr<Executable> NewStagedExecutable(std::shared_ptr<const Graph> graph, Device& device);
// Runs Fuse on the graph at the first call, and runs the result as a direct or a staged executable,
// whichever suits the device.
std::shared_ptr<Executable> NewFusedExecutable(std::shared_ptr<const Graph> graph, Device& device);
// For a device that has a ProgramCompiler.
std::shared_ptr<Executable> NewLoweredExecutable(std::shared_ptr<const Graph> graph,
                                                 Device& device);

}  // namespace tessera::internal
