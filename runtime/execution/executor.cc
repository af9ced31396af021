#include "tessera/runtime/execution/executor.h"

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/runtime/execution/aliasing.h"
#include "tessera/runtime/execution/launch.h"
#include "tessera/runtime/execution/placer.h"
#include "tessera/runtime/execution/transfer.h"
#include "tessera/runtime/tensor/tensor_impl.h"

namespace tessera {
namespace internal {
namespace {

using Tensors = absl::InlinedVector<Tensor, 4>;

constexpr int64_t kMaxOpOutputs = 1 << 16;
// A deferred CPU op whose tensors are larger than this goes to Runtime::deferred, instead of
// running on the thread that resolved its last input.
constexpr size_t kLargestInlineBytes = size_t{256} << 10;

struct Call {
  const OpDef& op;
  Device& device;
  Inputs inputs;
  const Params& params;
};

Outputs FailedOutputs(const OpDef& op, const Params& params, const Placement& placement) {
  return Outputs(std::clamp<int64_t>(params.OutputCount(op), 1, kMaxOpOutputs),
                 FailedTensor(placement.device, placement.failure));
}

std::shared_ptr<Failure> NewFailureOf(const Call& call, const absl::Status& cause) {
  return NewFailure(&call.device, At(DescribeCall(call.op, call.inputs, &call.device), cause));
}

ViewList ViewsOf(const Outputs& outputs) {
  ViewList views;
  for (const Tensor& output : outputs) views.push_back(ImplOf(output));
  return views;
}

absl::Status Infer(const Call& call, Views inputs, Outputs& outputs) {
  const OpDef& op = call.op;
  const int64_t count = std::ssize(inputs);
  if (count < op.min_inputs || count > op.max_inputs) {
    return Invalid("it got ", count, " tensors. Give it ",
                   count < op.min_inputs ? "at least " : "at most ",
                   count < op.min_inputs ? op.min_inputs : op.max_inputs, ".");
  }
  if (op.typed_input < count && !op.dtypes.contains(inputs[op.typed_input]->dtype)) {
    return Invalid("it does not take ", DTypeName(inputs[op.typed_input]->dtype),
                   ". Cast to one of ", op.dtypes.ToString(), ".");
  }
  ShapeInference inference = {call.device, call.params, outputs};
  auto context = Access::Make<ShapeContext>(inputs, call.params.attrs(), inference);
  TESSERA_RETURN_IF_ERROR(op.infer(context));
  if (outputs.empty() || (op.outputs_attr.empty() && std::ssize(outputs) != op.outputs)) {
    return Invalid("its shape rule declared ", outputs.size(), " outputs. Make it declare ",
                   op.outputs, ", as its OpDef says.");
  }
  return absl::OkStatus();
}

absl::Status CheckSupport(const Call& call, Views inputs, const Outputs& outputs) {
  if (TraitsOf(call.op).execution != Execution::kKernel) return absl::OkStatus();
  const ViewList results = ViewsOf(outputs);
  if (!NeedsKernel(call.op, results)) return absl::OkStatus();
  return call.device.backend().Supports(call.op, NewKernelContext(inputs, results, call.params));
}

// Allocates the outputs and launches the op. Every input must be in the state kIssued.
absl::Status Compute(const Call& call, Views inputs, const Outputs& outputs) {
  const Execution execution = TraitsOf(call.op).execution;
  if (execution == Execution::kTransfer) {
    TESSERA_RETURN_IF_ERROR(AllocateStorage(outputs[0], call.op.name));
    return Transfer(*call.inputs[0], outputs[0]);
  }
  FaultSet faults;
  for (const Tensor* input : call.inputs) faults.Merge(ImplOf(*input)->faults);
  if (execution == Execution::kView) {
    ShareStorage(outputs[0], *call.inputs[0]);
  } else {
    for (const Tensor& output : outputs) {
      if (!ImplOf(output)->buffer) TESSERA_RETURN_IF_ERROR(AllocateStorage(output, call.op.name));
    }
    TESSERA_RETURN_IF_ERROR(
        LaunchKernel(call.op, call.device, inputs, ViewsOf(outputs), call.params, &faults));
  }
  for (const Tensor& output : outputs) ImplOf(output)->faults = faults;
  return absl::OkStatus();
}

// A call that waits for a pending input.
struct DeferredCall {
  void Finish() const {
    const auto pointers = Pointers(inputs);
    const Call call = {op, *DeviceOf(outputs[0]), pointers, *params};
    std::shared_ptr<Failure> failure = FirstFailure(pointers);
    if (failure == nullptr) {
      const absl::Status status = Compute(call, internal::ViewsOf(pointers), outputs);
      if (!status.ok()) failure = NewFailureOf(call, status);
    }
    for (const Tensor& output : outputs) Resolve(output, failure);
  }

