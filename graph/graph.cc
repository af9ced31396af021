#include "tessera/graph/graph.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tessera::internal {
namespace {

std::string Names(absl::Span<const ValueId> ids) {
  return absl::StrJoin(ids, ", ",
                       [](std::string* out, ValueId id) { absl::StrAppend(out, "%", id); });
}

std::string Declare(const Graph& graph, absl::Span<const ValueId> ids) {
  return absl::StrJoin(ids, ", ", [&](std::string* out, ValueId id) {
    const Value& value = graph.values[id];
    absl::StrAppend(out, "%", id, ": ", DTypeName(value.dtype), value.shape.ToString());
  });
}

}  // namespace

TensorView Value::view() const {
  return {.shape = shape,
          .dtype = dtype,
          .is_host_scalar = is_constant() && ViewOf(constant).is_host_scalar};
}

ValueViews::ValueViews(const Graph& graph, const ValueIds& ids) {
  for (const ValueId id : ids) views_.push_back(graph.values[id].view());
  for (const TensorView& view : views_) pointers_.push_back(&view);
}

std::shared_ptr<const Graph> KeepInCache(Graph graph) {
  const auto count = [](const Graph& kept, int change) {
    for (const Value& value : kept.values) {
      if (value.is_constant()) CountCachedCopy(value.constant, change);
    }
  };
  count(graph, 1);
  return {new Graph(std::move(graph)), [count](const Graph* kept) {
            count(*kept, -1);
            delete kept;
          }};
}

ValueId Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

bool Graph::MayFail(const Node& node) const {
  return internal::MayFail(*node.op, ValueViews(*this, node.inputs));
}

bool Graph::GivesOnlyScalars(const Node& node) const {
  return std::ranges::all_of(node.outputs,
                             [&](ValueId id) { return values[id].shape.num_elements() == 1; });
}

std::vector<ValueId> Graph::StorageOwners() const {
  std::vector<ValueId> owners(values.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (const Node& node : nodes) {
    if (node.is_view()) owners[node.outputs[0]] = owners[node.inputs[0]];
  }
  return owners;
}

std::vector<ValueId> Graph::LiveOutValues() const {
  std::vector<ValueId> leaving = outputs;
  for (const State& state : states) {
    if (state.is_written()) leaving.push_back(state.after);
  }
  return leaving;
}

std::vector<int> Graph::LastUses() const {
  std::vector<int> last_uses(values.size(), kNeverRead);
  const auto end = static_cast<int>(nodes.size());
  for (int now = 0; now < end; ++now) {
    for (const ValueId id : nodes[now].inputs) last_uses[id] = now;
  }
  for (const ValueId id : LiveOutValues()) last_uses[id] = end;
  return last_uses;
}

std::vector<const Tensor*> Graph::DeviceConstants() const {
  std::vector<const Tensor*> constants;
  for (const Value& value : values) {
    if (value.is_constant() && !value.view().is_host_scalar) constants.push_back(&value.constant);
  }
  return constants;
}

std::string Graph::ToString() const {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i) {
    absl::StrAppend(&text, Declare(*this, {inputs[i]}), " = input ", i, "\n");
  }
  for (size_t i = 0; i < states.size(); ++i) {
    absl::StrAppend(&text, Declare(*this, {states[i].before}), " = state ", i, "\n");
  }
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (values[id].is_constant()) absl::StrAppend(&text, Declare(*this, {id}), " = constant\n");
  }
  for (const Node& node : nodes) {
    const std::string params = node.params->ToString(*node.op);
    const std::string_view separator = params.empty() || node.inputs.empty() ? "" : ", ";
    absl::StrAppend(&text, Declare(*this, node.outputs), " = ", node.op->name, "(",
                    Names(node.inputs), separator, params, ") on ", DeviceOf(node).name(), "\n");
  }
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].is_written()) absl::StrAppend(&text, "state ", i, " = %", states[i].after, "\n");
  }
  absl::StrAppend(&text, "return", outputs.empty() ? "" : " ", Names(outputs), "\n");
  return text;
}

}  // namespace tessera::internal
