// Where an op runs, and how its operands get there.
#pragma once

#include <memory>

#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

struct Placement {
  Device* device = nullptr;  // Null only if there is a failure.
  std::shared_ptr<Failure> failure{};
};

// Picks the device of the thread's scope. Without one, picks that of the first operand on an
// accelerator, or else of the first operand. `target`, if not null, overrides both.
Placement Place(const OpDef& op, Inputs inputs, Device* target);

// Whether an op whose operands are on `device` runs there, with nothing to count, log or record.
inline bool CanUseFastPath(const Device& device) {
  const ThreadState& thread = this_thread;
  const Scope* scope = thread.scope;
  return (scope == nullptr || (scope->device == &device && !scope->fell_back)) &&
         thread.recorder == nullptr && device.accepts_ops() && !device.instruments().any() &&
         !device.runtime().log_placement.load(std::memory_order_relaxed);
}

// Soft placement, for a call that `device` declines. FallBack counts the fallback, and returns the
// CPU to use.
bool MayFallBack(const Device& device);
DeviceRef FallBack(const OpDef& op, Device& device);

// Where Place would put an op, or null. Unlike Place, this counts and logs nothing.
Device* DeviceFor(Inputs inputs);

// Returns `input` on `device`, or a failed tensor if the context's policy forbids the copy.
Tensor CopyOperandIfNeeded(const OpDef& op, const Tensor& input, Device& device);

// "MatMul(float32[2,3], float32[3,4]) on /device:GPU:0"
std::string DescribeCall(const OpDef& op, Inputs inputs, const Device* device);

}  // namespace tessera::internal
