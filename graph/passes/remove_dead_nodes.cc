#include <algorithm>
#include <ranges>

#include "tessera/graph/passes/passes.h"

namespace tessera::internal {

Graph RemoveDeadNodes(Graph graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.LiveOutValues()) needed[id] = true;

  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    const bool is_used = std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
    if (!is_used && !TraitsOf(*node.op).has_side_effects && !graph.MayFail(node)) continue;
    for (const ValueId id : node.inputs) needed[id] = true;
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);

  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.values[id].constant = {};
  }
  return graph;
}

}  // namespace tessera::internal
