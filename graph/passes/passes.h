// Each pass returns a graph with the same outputs, states, failures and side effects as its
// argument.
#pragma once

#include "tessera/graph/graph.h"
#include "tessera/graph/passes/derived_constants.h"

namespace tessera::internal {

// Drops the nodes and the constants that nothing needs. A node that may fail counts as needed,
// because its failure fails the whole run.
Graph RemoveDeadNodes(Graph graph);

// Drops the values that nothing refers to, and renumbers the others. The other passes leave many
// behind, and a run takes time for each value of its graph.
Graph RemoveUnusedValues(Graph graph);

// Moves the nodes that may fail ahead of the first node that updates its input, unless they depend
// on an update. This matters because a state may be updated in place only after the last node that
// may fail.
Graph HoistFallibleNodes(Graph graph);

// Copies each output or new state value that would otherwise share storage with the old value of a
// written state. An executable may then write each state's new value over its old one.
Graph CopyOverwrittenStates(Graph graph);

// For a graph that no tape will see: drops the views that change nothing, and merges the others.
Graph BypassViews(Graph graph);

// The passes below are for a graph on one device that no tape will see.

// Bypasses views, merges transposes, and lets products read their operands transposed.
Graph Simplify(Graph graph);
// Computes once what depends on constants alone.
Graph FoldConstants(Graph graph, DerivedConstants& derived);
// Eliminates common subexpressions.
Graph ShareRepeatedWork(Graph graph);
// Folds a batch norm with constant statistics into the float32 convolution before it. In 16 bits
// that would round the filter a second time.
Graph FoldBatchNorms(Graph graph, DerivedConstants& derived);
// Replaces attention and layer norms that are written as many small ops by one op each.
// `is_worthwhile` gets an attention's queries and values, and decides whether to replace it.
using AttentionFilter = absl::FunctionRef<bool(const Tensor&, const Tensor&)>;
Graph RecognizeLayers(Graph graph, AttentionFilter is_worthwhile);
// Merges the products that multiply the same matrix by constant weights into one, biases included.
Graph MergeSiblingProducts(Graph graph);

struct ConvolutionLayout {
  DTypeSet dtypes;  // Only convolutions of these dtypes are changed.
  bool filter_channels_last = false;
};
// Gives convolutions with constant filters the layout that is fastest, and carries that through the
// ops between them, so that only the first and the last need a transpose.
Graph PutChannelsLast(Graph graph, ConvolutionLayout layout);

// The passes below are for a CPU. The passes for a card are in codegen/.

// Converts constant filters to oneDNN's own layout, and lets oneDNN add the biases and residuals,
// and clamp the results.
Graph PackFilters(Graph graph, DerivedConstants& derived);
// Makes one kernel of each set of elementwise ops that has one result.
Graph FuseElementwise(Graph graph);

}  // namespace tessera::internal
