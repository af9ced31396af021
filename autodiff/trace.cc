#include "tessera/autodiff/trace.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "tessera/autodiff/updates.h"
#include "tessera/base/status.h"
#include "tessera/graph/executable/segments.h"
#include "tessera/graph/interpreter.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera::internal {
namespace {

// Takes the update graph's inputs from the end of `outputs`.
ComputedUpdates BindUpdateGraph(std::shared_ptr<const UpdateGraph> graph,
                                absl::Span<const VariableRef> variables,
                                std::vector<Tensor>& outputs) {
  if (graph == nullptr) return {};
  ComputedUpdates computed = {std::move(graph)};
  const auto first = outputs.end() - std::ssize(computed.graph->graph->inputs);
  computed.inputs.assign(std::move_iterator(first), std::move_iterator(outputs.end()));
  outputs.erase(first, outputs.end());
  for (const size_t i : computed.graph->state_indices)
    computed.variables.push_back(variables[i].get());
  return computed;
}

std::shared_ptr<Failure> InterpretAndUpdate(const Graph& graph,
                                            std::shared_ptr<const UpdateGraph> update_graph,
                                            absl::Span<const Tensor> arguments,
                                            absl::Span<const VariableRef> variables,
                                            absl::Span<Tensor* const> states,
                                            std::vector<Tensor>& outputs) {
  Interpretation run = Interpret(graph, arguments, states);
  if (run.failure != nullptr) return run.failure;
  outputs = std::move(run.outputs);
  ComputedUpdates computed = BindUpdateGraph(std::move(update_graph), variables, outputs);
  std::vector<Update> updates;
  for (size_t i = 0; i < states.size(); ++i) {
    if (!graph.states[i].is_written()) continue;
    updates.push_back({variables[i].get(), std::move(run.new_states[i])});
  }
  if (updates.empty() && computed.graph == nullptr) return nullptr;

  for (const Tensor& output : outputs) run.late_errors.AddDevice(DeviceOf(output));
  if (auto failure = ApplyUpdates(absl::MakeSpan(updates), run.late_errors, std::move(computed),
                                  absl::MakeSpan(outputs))) {
    return failure;
  }
  // The outputs may be computed from updated values, so they fail if the updates are rolled back.
  ShareLateErrors(run.late_errors.faults(), outputs);
  return nullptr;
}

}  // namespace

Trace::Trace(TraceParts parts)
    : graph_(KeepInCache(Optimize(std::move(parts.graph)))),
      assumptions_(std::move(parts.assumptions)),
      has_result_(std::move(parts.has_result)),
      watches_tensors_(parts.watches_tensors),
      variables_(parts.variables.begin(), parts.variables.end()),
      lock_order_(variables_.size()) {
  std::iota(lock_order_.begin(), lock_order_.end(), 0);
  std::ranges::sort(lock_order_, {}, [&](size_t i) { return parts.variables[i].get(); });
  for (const Value& value : graph_->values) {
    if (value.is_constant() && UncachedCopies(value.constant) > 0)
      captured_.push_back(&value.constant);
  }
  if (assumptions_.AreStale()) return;
  executable_ = Compile(graph_);
  if (executable_ != nullptr) return;
  Graph rest = *graph_;
  update_graph_ = SplitOffUpdates(rest);
  segmented_ = KeepInCache(CompileSegments(std::move(rest)));
}

bool Trace::IsStale() const {
  if (process_.forked()) return true;
  // If the app has dropped a captured tensor, the body can no longer reach it, and would now use a
  // different one.
  const auto is_dropped = [](const Tensor* tensor) { return UncachedCopies(*tensor) <= 0; };
  return assumptions_.AreStale() || std::ranges::any_of(captured_, is_dropped) ||
         std::ranges::any_of(variables_, &std::weak_ptr<VariableState>::expired);
}