  // Whether Finish would block its thread for long.
  bool IsSlow() const {
    const Execution execution = TraitsOf(op).execution;
    if (!DeviceOf(outputs[0])->properties().synchronous || execution == Execution::kView) {
      return false;
    }
    size_t bytes = ViewOf(outputs[0]).bytes();
    for (const Tensor& input : inputs) bytes += ViewOf(input).bytes();
    return bytes > kLargestInlineBytes || execution == Execution::kTransfer;
  }

  const OpDef& op;
  std::shared_ptr<const Params> params;
  Tensors inputs;
  Outputs outputs;
};

void Defer(const Call& call, const Outputs& outputs) {
  auto deferred = std::make_shared<DeferredCall>(call.op, call.params.Clone(), Tensors(), outputs);
  for (const Tensor* input : call.inputs) deferred->inputs.push_back(*input);
  for (const Tensor& output : outputs) MarkPending(output);
  WhenResolved(deferred->inputs, [deferred, &runtime = call.device.runtime()] {
    if (deferred->IsSlow()) {
      runtime.deferred.Post([deferred] { deferred->Finish(); });
    } else {
      deferred->Finish();
    }
  });
}

void ReuseExpiringInputs(const Call& call, unsigned expiring, Outputs& outputs) {
  // A recorder keeps the inputs for later use, so they must not be overwritten.
  if (expiring == 0 || this_thread.recorder != nullptr) return;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor reused = ReuseExpiringInput(call.op, call.inputs, expiring, i, outputs[i].dtype(),
                                       outputs[i].shape());
    if (!reused.is_null()) outputs[i] = std::move(reused);
  }
}

struct IssueResult {
  std::shared_ptr<Failure> failure{};  // Applies to all outputs.
  bool falls_back = false;             // The device declined the call, so the CPU must run it.
};

// Checks the call, then runs, defers or traces it. The inputs are already on the right device.
IssueResult Issue(const Call& call, unsigned expiring, Outputs& outputs) {
  bool pending = false;
  for (const Tensor* input : call.inputs) {
    const TensorState state = ImplOf(*input)->state();
    if (state == TensorState::kFailed) return {FailureOf(*input)};
    if (state == TensorState::kSymbolic && !this_thread.is_tracing()) {
      return {NewFailureOf(
          call, Refused("an operand was made while a Function was traced, and ",
                        "has no value. Return it from the function, and use ", "the result."))};
    }
    pending |= state == TensorState::kPending;
  }
  const ViewList inputs = internal::ViewsOf(call.inputs);
  absl::Status status = Infer(call, inputs, outputs);
  if (!status.ok()) return {NewFailureOf(call, status)};
  status = CheckSupport(call, inputs, outputs);
  if (!status.ok()) {
    if (absl::IsUnimplemented(status) && MayFallBack(call.device)) return {.falls_back = true};
    return {NewFailureOf(call, status)};
  }

  if (this_thread.is_tracing()) {
    for (const Tensor& output : outputs) MarkSymbolic(output);
  } else if (TraitsOf(call.op).execution == Execution::kAsynchronous) {
    for (const Tensor& output : outputs) MarkPending(output);
  } else if (pending) {
    Defer(call, outputs);
  } else {
    ReuseExpiringInputs(call, expiring, outputs);
    status = Compute(call, inputs, outputs);
  }
  return {status.ok() ? nullptr : NewFailureOf(call, status)};
}

// The last step of every call, whether it has failed or not. `device` may be null.
void StartAndRecord(const OpDef& op, Device* device, Inputs inputs, const Params& params,
                    Outputs& outputs) {
  const auto start = TraitsOf(op).start;
  if (start != nullptr && !this_thread.is_tracing()) start(*device, inputs, params, outputs);
  for (Recorder* recorder = this_thread.recorder; recorder != nullptr; recorder = recorder->outer) {
    recorder->Record(op, params, inputs, outputs);
  }
}

bool IsUsableWithoutCopy(const OpDef& op, const Device& device, const Tensor& input) {
  const TensorImpl& impl = *ImplOf(input);
  return impl.is_host_scalar ? TraitsOf(op).takes_host_scalars : impl.device.get() == &device;
}

}  // namespace

ViewList ViewsOf(Inputs tensors) {
  ViewList views;
  for (const Tensor* tensor : tensors) views.push_back(ImplOf(*tensor));
  return views;
}

absl::InlinedVector<const Tensor*, 4> Pointers(absl::Span<const Tensor> tensors) {
  absl::InlinedVector<const Tensor*, 4> pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

void Cancel(const OpDef& op, const Params& params, Device* device,
            std::shared_ptr<Failure> failure) {
  if (!TraitsOf(op).has_side_effects || device == nullptr || !device->accepts_ops()) return;
  Outputs outputs = FailedOutputs(op, params, {device, std::move(failure)});
  StartAndRecord(op, device, {}, params, outputs);
}

Outputs RunAll(const OpDef& op, Inputs inputs, const Params& params, RunOptions options) {
  const Placement placement = Place(op, inputs, options.target);
  if (placement.failure != nullptr) {
    Cancel(op, params, placement.device, placement.failure);
    return FailedOutputs(op, params, placement);
  }
  Call call = {op, *placement.device, inputs, params};

  Tensors brought;
  absl::InlinedVector<const Tensor*, 4> pointers;
  const auto is_usable = [&](const Tensor* input) {
    return IsUsableWithoutCopy(op, call.device, *input);
  };
  if (!std::ranges::all_of(inputs, is_usable)) {
    for (const Tensor* input : inputs)
      brought.push_back(CopyOperandIfNeeded(op, *input, call.device));
    pointers = Pointers(brought);
    call.inputs = pointers;
  }

  Outputs outputs;
  const IssueResult issued = Issue(call, options.expiring, outputs);
  if (issued.falls_back) {
    const DeviceRef cpu = FallBack(op, call.device);
    return RunAll(op, inputs, params, {.target = cpu.get()});
  }
  if (issued.failure != nullptr)
    outputs = FailedOutputs(op, params, {&call.device, issued.failure});
  StartAndRecord(op, &call.device, call.inputs, params, outputs);
  return outputs;
}

Tensor Run(const OpDef& op, Inputs inputs, const Params& params, RunOptions options) {
  return std::move(RunAll(op, inputs, params, options)[0]);
}

Outputs Reject(const OpDef& op, Inputs inputs, const Params& params, const absl::Status& cause) {
  Placement placement = Place(op, inputs, nullptr);
  if (placement.failure == nullptr) placement.failure = FirstFailure(inputs);
  if (placement.failure == nullptr) {
    placement.failure = NewFailureOf({op, *placement.device, inputs, params}, cause);
  }
  return FailedOutputs(op, params, placement);
}

Tensor Reject(std::string_view name, Inputs inputs, const absl::Status& cause) {
  return Reject({.name = name}, inputs, NoParams(), cause)[0];
}

}  // namespace internal

absl::Status ShapeContext::AddOutput(DType dtype, const Shape& shape) {
  TESSERA_RETURN_IF_ERROR(shape.status());
  if (!internal::IsKnown(dtype)) {
    return internal::Invalid("the dtype is unknown. Use one of ", internal::kEveryType.ToString(),
                             ".");
  }
  if (std::ssize(state_.outputs) == internal::kMaxOpOutputs) {
    return internal::Invalid("it would have over ", internal::kMaxOpOutputs,
                             " outputs. Ask for fewer.");
  }
  state_.outputs.push_back(internal::NewTensorInline(&state_.device, dtype, shape));
  return absl::OkStatus();
}

}  // namespace tessera
