#include <algorithm>
#include <map>
#include <ranges>

#include "tessera/graph/passes/passes.h"
#include "tessera/ops/elementwise/ops.h"

namespace tessera::internal {
namespace {

constexpr int kNoGroup = -1;
constexpr int kUnread = -2;

// Nodes that become one kernel. Only the last node's result is read outside the group.
struct Group {
  std::vector<const Node*> nodes;  // From the last to the first.
  // The values that the nodes added so far read but do not compute.
  std::vector<ValueId> operands;
};

// Adds a node at the front of the group, unless the group would then have more operands than a
// MapProgram allows.
bool TryToPrepend(Group& group, const Node& node) {
  std::vector<ValueId> operands = group.operands;
  std::erase(operands, node.outputs[0]);
  for (const ValueId id : node.inputs) {
    if (std::ranges::count(operands, id) == 0) operands.push_back(id);
  }
  // Every value that is live between two nodes is an operand at that point, so this check also
  // bounds the number of intermediate results.
  if (operands.size() > MapProgram::kMaxProgramOperands) return false;
  group.operands = std::move(operands);
  group.nodes.push_back(&node);
  return true;
}

Node Fuse(const Graph& graph, const Group& group) {
  MapProgram program;
  std::map<ValueId, int> places;
  for (const ValueId id : group.operands) places.emplace(id, static_cast<int>(places.size()));
  std::map<ValueId, int> reads_left;
  for (const Node* node : group.nodes) {
    for (const ValueId id : node->inputs) ++reads_left[id];
  }
  bool is_taken[MapProgram::kSlots] = {};
  std::fill_n(is_taken, MapProgram::kMaxProgramOperands, true);
  for (const Node* node : std::views::reverse(group.nodes)) {
    const OpTraits& traits = TraitsOf(*node->op);
    const Value& result = graph.values[node->outputs[0]];
    MapProgram::Step step = {
        .name = node->op->name,
        .loop = traits.cpu_loop(graph.values[node->inputs.back()].dtype, result.dtype),
        .result = static_cast<int>(std::ranges::find(is_taken, false) - is_taken)};
    is_taken[step.result] = true;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId id = node->inputs[i];
      step.operands[i] = places.at(id);
      program.widest = std::max(program.widest, SizeOf(graph.values[id].dtype));
      if (--reads_left[id] == 0 && places[id] >= MapProgram::kMaxProgramOperands)
        is_taken[places[id]] = false;
    }
    places[node->outputs[0]] = step.result;
    program.cost += traits.is_expensive ? 4 : 1;
    program.steps.push_back(step);
  }
  return {&FusedMapDef(), NewFusedMapParams(std::move(program)),
          ValueIds(group.operands.begin(), group.operands.end()), group.nodes[0]->outputs};
}

}  // namespace

Graph FuseElementwise(Graph graph) {
  // For each value, the only group that reads it, or kNoGroup if anything else reads it.
  std::vector<int> reader(graph.values.size(), kUnread);
  for (const ValueId id : graph.LiveOutValues()) reader[id] = kNoGroup;
  std::vector<Group> groups;
  std::vector<int> group_of(graph.nodes.size(), kNoGroup);
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (TraitsOf(*node.op).cpu_loop != nullptr && !graph.MayFail(node)) {
      int& group = group_of[i] = reader[node.outputs[0]];
      const auto has_same_shape = [&](const Node* last) {
        return graph.values[last->outputs[0]].shape == graph.values[node.outputs[0]].shape;
      };
      if (group < 0 || !has_same_shape(groups[group].nodes[0]) ||
          !TryToPrepend(groups[group], node)) {
        group = static_cast<int>(groups.size());
        TryToPrepend(groups.emplace_back(), node);
      }
    }
    for (const ValueId id : node.inputs) {
      reader[id] = reader[id] == kUnread || reader[id] == group_of[i] ? group_of[i] : kNoGroup;
    }
  }

  std::vector<Node> nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (group_of[i] == kNoGroup || groups[group_of[i]].nodes.size() == 1) {
      nodes.push_back(node);
    } else if (groups[group_of[i]].nodes[0] == &node) {
      nodes.push_back(Fuse(graph, groups[group_of[i]]));
    }
  }
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace tessera::internal
