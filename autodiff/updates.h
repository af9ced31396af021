// Giving variables their new values: all of them, or none.
//
// An update may fail at three points. If it has failed by now, nothing changes. If a kernel may yet
// report an error, another kernel is queued that then puts the old values back. If a value is
// pending, the variable gets a pending tensor that becomes the new value or the old one.
#pragma once

#include <memory>
#include <vector>

#include "tessera/autodiff/variable_state.h"
#include "tessera/graph/executable/update_graph.h"

namespace tessera::internal {

struct Update {
  VariableState* variable = nullptr;  // The caller holds its mutex.
  Tensor value{};                     // Of the variable's dtype, shape and device.
};

// Updates whose values a graph has yet to compute. It runs as soon as no input is pending.
struct ComputedUpdates {
  std::shared_ptr<const UpdateGraph> graph{};  // Null if there are none.
  std::vector<Tensor> inputs{};
  // One for each of the graph's states. The caller holds their mutexes, and none is pending.
  std::vector<VariableState*> variables{};
};

// The updates also fail if anything that `late_errors` watches fails. Pending updates succeed or
// fail together, and with them those of the call's `results` that are pending. They do not delay
// the other updates and results, because a collective's peers may be waiting for ops that read
// those.
// Returns the failure, if one is known by now. Moves the values out of `updates`.
std::shared_ptr<Failure> ApplyUpdates(absl::Span<Update> updates, LateErrorWatch& late_errors,
                                      ComputedUpdates computed = {},
                                      absl::Span<Tensor> results = {});

// Makes each tensor fail if one of `faults` does.
void ShareLateErrors(const FaultSet& faults, std::vector<Tensor>& tensors);

}  // namespace tessera::internal
