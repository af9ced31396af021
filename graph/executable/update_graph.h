#pragma once

#include <memory>
#include <vector>

#include "tessera/graph/executable/executable.h"

namespace tessera::internal {

// The part of a graph that computes new states from the results of collectives, such as an
// optimizer's step. It is compiled by itself, so that it can overwrite the states once its inputs
// are ready. That saves a second copy of each state, and keeps their addresses from changing.
struct UpdateGraph {
  std::shared_ptr<const Graph> graph;  // Has no outputs, and writes all of its states.
  std::shared_ptr<Executable> executable;
  // For each of its states, the index in the whole graph.
  std::vector<size_t> state_indices;
};

// Moves those updates out of `whole`, which then only reads their states, and has the inputs of the
// update graph as its last outputs. Returns null, and changes nothing, unless there are such
// updates and all are on one device that has a stream.
std::shared_ptr<const UpdateGraph> SplitOffUpdates(Graph& whole);

}  // namespace tessera::internal
