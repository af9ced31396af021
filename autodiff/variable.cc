#include "tessera/autodiff/variable.h"

#include <algorithm>

#include "tessera/autodiff/tracer.h"
#include "tessera/autodiff/updates.h"
#include "tessera/autodiff/variable_ops.h"
#include "tessera/ops/composite/slicing.h"
#include "tessera/ops/elementwise/ops.h"
#include "tessera/ops/indexing/scatter_ops.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera {
namespace internal {
namespace {

// Gives each read an identity of its own, at which gradients stop.
constexpr OpTraits kReadTraits = {.execution = Execution::kView};
constexpr OpDef kRead = {
    .name = "ReadVariable", .dtypes = kEveryType, .infer = SameAsInput, .traits = &kReadTraits};

struct ReadParams final : Params {
  explicit ReadParams(std::weak_ptr<VariableState> read) : variable(std::move(read)) {}

  std::shared_ptr<const Params> Clone() const override {
    return std::make_shared<ReadParams>(variable);
  }
  std::string ToString(const OpDef&) const override { return ""; }

  // A trace must not keep a variable's memory in use.
  std::weak_ptr<VariableState> variable;
};

absl::Status CheckUsable(VariableState& variable) {
  if (!variable.device) return variable.Snapshot().status();
  if (variable.device->accepts_ops()) return absl::OkStatus();
  return At("Variable", variable.device->Refusal());
}

// Returns `value`, or a failed tensor if its dtype or shape is not the variable's.
Tensor Checked(const VariableState& variable, Tensor value) {
  if (IsFailed(value) || (value.dtype() == variable.dtype && value.shape() == variable.shape)) {
    return value;
  }
  return Reject("Assign", {&value},
                Invalid("the Variable is ", DTypeName(variable.dtype), variable.shape.ToString(),
                        ". Give a value of that dtype and shape."));
}

Tensor CopyToVariableDevice(const VariableState& variable, Tensor value) {
  const OnDevice on_its_device(variable.device.get());
  const bool is_there =
      !value.is_null() && DeviceOf(value) == variable.device.get() && !IsSymbolic(value);
  // As an op, Identity checks the value's context and copies the value to the variable's device,
  // subject to the device policy.
  return Checked(variable, is_there ? std::move(value) : Identity(value));
}

absl::Status AssignInTrace(Tracer& tracer, const VariableRef& variable, Tensor value) {
  absl::Status status = value.status();
  tracer.Assign(variable, std::move(value));
  return status;
}

absl::Status Apply(absl::Span<Update> updates) {
  LateErrorWatch late_errors;
  const std::shared_ptr<Failure> failure = ApplyUpdates(updates, late_errors);
  return failure == nullptr ? absl::OkStatus() : failure->Read();
}

// Whether `change` is known to be valid. Only then may an update overwrite the old value in place,
// since nothing would be left to roll back to.
bool IsKnownValid(const Operand& change) {
  const Tensor* tensor = StateOf(change).tensor;
  if (tensor == nullptr) return true;
  if (tensor->is_null() || !IsIssued(*tensor)) return false;
  FaultSet faults;
  faults.Merge(FaultsOf(*tensor));
  return faults.empty();
}

// Adds or subtracts. If `previous` is not null, it gets the value from just before.
absl::Status Change(const VariableRef& variable, const Operand& change, bool subtract,
                    Tensor* previous = nullptr) {
  TESSERA_RETURN_IF_ERROR(CheckUsable(*variable));
  const OnDevice on_its_device(variable->device.get());
  if (Tracer* tracer = Tracer::Current()) {
    const Tensor current = tracer->ValueOf(variable);
    if (previous != nullptr) *previous = current;
    return AssignInTrace(*tracer, variable,
                         Checked(*variable, Accumulate(current, change, subtract, false)));
  }
  const std::lock_guard lock(variable->mutex);
  if (previous != nullptr) *previous = variable->value;
  Update update = {variable.get(), Checked(*variable, Accumulate(variable->value, change, subtract,
                                                                 IsKnownValid(change)))};
  return Apply({&update, 1});
}

absl::Status ChangeSlice(const VariableRef& variable, const Tensor& begin, const Tensor& part) {
  TESSERA_RETURN_IF_ERROR(CheckUsable(*variable));
  const OnDevice on_its_device(variable->device.get());
  const Tensor offset = OffsetOfSlice(variable->dtype, variable->shape, part, begin);
  if (Tracer* tracer = Tracer::Current()) {
    return AssignInTrace(*tracer, variable, WriteSliceAt(tracer->ValueOf(variable), part, offset));
  }
  const std::lock_guard lock(variable->mutex);
  const bool may_overwrite =
      IsKnownValid(begin) && IsKnownValid(part) && IsKnownValid(variable->value);
  Update update = {variable.get(), WriteSliceAt(variable->value, part, offset,
                                                {.expiring = may_overwrite ? 1U : 0U})};
  // The kernel writes nothing if `begin` turns out to be out of range, so there is nothing to undo.
  if (IdentityOf(update.value) == IdentityOf(variable->value)) SetFaults(update.value, {});
  return Apply({&update, 1});
}

}  // namespace

VariableRef VariableReadBy(const OpDef& op, const Params& params) {
  return &op == &kRead ? static_cast<const ReadParams&>(params).variable.lock() : nullptr;
}

absl::Status AssignAll(absl::Span<const Variable* const> variables, std::vector<Tensor> values) {
  absl::InlinedVector<Update, 1> updates;
  for (size_t i = 0; i < variables.size(); ++i) {
    VariableState& variable = *StateOf(*variables[i]);
    TESSERA_RETURN_IF_ERROR(CheckUsable(variable));
    updates.push_back({&variable, CopyToVariableDevice(variable, std::move(values[i]))});
  }
  if (Tracer* tracer = Tracer::Current()) {
    absl::Status status;
    for (size_t i = 0; i < variables.size(); ++i) {
      status.Update(AssignInTrace(*tracer, StateOf(*variables[i]), std::move(updates[i].value)));
    }
    return status;
  }
  std::ranges::stable_sort(updates, {}, &Update::variable);
  absl::InlinedVector<std::unique_lock<std::shared_mutex>, 1> locks;
  for (const Update& update : updates) {
    const bool is_repeat = !locks.empty() && locks.back().mutex() == &update.variable->mutex;
    if (!is_repeat) locks.emplace_back(update.variable->mutex);
  }
  return Apply(absl::MakeSpan(updates));
}

}  // namespace internal

