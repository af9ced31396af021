#include "tessera/runtime/execution/launch.h"

#include <algorithm>

#include "tessera/base/status.h"

namespace tessera::internal {

bool NeedsKernel(const OpDef& op, Views outputs) {
  return std::ranges::any_of(outputs, [](const TensorView* view) { return view->size() > 0; }) ||
         !op.fault_message.empty();
}

size_t ScratchBytes(const OpDef& op, Device& device, KernelContext context) {
  const auto scratch = device.backend().KernelFor(op).scratch;
  if (scratch == nullptr) return 0;
  context.scratch_bytes = device.pool().Headroom();
  context.plans = &device.plans();
  return scratch(context);
}

bool MayFailLate(const OpDef& op, Views inputs, const Device& device) {
  const BackendProperties& properties = device.properties();
  if (properties.synchronous || properties.awaits_faults) return false;
  return properties.defers_kernels ? MayFail(op, inputs) : MayReportFault(op, inputs);
}

absl::Status Prepare(Device& device, KernelCall& call) {
  const auto prepare = device.backend().KernelFor(call.op).prepare;
  if (prepare == nullptr) return absl::OkStatus();
  TESSERA_ASSIGN_OR_RETURN(call.plan, prepare(call.context, device.plans()));
  call.context.plan = call.plan.get();
  return absl::OkStatus();
}

absl::Status LaunchKernel(const OpDef& op, Device& device, Views inputs, Views outputs,
                          const Params& params, FaultSet* faults) {
  if (!NeedsKernel(op, outputs)) return absl::OkStatus();
  KernelCall call = {op, NewKernelContext(inputs, outputs, params)};
  BufferRef scratch;
  if (device.backend().KernelFor(op).scratch != nullptr) {
    call.context.scratch_bytes = ScratchBytes(op, device, call.context);
  }
  if (call.context.scratch_bytes > 0) {
    absl::Status status;
    scratch = device.Allocate(call.context.scratch_bytes, "a kernel's workspace", status);
    TESSERA_RETURN_IF_ERROR(status);
    call.context.scratch = scratch.address();
  }
  const auto launch = [&] { return PrepareAndLaunch(device, call); };
  if (!MayFailLate(op, inputs, device)) return device.Perform(Activity::kLaunch, op.name, launch);

  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<FaultSlot> slot, device.faults().NewSlot());
  call.context.fault = FaultSink(slot->record(), &op);
  absl::Status status = device.Perform(Activity::kLaunch, op.name, launch);
  // Even after an error, some of the op's kernels may have been queued.
  device.faults().Add(slot);
  if (faults != nullptr) faults->Add(slot);
  return status;
}

}  // namespace tessera::internal