bool Trace::IsValidForArguments(absl::Span<const Tensor> arguments) const {
  if (!watches_tensors_) return true;
  absl::flat_hash_set<const void*> seen;
  for (const Tensor* tensor : captured_) seen.insert(IdentityOf(*tensor));
  return std::ranges::all_of(
      arguments, [&](const Tensor& argument) { return seen.insert(IdentityOf(argument)).second; });
}

std::vector<Device*> Trace::DevicesOfConstants() const {
  std::vector<Device*> devices;
  for (const Tensor* constant : graph_->DeviceConstants()) {
    Device* device = DeviceOf(*constant);
    if (std::ranges::count(devices, device) == 0) devices.push_back(device);
  }
  return devices;
}

bool Trace::IsSoleOwnerOfAConstant() const {
  return std::ranges::any_of(graph_->DeviceConstants(),
                             [](const Tensor* constant) { return UncachedCopies(*constant) <= 0; });
}

bool Trace::GetVariables(std::vector<VariableRef>& variables) const {
  variables.clear();
  variables.reserve(variables_.size());
  for (const std::weak_ptr<VariableState>& variable : variables_) {
    if (variables.emplace_back(variable.lock()) == nullptr) return false;
  }
  return true;
}

std::shared_ptr<Failure> Trace::RunLocked(absl::Span<const Tensor> arguments,
                                          absl::Span<const VariableRef> variables,
                                          absl::Span<Tensor* const> states,
                                          std::vector<Tensor>& outputs) const {
  // A tape must see each op, so the compiled forms are not used while one is recording.
  if (executable_ != nullptr && this_thread.recorder == nullptr) {
    const absl::StatusOr<bool> ran = executable_->Run(arguments, states, outputs);
    if (!ran.ok()) return NewRunFailure(*SoleDeviceOf(*graph_), ran.status());
    if (*ran) return nullptr;
  }
  // A segment runs as one op, so all of its ops would wait for a pending tensor, even those that do
  // not depend on it.
  const bool uses_segments =
      segmented_ != nullptr && this_thread.recorder == nullptr &&
      std::ranges::none_of(arguments, IsPending) &&
      std::ranges::none_of(states, [](const Tensor* state) { return IsPending(*state); });
  if (!uses_segments)
    return InterpretAndUpdate(*graph_, nullptr, arguments, variables, states, outputs);
  return InterpretAndUpdate(*segmented_, update_graph_, arguments, variables, states, outputs);
}

void Trace::Run(absl::Span<const Tensor> arguments, absl::Span<const VariableRef> variables,
                FlatResult& result) const {
  // All locks are held at the same moment, so the call sees a consistent state of its variables.
  // The locks of variables that are only read are then released: while a snapshot is held, writers
  // cannot overwrite its storage.
  std::vector<std::unique_lock<std::shared_mutex>> writing;
  std::vector<std::shared_lock<std::shared_mutex>> reading;
  std::vector<Tensor> snapshots(variables.size());
  std::vector<Tensor*> states(variables.size());
  for (const size_t i : lock_order_) {
    VariableState& variable = *variables[i];
    if (graph_->states[i].is_written()) {
      writing.emplace_back(variable.mutex);
      states[i] = &variable.value;
    } else {
      reading.emplace_back(variable.mutex);
      snapshots[i] = variable.value;
      states[i] = &snapshots[i];
    }
  }
  reading.clear();

  std::vector<Tensor> outputs;
  if (std::shared_ptr<Failure> failure = RunLocked(arguments, variables, states, outputs)) {
    Device* device = graph_->values.empty() ? nullptr : graph_->values.back().device.get();
    if (!graph_->outputs.empty()) device = graph_->values[graph_->outputs[0]].device.get();
    result.failed = FailedTensor(device, std::move(failure));
    return;
  }
  auto next = outputs.begin();
  result.tensors.reserve(has_result_.size());
  for (const bool present : has_result_) {
    result.tensors.push_back(present ? std::move(*next++) : Tensor());
  }
}

}  // namespace tessera::internal
