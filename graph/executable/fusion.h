// Rewrites a single-device graph for speed. The resulting ops may have no gradients, and may round
// differently. TESSERA_PASSES=off skips the rewriting, and TESSERA_PASSES=print writes the graph to
// standard error after each pass.
#pragma once

#include "tessera/graph/codegen/op_forms.h"
#include "tessera/graph/graph.h"
#include "tessera/graph/passes/derived_constants.h"

namespace tessera::internal {

enum class PassesSetting { kOn, kOff, kPrint };
absl::StatusOr<PassesSetting> ReadPassesSetting();

Graph FuseForCpu(Graph graph, DerivedConstants& derived);
// The generated kernels in the result are not compiled yet; see LoadGeneratedKernels.
Graph FuseForCard(Graph graph, DerivedConstants& derived, CardTarget target);

// Runs FuseForCpu or FuseForCard, if either applies to the device. The result is ready for the
// device's executable.
absl::StatusOr<Graph> Fuse(Graph graph, Device& device, DerivedConstants& derived);

}  // namespace tessera::internal
