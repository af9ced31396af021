#include <algorithm>

#include "tessera/graph/passes/passes.h"

namespace tessera::internal {

Graph RemoveUnusedValues(Graph graph) {
  std::vector<Value> old_values = std::exchange(graph.values, {});
  std::vector<ValueId> new_ids(old_values.size(), kNoValue);
  const auto renumber = [&](ValueId& id) {
    if (new_ids[id] == kNoValue) new_ids[id] = graph.AddValue(std::move(old_values[id]));
    id = new_ids[id];
  };
  std::ranges::for_each(graph.inputs, renumber);
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, renumber);
    std::ranges::for_each(node.outputs, renumber);
  }
  std::ranges::for_each(graph.outputs, renumber);
  for (State& state : graph.states) {
    renumber(state.before);
    if (state.is_written()) renumber(state.after);
  }
  return graph;
}

}  // namespace tessera::internal
