// Goes through a graph's nodes in order, and lets a rule put other ops in the place of each.
#pragma once

#include <deque>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tessera/graph/graph.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {

class Rewriter final : private Recorder {
 public:
  // Gives what takes the place of the node's one output, or null to keep the node. It makes that
  // with ordinary ops, which are traced. If one of them fails, the node is kept.
  using Rule = absl::FunctionRef<Tensor(Rewriter&, const Node&)>;

  // For a graph on one device. It also removes the nodes that the replacements have made useless.
  static Graph Apply(Graph graph, Rule rule);

  // The constant, or else a symbol.
  Tensor operator[](ValueId id);
  // For its values. It has no nodes meanwhile.
  const Graph& graph() const { return graph_; }
  const Value& value(ValueId id) const { return graph_.values[id]; }
  Shape shape(ValueId id) const { return value(id).shape; }
  bool MayFail(const Node& node) const { return graph_.MayFail(node); }

  // The node that computes it, if that is the built-in op of this name.
  const Node* MadeBy(ValueId id, std::string_view op) const;
  // The same, if nothing else reads the value, so that replacing its reader saves that node.
  const Node* OnlyMadeFor(ValueId id, std::string_view op) const;
  // The value of a constant with one floating element. On a card, that waits for the slice.
  std::optional<double> Number(ValueId id) const;

 private:
  explicit Rewriter(Graph graph);

  void Visit(Node node, Rule rule);
  void Append(Node node);
  ValueId IdOf(const Tensor& tensor);
  ValueId AddValue(const Tensor& tensor);
  void Record(const OpDef& op, const Params& params, Inputs inputs,
              absl::Span<const Tensor> outputs) override;

  Graph graph_;
  std::deque<Node> nodes_;  // Those so far. A rule's pointers to them stay valid.
  absl::flat_hash_map<ValueId, const Node*> makers_;
  absl::flat_hash_map<ValueId, int> readers_;
  absl::flat_hash_map<ValueId, ValueId> replacements_;
  absl::flat_hash_map<ValueId, Tensor> tensors_;
  absl::flat_hash_map<const void*, ValueId> ids_;
};

// The operand of a commutative node that `is_wanted`, and then the other. The node may be null.
std::optional<std::pair<ValueId, ValueId>> Operands(const Node* node,
                                                    absl::FunctionRef<bool(ValueId)> is_wanted);

// Whether a tensor of this shape has one element for each position along an axis of `whole`.
bool RunsAlong(const Shape& shape, const Shape& whole, int axis);

// An attr of a built-in op's node.
template <typename T>
T AttrOf(const Node& node, std::string_view name) {
  return node.params->AsAttrs(*node.op).Get<T>(name);
}

}  // namespace tessera::internal
