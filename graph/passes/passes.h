// A pass gives a graph with the same outputs, states, failures and side effects as its argument.
#pragma once

#include "tessera/graph/graph.h"
#include "tessera/graph/passes/derived_constants.h"

namespace tessera::internal {

// Drops the nodes and the constants that nothing needs. A node that may fail counts as needed,
// because its failure is the whole run's.
Graph RemoveDeadNodes(Graph graph);

// Moves the nodes that may fail ahead of the first that updates its input, where they do not depend
// on such a one. Only after the last of them may a state be updated in place.
Graph HoistFallibleNodes(Graph graph);

// Makes sure that nothing which leaves the graph is in the old storage of a written state, by
// copying it first. An executable may then write each state's new value over its old one.
Graph CopyOverwrittenStates(Graph graph);

// For a graph that no tape will see: drops the views that change nothing, and merges the others.
Graph BypassViews(Graph graph);

// The passes below are for a graph on one device that no tape will see.

// Bypasses views, merges transposes, and lets products read their operands transposed.
Graph Simplify(Graph graph);
// Computes once what depends on constants alone.
Graph FoldConstants(Graph graph, DerivedConstants& derived);
// Computes once what the graph asks for twice.
Graph ShareRepeatedWork(Graph graph);
// Folds a batch norm with constant statistics into the float32 convolution before it. In 16 bits
// that would round the filter a second time.
Graph FoldBatchNorms(Graph graph, DerivedConstants& derived);
// Finds attention and layer norms that have been spelled out. `is_worthwhile` gets the queries and
// the values of an attention.
using AttentionFilter = absl::FunctionRef<bool(const Tensor&, const Tensor&)>;
Graph RecognizeLayers(Graph graph, AttentionFilter is_worthwhile);
// Makes one product of those that multiply the same matrix by constants, biases included.
Graph MergeSiblingProducts(Graph graph);

struct ConvolutionLayout {
  DTypeSet dtypes;  // Of the convolutions to change.
  bool filter_channels_last = false;
};
// Gives convolutions with constant filters the layout that is fastest, and carries that through the
// ops between them, so that only the first and the last need a transpose.
Graph PutChannelsLast(Graph graph, ConvolutionLayout layout);

// These two are for a CPU. Those for a card are in codegen/.

// Keeps constant filters in oneDNN's own layout, and has it add the biases.
Graph PackFilters(Graph graph, DerivedConstants& derived);
// Makes one kernel of each set of elementwise ops that has one result.
Graph FuseElementwise(Graph graph);

}  // namespace tessera::internal
