#include "tessera/autodiff/tracer.h"

#include <atomic>

#include "tessera/base/status.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera::internal {
namespace {

std::atomic<int64_t> next_serial = 1;

}  // namespace

Tracer::Tracer() : serial_(next_serial++), saved_(this_thread) {
  this_thread = {.scope = saved_.scope, .recorder = this, .tracer = this};
  if (const Device* device = DeviceFor({})) {
    assumptions().DependOn(device->runtime().placement_revision);
  }
}

Tracer::~Tracer() { this_thread = saved_; }

void Tracer::Fail(const Tensor& failed) {
  if (failed_.is_null()) failed_ = failed;
}

void Tracer::Refuse(const absl::Status& cause) {
  if (!failed_.is_null()) return;
  const std::vector<Value>& values = parts_.graph.values;
  failed_ =
      FailedTensor(values.empty() ? DeviceFor({}) : values[0].device.get(), At("Function", cause));
}

ValueId Tracer::AddValue(const Tensor& tensor) {
  Device* device = DeviceOf(tensor);
  if (device != nullptr) assumptions().DependOn(device->runtime().placement_revision);
  const ValueId id = parts_.graph.AddValue({.dtype = tensor.dtype(),
                                            .shape = tensor.shape(),
                                            .device = device,
                                            .constant = IsSymbolic(tensor) ? Tensor() : tensor});
  ids_[IdentityOf(tensor)] = {id, tensor};
  return id;
}

Tensor Tracer::AddSymbol(Device* device, DType dtype, const Shape& shape) {
  Tensor symbol = NewTensor(device, dtype, shape);
  MarkSymbolic(symbol);
  AddValue(symbol);
  return symbol;
}

ValueId Tracer::IdOf(const Tensor& tensor) {
  if (IsFailed(tensor)) Fail(tensor);
  if (const auto known = ids_.find(IdentityOf(tensor)); known != ids_.end()) {
    return known->second.first;
  }
  if (IsSymbolic(tensor)) {
    Refuse(Refused("it uses a tensor left over from another trace, which has no value. Pass ",
                   "values between Functions as results and arguments."));
  }
  return AddValue(tensor);
}

std::vector<Tensor> Tracer::Symbols() const {
  std::vector<Tensor> symbols;
  for (const auto& [identity, entry] : ids_) {
    if (IsSymbolic(entry.second)) symbols.push_back(entry.second);
  }
  return symbols;
}

Tensor Tracer::AddArgument(const Tensor& like) {
  if (IsFailed(like)) {
    Fail(like);
    return like;
  }
  Tensor symbol = AddSymbol(DeviceOf(like), like.dtype(), like.shape());
  parts_.graph.inputs.push_back(IdOf(symbol));
  return symbol;
}

void Tracer::AddCreated(const VariableRef& variable, Tensor initial) {
  use_index_[variable.get()] = uses_.size();
  uses_.push_back({variable, nullptr, {}, std::move(initial)});
}

Tracer::VariableUse& Tracer::UseOf(const VariableRef& variable) {
  const auto [index, added] = use_index_.try_emplace(variable.get(), uses_.size());
  if (added) {
    const Tensor before = AddSymbol(variable->device.get(), variable->dtype, variable->shape);
    uses_.push_back({variable, variable, before, before});
  }
  return uses_[index->second];
}

Tensor Tracer::ValueOf(const VariableRef& variable) {
  const auto known = use_index_.find(variable.get());
  if (known != use_index_.end()) return uses_[known->second].current;
  // A variable whose initial value has failed may have no real dtype or shape to trace with.
  Tensor value = variable->Snapshot();
  if (!IsFailed(value)) return UseOf(variable).current;
  Fail(value);
  return value;
}

void Tracer::Assign(const VariableRef& variable, Tensor value) {
  IdOf(value);
  VariableUse& use = UseOf(variable);
  use.current = std::move(value);
  use.assigned = true;
}

void Tracer::Record(const OpDef& op, const Params& params, Inputs inputs,
                    absl::Span<const Tensor> outputs) {
  if (TraitsOf(op).has_side_effects) {
    side_effects_.push_back({&op, params.Clone(), DeviceOf(outputs[0])});
  }
  if (IsFailed(outputs[0])) return Fail(outputs[0]);
  Node node = {&op, params.Clone()};
  for (const Tensor* input : inputs) node.inputs.push_back(IdOf(*input));
  for (const Tensor& output : outputs) node.outputs.push_back(AddValue(output));
  parts_.graph.nodes.push_back(std::move(node));
}

void Tracer::AddStates() {
  for (VariableUse& use : uses_) {
    VariableRef variable = use.variable.lock();
    if (variable == nullptr) continue;
    // The body created this variable, and the variable has outlived the body. This call must give
    // it its value. The next call will either use it or create another, so this trace cannot be
    // replayed.
    if (use.existing == nullptr) {
      assumptions().ForbidReplay();
      use.before = AddSymbol(variable->device.get(), variable->dtype, variable->shape);
      use.assigned = true;
    }
    parts_.graph.states.push_back({IdOf(use.before), use.assigned ? IdOf(use.current) : kNoValue});
    parts_.variables.push_back(std::move(variable));
  }
}

std::unique_ptr<TraceParts> Tracer::Finish(absl::Span<const Tensor> results, Tensor& failed) {
  if (this_thread.read_while_tracing) {
    // Any other failure may only be a consequence of that read, so report the read.
    failed_ = {};
    Refuse(SymbolicReadError());
  }
  for (const Tensor& result : results) {
    parts_.has_result.push_back(!result.is_null());
    if (!result.is_null()) parts_.graph.outputs.push_back(IdOf(result));
  }
  AddStates();
  if (failed_.is_null()) return std::make_unique<TraceParts>(std::move(parts_));

  failed = failed_;
  const TracingPause pause;
  for (const auto& [op, params, device] : side_effects_) {
    Cancel(*op, *params, device.get(), FailureOf(failed_));
  }
  return nullptr;
}

}  // namespace tessera::internal
