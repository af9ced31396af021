#include "tessera/graph/codegen/generate_kernels.h"

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/graph/codegen/cuda/loader.h"
#include "tessera/graph/codegen/generators.h"

namespace tessera::internal {
namespace {

std::vector<bool> ReadOnlyValues(const Graph& graph) {
  std::vector<bool> is_read_only(graph.values.size());
  for (size_t id = 0; id < is_read_only.size(); ++id)
    is_read_only[id] = graph.values[id].is_constant();
  for (const State& state : graph.states) is_read_only[state.before] = !state.is_written();
  return is_read_only;
}

std::vector<Node> Generate(const Generation& generation, const FusionGroup& group) {
  if (group.product != nullptr) return GenerateProduct(generation, group);
  if (group.attention != nullptr) return {GenerateAttention(generation, group)};
  if (!group.updates.empty()) return {GenerateUpdates(generation, group)};
  return {group.row_length > 0 ? GenerateRows(generation, group) : GenerateMap(generation, group)};
}

}  // namespace

Graph GenerateKernels(Graph graph, CardTarget target) {
  const std::vector<bool> is_read_only = ReadOnlyValues(graph);
  std::vector<Node> nodes;
  for (const FusionStep& step : FindFusionGroups(graph, target)) {
    if (step.node != nullptr) {
      nodes.push_back(*step.node);
    } else {
      std::ranges::move(Generate({graph, is_read_only, target}, *step.group),
                        std::back_inserter(nodes));
    }
  }
  graph.nodes = std::move(nodes);
  return graph;
}

absl::Status LoadGeneratedKernels(Graph& graph, Device& device, CardTarget target) {
  std::vector<GeneratedKernel> kernels;
  for (const Node& node : graph.nodes) {
    if (const GeneratedKernel* kernel = GeneratedKernelOf(node)) kernels.push_back(*kernel);
  }
  if (kernels.empty()) return absl::OkStatus();
  // The first kernel must not start early: earlier work on the stream may still be writing values
  // that are read-only within this graph.
  kernels[0].starts_early = false;
  const bool has_tiles = std::ranges::any_of(
      kernels, [](const GeneratedKernel& kernel) { return kernel.tile.has_value(); });
  for (GeneratedKernel& kernel : kernels) kernel.prefers_shared_memory = has_tiles;
  TESSERA_RETURN_IF_ERROR(LoadKernels(absl::MakeSpan(kernels), device, target));
  auto next = kernels.begin();
  for (Node& node : graph.nodes) {
    if (GeneratedKernelOf(node) != nullptr) SetGeneratedKernel(node, std::move(*next++));
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
