#include "tessera/runtime/execution/placer.h"

#include "tessera/base/status.h"
#include "tessera/runtime/execution/transfer.h"
#include "tessera/runtime/tensor/tensor_impl.h"

namespace tessera::internal {
namespace {

Placement Fail(const OpDef& op, Inputs inputs, Device* device, const absl::Status& cause,
               Runtime* runtime = nullptr) {
  if (auto earlier = FirstFailure(inputs)) return {device, std::move(earlier)};
  absl::Status status = At(DescribeCall(op, inputs, device), cause);
  return {device, device == nullptr && runtime != nullptr ? runtime->failures.Add(std::move(status))
                                                          : NewFailure(device, std::move(status))};
}

Device* OperandDevice(Inputs inputs) {
  Device* device = nullptr;
  for (const Tensor* input : inputs) {
    Device* own = input->is_null() ? nullptr : ImplOf(*input)->device.get();
    if (own != nullptr && own->is_accelerator()) return own;
    if (device == nullptr) device = own;
  }
  return device;
}

void CountAndLog(const OpDef& op, Device& device, const Scope* scope) {
  Runtime& runtime = device.runtime();
  const bool fell_back = scope != nullptr && scope->fell_back;
  if (fell_back) ++runtime.soft_fallbacks;
  if (!runtime.log_placement.load(std::memory_order_relaxed)) return;
  runtime.Log(absl::StrCat(op.name, " runs on ", device.title(),
                           fell_back ? " in place of " + scope->spec->ToString() : ""));
}

}  // namespace

bool MayFallBack(const Device& device) {
  Runtime& runtime = device.runtime();
  return device.is_accelerator() && runtime.soft_placement && runtime.DefaultDevice("CPU");
}

DeviceRef FallBack(const OpDef& op, Device& device) {
  Runtime& runtime = device.runtime();
  ++runtime.soft_fallbacks;
  if (runtime.log_placement) {
    runtime.Log(absl::StrCat(op.name, " falls back to the CPU, because ", device.title(),
                             " has no kernel for this call"));
  }
  // A context that is closing has no devices. The call then fails where it is.
  const DeviceRef cpu = runtime.DefaultDevice("CPU");
  return cpu ? cpu : &device;
}

std::string DescribeCall(const OpDef& op, Inputs inputs, const Device* device) {
  constexpr size_t kMaxInputsShown = 6;
  std::string text(op.name);
  for (size_t i = 0; i < std::min(inputs.size(), kMaxInputsShown); ++i) {
    const Tensor& input = *inputs[i];
    absl::StrAppend(&text, i == 0 ? "(" : ", ", input.is_null() ? "null" : DTypeName(input.dtype()),
                    input.is_null() ? "" : input.shape().ToString());
  }
  if (!inputs.empty()) text += inputs.size() > kMaxInputsShown ? ", ...)" : ")";
  return device == nullptr ? text : absl::StrCat(text, " on ", device->title());
}

Device* DeviceFor(Inputs inputs) {
  const Scope* scope = this_thread.scope;
  const bool decides = scope != nullptr && (scope->device != nullptr || !scope->error.ok());
  return decides ? scope->device : OperandDevice(inputs);
}

Placement Place(const OpDef& op, Inputs inputs, Device* target) {
  const Scope* scope = target == nullptr ? this_thread.scope : nullptr;
  if (scope != nullptr && !scope->error.ok()) [[unlikely]] {
    return Fail(op, inputs, nullptr, scope->error, scope->runtime.get());
  }
  Device* device = scope != nullptr ? scope->device : target;
  if (device == nullptr) device = OperandDevice(inputs);
  if (device != nullptr && !device->accepts_ops()) [[unlikely]] {
    return Fail(op, inputs, device, device->Refusal());
  }
  for (const Tensor* input : inputs) {
    if (input->is_null()) [[unlikely]]
      return Fail(op, inputs, device, input->status());
    const Device* own = ImplOf(*input)->device.get();
    if (own != device && own != nullptr && &own->runtime() != &device->runtime()) [[unlikely]] {
      return Fail(op, inputs, device,
                  Invalid("an operand belongs to another Context. Move its values through the "
                          "host, with ToVector and Constant."));
    }
  }
  if (device == nullptr) [[unlikely]] {
    return Fail(op, inputs, nullptr,
                Refused("nothing says where it should run. Open a DeviceScope first, or pass the "
                        "Context to Constant."));
  }
  CountAndLog(op, *device, scope);
  return {device};
}

Tensor CopyOperandIfNeeded(const OpDef& op, const Tensor& input, Device& device) {
  const TensorImpl& impl = *ImplOf(input);
  if (impl.is_host_scalar) {
    return TraitsOf(op).takes_host_scalars ? input
                                           : Upload(device, impl.dtype, impl.data, impl.shape);
  }
  if (impl.device.get() == &device || impl.state() == TensorState::kFailed ||
      TraitsOf(op).execution == Execution::kTransfer) {
    return input;
  }
  Runtime& runtime = device.runtime();
  const DevicePolicy policy = runtime.device_policy;
  if (policy == DevicePolicy::kExplicit ||
      (policy == DevicePolicy::kSilentForInt32 && impl.dtype != DType::kInt32)) {
    const absl::Status refusal =
        Invalid(DescribeCall(op, {&input}, &device), ": the operand is on ", impl.device->title(),
                ", and the device policy \"", DevicePolicyName(policy), "\" forbids a silent ",
                "copy. Copy it with To(\"", device.name(), "\"), or change the policy.");
    return FailedTensor(&device, refusal);
  }
  ++runtime.silent_copies;
  if (policy == DevicePolicy::kWarn || runtime.log_placement) {
    runtime.Log(absl::StrCat(DescribeCall(op, {&input}, &device), " copies its operand from ",
                             impl.device->title()));
  }
  return CopyTo(input, device);
}

}  // namespace tessera::internal
