#pragma once

#include "tessera/collective/matcher.h"
#include "tessera/runtime/op_def.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// A member's call in its own process: the Arrival, with the tensors behind it.
struct Call : Arrival {
  // Resolves the results, unless that has been done already, and releases all the call's tensors.
  void Finish(const absl::Status& status);

  DeviceRef device{};
  Clock::time_point submitted{};  // Set only if the device has instruments.
  Outputs operands{};
  Outputs results{};
  Tensor gate{};  // See Note [Gates].
  // True once no operand is pending and either the results have storage or `failure` is set.
  bool ready = false;
  // Set if the group was aborted while the call was in Rendezvous::held_. The rendezvous's mutex
  // guards `ready` and `aborted`.
  absl::Status aborted{};
};

// In rank order.
using Calls = absl::InlinedVector<Call*, 8>;
// Downcasts arrivals, which must all have been made in this process.
Calls CallsOf(const Arrivals& arrivals);

}  // namespace tessera::internal
