// Passes that get a card's products ready for the kernels that will run them.
#pragma once

#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

// Transposes constant weights where that lets one of tessera's own kernels compute the product. Run
// FoldConstants afterwards, so that each transpose is computed only once.
Graph ArrangeWeights(Graph graph, CardTarget target);

// For the products that cuBLAS runs, moves the addition of biases and residuals into its epilogue.
Graph UseLibraryEpilogues(Graph graph, CardTarget target);

}  // namespace tessera::internal
