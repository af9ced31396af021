// Decides which nodes of a graph on a card become one generated kernel.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

struct FusionGroup {
  // What it writes to memory. Unless the group has `updates`, each of them has `size` elements, or
  // one for each row.
  ValueIds outputs;
  // The values that it computes, with their nodes. It loads all others.
  std::map<ValueId, const Node*> computed;
  // The positions that its threads go through.
  int64_t size = 0;

  // At most one of these four is set.
  const Node* product = nullptr;  // The rest of the group is its epilogue.
  const Node* attention = nullptr;
  std::vector<const Node*> updates;  // UpdateSlice nodes, each of `size` elements.
  int64_t row_length = 0;            // It has ops over rows of this length.

  // For a product of a few rows: a group over rows that makes its first operand.
  std::shared_ptr<const FusionGroup> prologue;
  // Whether it reads each operand of its output's size at the position that it writes.
  bool reads_in_order = true;
};

// Each is a node that stays as it is, or a group.
struct FusionStep {
  const Node* node = nullptr;
  std::shared_ptr<FusionGroup> group{};
};

// In an order in which they can run. They refer to the graph's nodes.
std::vector<FusionStep> FindFusionGroups(const Graph& graph, CardTarget target);

}  // namespace tessera::internal
