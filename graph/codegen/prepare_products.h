// Passes that get a card's products ready for the kernels that will run them.
#pragma once

#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

// Transposes constant weights where tessera's own kernels can then take the product.
// FoldConstants is to follow.
Graph ArrangeWeights(Graph graph, CardTarget target);

// Has cuBLAS add the biases and the residuals of the products that it is better at.
Graph UseLibraryEpilogues(Graph graph, CardTarget target);

}  // namespace tessera::internal
