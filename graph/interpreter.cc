#include "tessera/graph/interpreter.h"

#include <algorithm>
#include <limits>

#include "tessera/runtime/execution/executor.h"

namespace tessera::internal {

Interpretation Interpret(const Graph& graph, absl::Span<const Tensor> inputs,
                         absl::Span<Tensor* const> states) {
  std::vector<Tensor> tensors;
  tensors.reserve(graph.values.size());
  for (const Value& value : graph.values) tensors.push_back(value.constant);
  for (size_t i = 0; i < inputs.size(); ++i) tensors[graph.inputs[i]] = inputs[i];
  for (size_t i = 0; i < states.size(); ++i) tensors[graph.states[i].before] = *states[i];

  Interpretation result;
  const auto watch = [&](const Tensor& tensor) {
    if (result.failure == nullptr) result.failure = FirstFailure({&tensor});
    if (IsIssued(tensor)) result.late_errors.Add(tensor);
  };
  const std::vector<int> last_uses = graph.LastUses();
  for (int now = 0; now < std::ssize(graph.nodes); ++now) {
    const Node& node = graph.nodes[now];
    absl::InlinedVector<const Tensor*, 4> operands;
    RunOptions options = {.target = &graph.DeviceOf(node)};
    for (const ValueId id : node.inputs) {
      if (last_uses[id] == now && operands.size() < std::numeric_limits<unsigned>::digits) {
        options.expiring |= 1U << operands.size();
      }
      operands.push_back(&tensors[id]);
    }
    Outputs outputs = RunAll(*node.op, operands, *node.params, options);
    watch(outputs[0]);
    for (const ValueId id : node.inputs) {
      if (last_uses[id] == now) tensors[id] = {};
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      // An app's op that fails may have fewer outputs than it had when it was traced.
      const Tensor& output = outputs[std::min(i, outputs.size() - 1)];
      if (last_uses[node.outputs[i]] != kNeverRead) tensors[node.outputs[i]] = output;
    }
  }

  for (const ValueId id : graph.LiveOutValues()) watch(tensors[id]);
  for (const ValueId id : graph.outputs) result.outputs.push_back(tensors[id]);
  for (const State& state : graph.states) {
    result.new_states.push_back(state.is_written() ? tensors[state.after] : Tensor());
  }
  return result;
}

}  // namespace tessera::internal
