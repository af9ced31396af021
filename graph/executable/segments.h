#pragma once

#include "tessera/graph/graph.h"

namespace tessera::internal {

// For a graph that spans devices or holds collectives. Each stretch of nodes on one device becomes
// one node, which is compiled. Interpreting the result then costs a launch for each stretch, and an
// ordinary op for each copy and collective between them. No tape may see it.
Graph CompileSegments(Graph graph);

}  // namespace tessera::internal
