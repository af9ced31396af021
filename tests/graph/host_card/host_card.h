#pragma once

#include "tessera/graph/graph.h"

namespace tessera::internal {

// Compiles a graph's generated kernels with g++, so that it can run on the CPU that it is on.
Graph RunningOnHost(Graph graph);

}  // namespace tessera::internal
