// Visits a graph's nodes in order, and lets a rule replace each with other ops.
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
  // Returns the replacement for the node's single output, or null to keep the node. A rule builds
  // the replacement by calling ordinary ops, which the rewriter traces. If the replacement has
  // failed, or differs in dtype or shape, the node is kept.
  using Rule = absl::FunctionRef<Tensor(Rewriter&, const Node&)>;

  // Applies the rule to a single-device graph, and removes the nodes that become dead.
  static Graph Apply(Graph graph, Rule rule);

  // The value as a tensor to pass to ops: the constant itself, or else a symbolic tensor.
  Tensor operator[](ValueId id);
  // Only the graph's values may be used. Its list of nodes is empty during the rewrite.
  const Graph& graph() const { return graph_; }
  const Value& value(ValueId id) const { return graph_.values[id]; }
  Shape shape(ValueId id) const { return value(id).shape; }
  bool MayFail(const Node& node) const { return graph_.MayFail(node); }

  // The node that computes the value, if it is the built-in op of this name; otherwise null.
  const Node* ProducerOf(ValueId id, std::string_view op) const;
  // Like ProducerOf, but null if the value has several readers. Replacing the only reader then
  // makes the producer dead.
  const Node* SingleUseProducerOf(ValueId id, std::string_view op) const;
  // The value of a floating-point constant with one element. Reading it from a card waits for the
  // slice.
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
  std::deque<Node> nodes_;  // The nodes so far. In a deque, a rule's pointers to them stay valid.
  absl::flat_hash_map<ValueId, const Node*> producers_;
  absl::flat_hash_map<ValueId, int> readers_;
  absl::flat_hash_map<ValueId, ValueId> replacements_;
  absl::flat_hash_map<ValueId, Tensor> tensors_;
  absl::flat_hash_map<const void*, ValueId> ids_;
};

// For a commutative binary node, returns the operand that satisfies `is_wanted`, and then the other
// one. Returns nullopt if neither does, or if `node` is null.
std::optional<std::pair<ValueId, ValueId>> Operands(const Node* node,
                                                    absl::FunctionRef<bool(ValueId)> is_wanted);

// Whether a tensor of this shape has one element for each position along an axis of `whole`.
bool IsVectorAlong(const Shape& shape, const Shape& whole, int axis);

// Whether a Conv node is a forward convolution whose filter is a constant of one of these dtypes.
bool HasConstantFilter(const Rewriter& r, const Node& convolution,
                       DTypeSet dtypes = {DType::kFloat32});

// An attr of a built-in op's node.
template <typename T>
T AttrOf(const Node& node, std::string_view name) {
  return node.params->AsAttrs(*node.op).Get<T>(name);
}

}  // namespace tessera::internal
