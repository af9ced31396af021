// Rewrites a graph on one device for speed. Its ops may then have no gradients, and may round
// otherwise. TESSERA_PASSES=off leaves it as it is, and TESSERA_PASSES=print writes it to standard
// error after each pass.
#pragma once

#include "tessera/graph/codegen/op_forms.h"
#include "tessera/graph/graph.h"
#include "tessera/graph/passes/derived_constants.h"

namespace tessera::internal {

enum class PassesSetting { kOn, kOff, kPrint };
absl::StatusOr<PassesSetting> ReadPassesSetting();

Graph FuseForCpu(Graph graph, DerivedConstants& derived);
// Its generated kernels are not compiled yet.
Graph FuseForCard(Graph graph, DerivedConstants& derived, CardTarget target);

// Whichever of those suits the device, if any. The result is ready for the device's executable.
absl::StatusOr<Graph> Fuse(Graph graph, Device& device, DerivedConstants& derived);

}  // namespace tessera::internal
