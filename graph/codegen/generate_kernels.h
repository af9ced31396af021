#pragma once

#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

// The pass that replaces nodes with generated kernels wherever it can.
Graph GenerateKernels(Graph graph, CardTarget target);

// Compiles those kernels and loads them, after which the graph can run.
absl::Status LoadGeneratedKernels(Graph& graph, Device& device, CardTarget target);

}  // namespace tessera::internal