Variable::Variable(Tensor initial, bool trainable) {
  internal::Tracer* tracer = internal::Tracer::Current();
  Tensor traced = tracer != nullptr ? initial : Tensor();
  state_ = std::make_shared<internal::VariableState>(std::move(initial), trainable);
  if (!traced.is_null() && !internal::IsFailed(traced))
    tracer->AddCreated(state_, std::move(traced));
}

DType Variable::dtype() const { return state_->dtype; }

const Shape& Variable::shape() const { return state_->shape; }

std::string_view Variable::device() const {
  return state_->device ? std::string_view(state_->device->name()) : std::string_view();
}

bool Variable::trainable() const { return state_->trainable; }

Tensor Variable::Read() const {
  internal::Device* device = state_->device.get();
  if (device != nullptr && device->forked()) {
    return internal::FailedTensor(device, internal::ForkedError());
  }
  internal::Tracer* tracer = internal::Tracer::Current();
  Tensor value = tracer != nullptr ? tracer->ValueOf(state_) : state_->Snapshot();
  if (internal::this_thread.recorder == nullptr) return value;
  return internal::Run(internal::kRead, {&value}, internal::ReadParams(state_), {.target = device});
}

absl::Status Variable::Assign(const Tensor& value) const {
  return internal::AssignAll({this}, {value});
}

absl::Status Variable::AssignAdd(Operand change) const {
  return internal::Change(state_, change, /*subtract=*/false);
}

absl::Status Variable::AssignSub(Operand change) const {
  return internal::Change(state_, change, /*subtract=*/true);
}

absl::Status Variable::AssignSlice(const Tensor& begin, const Tensor& value) const {
  return internal::ChangeSlice(state_, begin, value);
}

Generator::Generator(uint64_t seed)
    : key_(Constant({static_cast<int64_t>(seed), int64_t{0}}), false),
      step_(Constant({int64_t{0}, int64_t{1}})) {}

Tensor Generator::NextKey() const {
  Tensor key;
  const absl::Status status =
      internal::Change(internal::StateOf(key_), step_, /*subtract=*/false, &key);
  if (status.ok()) return key;
  return internal::FailedTensor(internal::StateOf(key_)->device.get(), status);
}

Tensor Generator::Uniform(const Shape& shape, DType dtype) const {
  return RandomUniform(NextKey(), shape, dtype);
}

Tensor Generator::Normal(const Shape& shape, DType dtype) const {
  return RandomNormal(NextKey(), shape, dtype);
}

Tensor Generator::Permutation(int64_t count, DType dtype) const {
  return RandomPermutation(NextKey(), count, dtype);
}

}  // namespace tessera
