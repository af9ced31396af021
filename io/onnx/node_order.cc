#include "tessera/io/onnx/node_order.h"

#include <algorithm>
#include <queue>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "tessera/base/suggest.h"
#include "tessera/io/onnx/model_file.h"

namespace tessera::internal::onnx {
namespace {

std::set<std::string_view> NamesReadBy(const file::Node& node) {
  std::set<std::string_view> names(node.input().begin(), node.input().end());
  for (const file::Attribute& attribute : node.attribute()) {
    const file::Graph& graph = attribute.g();
    std::set<std::string_view> inner;
    for (const file::Node& each : graph.node()) inner.merge(NamesReadBy(each));
    for (const file::ValueInfo& output : graph.output()) inner.insert(output.name());
    for (const file::ValueInfo& input : graph.input()) inner.erase(input.name());
    for (const file::Tensor& tensor : graph.initializer()) inner.erase(tensor.name());
    for (const file::Node& each : graph.node()) {
      for (const std::string& output : each.output()) inner.erase(output);
    }
    names.merge(inner);
  }
  return names;
}

}  // namespace

absl::StatusOr<std::vector<const file::Node*>> TopologicalOrder(const NodeList& nodes) {
  absl::flat_hash_map<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        return Damaged("two nodes give ", Quoted(name));
      }
    }
  }
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<int> awaited(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : NamesReadBy(nodes[i])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      readers[producer->second].push_back(i);
      ++awaited[i];
    }
    if (awaited[i] == 0) ready.push(i);
  }
  std::vector<const file::Node*> order;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    order.push_back(&nodes[next]);
    for (const int reader : readers[next]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::ranges::find_if(awaited, [](int count) { return count > 0; });
  if (stuck == awaited.end()) return order;
  const file::Node& node = nodes[static_cast<int>(stuck - awaited.begin())];
  return Damaged("the graph has a cycle, on which the ", Quoted(node.op_type()), " node ",
                 Quoted(node.name()), " waits");
}

}  // namespace tessera::internal::onnx
