// Decides which nodes of a graph on a card become one generated kernel.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

struct FusionGroup {
  // The values that the kernel writes to memory. Unless the group has `updates`, each has either
  // `size` elements or one element for each row.
  ValueIds outputs;
  // The values that the kernel computes, with their nodes. All other values are loaded.
  std::map<ValueId, const Node*> computed;
  // The number of positions that the kernel's threads iterate over.
  int64_t size = 0;

  // At most one of these four is set.
  const Node* product = nullptr;  // The rest of the group is its epilogue.
  const Node* attention = nullptr;
  std::vector<const Node*> updates;  // UpdateSlice nodes, each of `size` elements.
  int64_t row_length = 0;            // If not 0, the group has ops over rows of this length.

  // For a few-rows product: a group of row ops that computes the product's first operand.
  std::shared_ptr<const FusionGroup> prologue;
  // Whether each operand with `size` elements is read only at the position that is being written.
  // If so, the kernel can work in place.
  bool reads_in_order = true;
};

// Either a node that stays unfused, or a group.
struct FusionStep {
  const Node* node = nullptr;
  std::shared_ptr<FusionGroup> group{};
};

// Returns the steps in an order in which they can run. They point into `graph.nodes`.
std::vector<FusionStep> FindFusionGroups(const Graph& graph, CardTarget target);

}  // namespace tessera::internal
