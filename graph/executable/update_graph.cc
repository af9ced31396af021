#include "tessera/graph/executable/update_graph.h"

#include <algorithm>
#include <ranges>

#include "tessera/graph/executable/segments.h"
#include "tessera/graph/passes/passes.h"

namespace tessera::internal {
namespace {

// For each value, whether it may have to wait for a collective or a pending constant.
std::vector<bool> FindWaitingValues(const Graph& graph) {
  std::vector<bool> waits(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool follows = std::ranges::any_of(node.inputs, [&](ValueId id) { return waits[id]; });
    for (const ValueId id : node.outputs) waits[id] = follows || MayWait(graph, node);
  }
  return waits;
}

// Removes from `graph` the nodes on `device` that none of its results need, and returns them.
std::vector<Node> TakeUnneededNodes(Graph& graph, const Device& device,
                                    const std::vector<bool>& waits) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.LiveOutValues()) needed[id] = true;
  std::vector<Node> kept;
  std::vector<Node> taken;
  for (Node& node : std::views::reverse(graph.nodes)) {
    // A scalar that need not wait, such as a learning rate, is better computed beside other work.
    const bool is_early_scalar = !waits[node.outputs[0]] && graph.GivesOnlyScalars(node);
    const bool stays = std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; }) ||
                       is_early_scalar || !CanJoinSegment(graph, node) || graph.MayFail(node) ||
                       &graph.DeviceOf(node) != &device;
    if (stays) {
      for (const ValueId id : node.inputs) needed[id] = true;
    }
    (stays ? kept : taken).push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  std::ranges::reverse(taken);
  graph.nodes = std::move(kept);
  return taken;
}

// The values that `graph` uses, and neither holds nor computes.
std::vector<ValueId> FindMissingValues(const Graph& graph) {
  std::vector<bool> known(graph.values.size());
  std::vector<ValueId> missing;
  const auto use = [&](ValueId id) {
    if (!known[id] && !graph.values[id].is_constant()) missing.push_back(id);
    known[id] = true;
  };
  for (const State& state : graph.states) known[state.before] = true;
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, use);
    for (const ValueId id : node.outputs) known[id] = true;
  }
  std::ranges::for_each(graph.LiveOutValues(), use);
  return missing;
}

}  // namespace

std::shared_ptr<const UpdateGraph> SplitOffUpdates(Graph& whole) {
  const std::vector<bool> waits = FindWaitingValues(whole);
  Graph rest = whole;
  Graph updates = {.values = whole.values};
  std::vector<size_t> state_indices;
  for (size_t i = 0; i < rest.states.size(); ++i) {
    State& state = rest.states[i];
    if (!state.is_written() || !waits[state.after]) continue;
    state_indices.push_back(i);
    updates.states.push_back(state);
    state.after = kNoValue;
  }
  if (state_indices.empty()) return nullptr;

  const Device& device = *whole.values[updates.states[0].before].device;
  // On a CPU the updates would run on the thread of the collective's last member, and delay it.
  if (device.properties().synchronous) return nullptr;
  updates.nodes = TakeUnneededNodes(rest, device, waits);
  if (SoleDeviceOf(updates) == nullptr) return nullptr;
  updates.inputs = FindMissingValues(updates);
  rest.outputs.insert(rest.outputs.end(), updates.inputs.begin(), updates.inputs.end());

  whole = RemoveDeadNodes(std::move(rest));
  const std::shared_ptr<const Graph> graph = KeepInCache(Optimize(std::move(updates)));
  return std::make_shared<UpdateGraph>(
      UpdateGraph{graph, Compile(graph), std::move(state_indices)});
}

}  // namespace tessera::internal
