#include "tessera/graph/executable/executable.h"

#include "tessera/base/status.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/passes/passes.h"

namespace tessera::internal {

Device* SoleDeviceOf(const Graph& graph) {
  if (graph.nodes.empty()) return nullptr;
  Device* device = &graph.DeviceOf(graph.nodes[0]);
  // An op's inputs are where it runs, unless it is a transfer.
  for (const Node& node : graph.nodes) {
    if (!node.is_local() || &graph.DeviceOf(node) != device) return nullptr;
  }
  for (const ValueId id : graph.LiveOutValues()) {
    if (graph.values[id].device.get() != device) return nullptr;
  }
  return device;
}

std::shared_ptr<Failure> NewRunFailure(Device& device, const absl::Status& error) {
  return NewFailure(&device, At("Function on " + device.title(), error));
}

Graph Optimize(Graph graph) { return HoistFallibleNodes(RemoveDeadNodes(std::move(graph))); }

std::shared_ptr<Executable> Compile(std::shared_ptr<const Graph> graph) {
  Device* device = SoleDeviceOf(*graph);
  if (device == nullptr) return nullptr;
  if (device->backend().compiler() != nullptr)
    return NewLoweredExecutable(std::move(graph), *device);
  return NewFusedExecutable(std::move(graph), *device);
}

}  // namespace tessera::internal
