// Putting one kernel on a device's stream.
#pragma once

#include "tessera/runtime/execution/op_traits.h"

namespace tessera::internal {

inline KernelContext NewKernelContext(Views inputs, Views outputs, const Params& params) {
  return {.inputs = inputs, .outputs = outputs, .attrs = params.attrs(), .params = &params};
}

// Whether the kernel has anything to do.
bool NeedsKernel(const OpDef& op, Views outputs);
// The scratch memory that the kernel wants.
size_t ScratchBytes(const OpDef& op, Device& device, KernelContext context);
// Whether the kernel needs a FaultSink that outlives the launch. See Note [Late errors].
bool MayFailLate(const OpDef& op, Views inputs, const Device& device);

// Sets the call's plan, if its kernel uses one. The call's addresses and scratch memory must be
// set.
absl::Status Prepare(Device& device, KernelCall& call);
// Prepares the call, and launches it on the back end.
inline absl::Status PrepareAndLaunch(Device& device, KernelCall& call) {
  if (device.backend().KernelFor(call.op).prepare != nullptr) {
    if (absl::Status status = Prepare(device, call); !status.ok()) return status;
  }
  return device.backend().Launch(call);
}

// An eager launch. The device must support the call, and the outputs must have storage. Scratch
// memory comes from the device's pool. If the kernel may fail late, its slot is added to `faults`.
absl::Status LaunchKernel(const OpDef& op, Device& device, Views inputs, Views outputs,
                          const Params& params, FaultSet* faults = nullptr);

}  // namespace tessera::internal
