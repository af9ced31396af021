#pragma once

#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

// The pass that puts generated kernels in the place of all the nodes that they can compute.
Graph GenerateKernels(Graph graph, CardTarget target);

// Compiles those kernels and loads them, after which the graph can run.
absl::Status LoadGeneratedKernels(Graph& graph, Device& device, CardTarget target);

}  // namespace tessera::internal
