// The collectives as ops, so that tapes and Functions see them like any other.
#pragma once

#include "tessera/collective/request.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// A number that orders a process's devices, and differs between a CPU and an accelerator with the
// same index.
int MemberNumber(const Device& device);

// Runs a collective as an op. Returns one output for each input, except that Barrier has no input
// and one output. For `gate`, see Note [Gates].
Outputs Issue(const Request& request, absl::Span<const Tensor> inputs,
              const Tensor* gate = nullptr);

}  // namespace tessera::internal
