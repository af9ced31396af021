#include "tessera/graph/passes/rewriter.h"

#include <cstring>

#include "tessera/graph/passes/passes.h"

namespace tessera::internal {

Rewriter::Rewriter(Graph graph) : graph_(std::move(graph)) {
  for (const Node& node : graph_.nodes) {
    for (const ValueId id : node.inputs) ++readers_[id];
  }
  for (const ValueId id : graph_.LiveOutValues()) ++readers_[id];
}

Graph Rewriter::Apply(Graph graph, Rule rule) {
  Rewriter rewriter(std::move(graph));
  Graph& result = rewriter.graph_;
  for (Node& node : std::exchange(result.nodes, {})) rewriter.Visit(std::move(node), rule);
  const auto rename = [&](ValueId& id) {
    const auto found = rewriter.replacements_.find(id);
    if (found != rewriter.replacements_.end()) id = found->second;
  };
  for (ValueId& id : result.outputs) rename(id);
  for (State& state : result.states) rename(state.after);
  result.nodes.assign(std::move_iterator(rewriter.nodes_.begin()),
                      std::move_iterator(rewriter.nodes_.end()));
  return RemoveDeadNodes(std::move(result));
}

void Rewriter::Visit(Node node, Rule rule) {
  for (ValueId& id : node.inputs) {
    if (const auto found = replacements_.find(id); found != replacements_.end()) id = found->second;
  }
  Tensor replacement;
  if (node.outputs.size() == 1 && node.op->traits != nullptr) {
    const ScopedThreadState recording({.recorder = this, .tracer = this});
    const OnDevice on_its_device(&graph_.DeviceOf(node));
    replacement = rule(*this, node);
  }
  const ValueId old = node.outputs[0];
  if (replacement.is_null() || !replacement.status().ok() ||
      replacement.dtype() != value(old).dtype || replacement.shape() != shape(old)) {
    return Append(std::move(node));
  }
  const ValueId id = IdOf(replacement);
  // A node that is bypassed no longer reads its input.
  const auto bypassed = static_cast<int>(std::ranges::count(node.inputs, id));
  const int readers = readers_[old];
  readers_[id] += readers - bypassed;
  replacements_[old] = id;
}

void Rewriter::Append(Node node) {
  const Node& added = nodes_.emplace_back(std::move(node));
  for (const ValueId id : added.outputs) producers_[id] = &added;
}

Tensor Rewriter::operator[](ValueId id) {
  Tensor& tensor = tensors_[id];
  if (!tensor.is_null()) return tensor;
  const Value& known = value(id);
  tensor = known.constant;
  if (tensor.is_null()) {
    tensor = NewTensor(known.device.get(), known.dtype, known.shape);
    MarkSymbolic(tensor);
  }
  ids_[IdentityOf(tensor)] = id;
  return tensor;
}

ValueId Rewriter::AddValue(const Tensor& tensor) {
  const ValueId id = graph_.AddValue(
      {tensor.dtype(), tensor.shape(), DeviceOf(tensor), IsSymbolic(tensor) ? Tensor() : tensor});
  tensors_[id] = tensor;
  ids_[IdentityOf(tensor)] = id;
  return id;
}

ValueId Rewriter::IdOf(const Tensor& tensor) {
  const auto known = ids_.find(IdentityOf(tensor));
  return known != ids_.end() ? known->second : AddValue(tensor);
}

void Rewriter::Record(const OpDef& op, const Params& params, Inputs inputs,
                      absl::Span<const Tensor> outputs) {
  if (IsFailed(outputs[0])) return;
  Node node = {&op, params.Clone()};
  for (const Tensor* input : inputs) node.inputs.push_back(IdOf(*input));
  for (const Tensor& output : outputs) node.outputs.push_back(AddValue(output));
  Append(std::move(node));
}

const Node* Rewriter::ProducerOf(ValueId id, std::string_view op) const {
  const auto producer = producers_.find(id);
  return producer != producers_.end() && producer->second->Is(op) ? producer->second : nullptr;
}

const Node* Rewriter::SingleUseProducerOf(ValueId id, std::string_view op) const {
  const auto readers = readers_.find(id);
  return readers == readers_.end() || readers->second <= 1 ? ProducerOf(id, op) : nullptr;
}

std::optional<double> Rewriter::Number(ValueId id) const {
  const Tensor& constant = value(id).constant;
  if (constant.is_null() || !IsIssued(constant) || constant.shape().num_elements() != 1) {
    return std::nullopt;
  }
  const TensorView& view = ViewOf(constant);
  alignas(double) char bytes[sizeof(double)] = {};
  if (view.is_host_scalar) {
    std::memcpy(bytes, view.data, view.bytes());
  } else if (!FaultsOf(constant).empty() ||
             !DeviceOf(constant)->stream().CopyToHost(bytes, view.data, view.bytes()).ok()) {
    return std::nullopt;
  }
  std::optional<double> number;
  VisitDType<kFloatingTypes>(view.dtype, [&]<typename T>(T element) {
    std::memcpy(&element, bytes, sizeof(T));
    number = static_cast<ComputeType<T>>(element);
  });
  return number;
}

std::optional<std::pair<ValueId, ValueId>> Operands(const Node* node,
                                                    absl::FunctionRef<bool(ValueId)> is_wanted) {
  for (int i = 0; node != nullptr && i < 2; ++i) {
    if (is_wanted(node->inputs[i])) return std::pair(node->inputs[i], node->inputs[1 - i]);
  }
  return std::nullopt;
}

bool IsVectorAlong(const Shape& shape, const Shape& whole, int axis) {
  const int from_end = axis < 0 ? axis : axis - whole.rank();
  return shape.rank() >= -from_end && shape.rank() <= whole.rank() &&
         shape[from_end] == whole[from_end] && shape.num_elements() == whole[from_end];
}

}  // namespace tessera::internal
