#pragma once

#include "tessera/graph/graph.h"

namespace tessera::internal {

// For a graph that spans devices or contains collectives. Each run of consecutive nodes on one
// device (a segment) is compiled and becomes one node. Interpreting the result then costs one
// launch for each segment, and an ordinary op for each copy and collective between them. The result
// must not be run under a gradient tape.
Graph CompileSegments(Graph graph);

// Whether the node is a collective, or reads a pending constant.
bool MayWait(const Graph& graph, const Node& node);
// Whether the node can be compiled. A compiled graph cannot wait, and holds no transfer.
bool CanJoinSegment(const Graph& graph, const Node& node);

}  // namespace tessera::internal
