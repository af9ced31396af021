#include "tessera/autodiff/updates.h"

#include <algorithm>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "tessera/base/spin_wait.h"
#include "tessera/base/status.h"
#include "tessera/graph/interpreter.h"
#include "tessera/ops/bulk_copy/ops.h"
#include "tessera/ops/movement/view_ops.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {
namespace {

// An update with neither value pending.
struct Replacement {
  const Tensor* old_value;
  Tensor* new_value;
};

bool IsKnownToBeGood(const Tensor& tensor) {
  return IsIssued(tensor) && FaultsOf(tensor).OpenSlots().empty() &&
         FaultsOf(tensor).KnownFailure() == nullptr;
}

// Queues a kernel that copies the old values over the new ones if any slot in `open` reports a
// failure. Each new value is then valid whatever those launches report.
absl::Status QueueRollback(absl::Span<const Replacement> replacements, const FaultSlots& open) {
  Device& device = *DeviceOf(*replacements[0].new_value);
  BulkCopyParams copy = {.condition = BulkCopyParams::Condition::kIfAnyFailed};
  for (const std::shared_ptr<FaultSlot>& slot : open) copy.records.push_back(slot->record());
  for (const auto& [old_value, new_value] : replacements) {
    // Without a good value to go back to, the variable keeps the error of the new one.
    if (!IsKnownToBeGood(*old_value)) continue;
    if (!IsExclusive(*new_value)) {
      TESSERA_ASSIGN_OR_RETURN(*new_value, Duplicate(*new_value, "a Variable"));
    }
    SetFaults(*new_value, {});
    const TensorView& target = ViewOf(*new_value);
    if (target.size() > 0) {
      copy.ranges.push_back({ViewOf(*old_value).data, target.data, target.bytes()});
    }
  }
  absl::Status status = LaunchBulkCopy(device, std::move(copy));
  device.faults().KeepAlive(open);
  return status;
}

// Returns a failure if one is known, and all new values must then be dropped. Otherwise makes them
// safe to store, by queueing a rollback for the late errors that are still possible.
std::shared_ptr<Failure> CheckOrQueueRollback(absl::Span<const Replacement> replacements,
                                              LateErrorWatch& late_errors) {
  for (const Replacement& replacement : replacements) {
    const Tensor& value = *replacement.new_value;
    if (IsFailed(value)) return FailureOf(value);
    late_errors.Add(value);
  }
  if (late_errors.faults().empty()) return nullptr;
  for (const Replacement& replacement : replacements) {
    late_errors.AddDevice(DeviceOf(*replacement.new_value));
  }
  late_errors.AwaitUnlessOnOneDevice();
  // Open slots are listed before failures are checked, so that a slot that another thread settles
  // in between is seen by one of the two.
  const FaultSlots open = late_errors.faults().OpenSlots();
  if (std::shared_ptr<Failure> failure = late_errors.faults().KnownFailure()) return failure;
  if (open.empty() || replacements.empty()) return nullptr;
  const absl::Status status = QueueRollback(replacements, open);
  return status.ok() ? nullptr : NewFailure(DeviceOf(*replacements[0].new_value), status);
}

// Gives `states` their new values, or returns a failure and leaves them as they were. No value may
// be pending.
std::shared_ptr<Failure> ReplaceStates(std::vector<Tensor> new_values,
                                       absl::Span<Tensor* const> states,
                                       LateErrorWatch& late_errors) {
  std::vector<Replacement> replacements;
  replacements.reserve(states.size());
  for (size_t i = 0; i < states.size(); ++i) replacements.push_back({states[i], &new_values[i]});
  if (auto failure = CheckOrQueueRollback(replacements, late_errors)) return failure;
  for (size_t i = 0; i < states.size(); ++i) *states[i] = std::move(new_values[i]);
  return nullptr;
}

// As ReplaceStates, but a graph computes the new values from `inputs`.
std::shared_ptr<Failure> RunUpdateGraph(const UpdateGraph& updates, std::vector<Tensor> inputs,
                                        absl::Span<Tensor* const> states,
                                        LateErrorWatch& late_errors) {
  if (std::shared_ptr<Failure> failure = FirstFailure(Pointers(inputs))) return failure;
  // This may run on the thread of a collective's peer, whose tape or device scope must not apply.
  const ScopedThreadState isolated;
  Device& device = *DeviceOf(*states[0]);
  late_errors.AddDevice(&device);
  late_errors.AwaitUnlessOnOneDevice();
  if (std::shared_ptr<Failure> failure = late_errors.faults().KnownFailure()) return failure;
  // An executable leaves its states unchanged if one of its inputs fails late.
  ShareLateErrors(late_errors.faults(), inputs);
  std::vector<Tensor> no_outputs;
  const absl::StatusOr<bool> ran = updates.executable->Run(inputs, states, no_outputs);
  if (!ran.ok()) return NewRunFailure(device, ran.status());
  if (*ran) return nullptr;

  Interpretation run = Interpret(*updates.graph, inputs, states);
  if (run.failure != nullptr) return run.failure;
  return ReplaceStates(std::move(run.new_states), states, run.late_errors);
}

// Updates that wait for pending values. This class refers to no variable, so it finishes without
// taking any variable's mutex.
class PendingUpdates {
 public:
  // Gives `states` their new values, or returns a failure and leaves them as they were.
  using Apply = absl::AnyInvocable<std::shared_ptr<Failure>(
      std::vector<Tensor> operands, absl::Span<Tensor* const> states, LateErrorWatch& late_errors)>;

  // Gives each variable a pending value at once, and calls `apply` when no operand, old value or
  // result is pending. The updates and the pending ones of `results` succeed or fail together.
  static void Start(absl::Span<VariableState* const> variables, std::vector<Tensor> operands,
                    Apply apply, absl::Span<Tensor> results, const LateErrorWatch& late_errors) {
    PendingUpdates updates(std::move(operands), std::move(apply), late_errors);
    updates.entries_.reserve(variables.size());
    for (VariableState* variable : variables) updates.TakeValueOf(*variable);
    for (Tensor& result : results) {
      if (IsPending(result)) updates.Join(result);
    }
    const std::vector<Tensor> awaited = updates.PendingTensors();
    WhenResolved(awaited, [updates = std::move(updates)]() mutable { updates.Finish(); });
  }

 private:
  struct Entry {
    Tensor value;  // The old one, until the update has succeeded.
    Tensor outcome;
    std::shared_ptr<DroppedUpdate> dropped;
  };

  struct JoinedResult {
    Tensor value;
    Tensor outcome;  // The result that the caller holds fails if this tensor does.
  };

  PendingUpdates(std::vector<Tensor> operands, Apply apply, LateErrorWatch late_errors)
      : operands_(std::move(operands)),
        apply_(std::move(apply)),
        late_errors_(std::move(late_errors)) {}

  void TakeValueOf(VariableState& variable) {
    if (variable.dropped == nullptr) variable.dropped = std::make_shared<DroppedUpdate>();
    const Tensor outcome = NewTensor(variable.device.get(), variable.dtype, variable.shape);
    MarkPending(outcome);
    entries_.push_back({std::exchange(variable.value, outcome), outcome, variable.dropped});
  }

  void Join(Tensor& result) {
    const Tensor outcome = NewTensor(DeviceOf(result), DType::kBool, {0});
    MarkPending(outcome);
    results_.push_back({result, outcome});
    result = After(result, outcome);
  }

  std::vector<Tensor> PendingTensors() const {
    std::vector<Tensor> pending;
    const auto add_if_pending = [&](const Tensor& tensor) {
      if (IsPending(tensor)) pending.push_back(tensor);
    };
    std::ranges::for_each(operands_, add_if_pending);
    std::ranges::for_each(results_, add_if_pending, &JoinedResult::value);
    std::ranges::for_each(entries_, add_if_pending, &Entry::value);
    return pending;
  }

  std::shared_ptr<Failure> ApplyUnlessAResultFailed() {
    // This local releases the operands on every path, before Finish wakes any waiting thread.
    std::vector<Tensor> operands = std::move(operands_);
    for (const JoinedResult& result : results_) {
      if (IsFailed(result.value)) return FailureOf(result.value);
      late_errors_.Add(result.value);
    }
    std::vector<Tensor*> states;
    states.reserve(entries_.size());
    for (Entry& entry : entries_) states.push_back(&entry.value);
    return apply_(std::move(operands), states, late_errors_);
  }

  void Finish() {
    const std::shared_ptr<Failure> failure = ApplyUnlessAResultFailed();
    for (Entry& entry : entries_) {
      if (failure != nullptr) entry.dropped->Set(failure);
      if (IsIssued(entry.value)) ShareStorage(entry.outcome, entry.value);
      const std::shared_ptr<Failure> cause = FirstFailure({&entry.value});
      // Release the value first: a thread that waits for the outcome may check the slice's memory
      // use as soon as it wakes.
      entry.value = {};
      Resolve(entry.outcome, cause);
    }
    for (JoinedResult& result : results_) {
      result.value = {};
      SetFaults(result.outcome, late_errors_.faults());
      Resolve(result.outcome, failure);
    }
  }

  std::vector<Tensor> operands_;
  Apply apply_;
  std::vector<Entry> entries_;
  std::vector<JoinedResult> results_;
  LateErrorWatch late_errors_;
};

// Returns the failure, if one is known by now.
std::shared_ptr<Failure> RunOrDefer(ComputedUpdates computed, LateErrorWatch& late_errors,
                                    absl::Span<Tensor> results) {
  const auto is_ready = [&] {
    return std::ranges::none_of(computed.inputs, IsPending) &&
           std::ranges::none_of(results, IsPending);
  };
  // The thread that completes a collective runs the pending updates of all members, one after
  // another. A short wait lets each member's thread run its own.
  if (!SpinUntil(this_thread.wait_for_peers, is_ready)) {
    auto run_graph = [graph = std::move(computed.graph)](std::vector<Tensor> inputs,
                                                         absl::Span<Tensor* const> states,
                                                         LateErrorWatch& watch) {
      return RunUpdateGraph(*graph, std::move(inputs), states, watch);
    };
    PendingUpdates::Start(computed.variables, std::move(computed.inputs), std::move(run_graph),
                          results, late_errors);
    return nullptr;
  }
  std::vector<Tensor*> states;
  states.reserve(computed.variables.size());
  for (VariableState* variable : computed.variables) states.push_back(&variable->value);
  return RunUpdateGraph(*computed.graph, std::move(computed.inputs), states, late_errors);
}

}  // namespace

void ShareLateErrors(const FaultSet& faults, std::vector<Tensor>& tensors) {
  if (faults.OpenSlots().empty() && faults.KnownFailure() == nullptr) return;
  for (Tensor& tensor : tensors) {
    const Tensor outcome = NewTensor(DeviceOf(tensor), DType::kBool, {0});
    SetFaults(outcome, faults);
    tensor = After(tensor, outcome);
  }
}

std::shared_ptr<Failure> ApplyUpdates(absl::Span<Update> updates, LateErrorWatch& late_errors,
                                      ComputedUpdates computed, absl::Span<Tensor> results) {
  for (const Update& update : updates) {
    if (IsIssued(update.value)) late_errors.Add(update.value);
  }
  const bool may_roll_back = !late_errors.faults().empty();
  absl::InlinedVector<Update*, 8> now;
  std::vector<VariableState*> waiting_variables;
  std::vector<Tensor> awaited_values;
  absl::InlinedVector<Replacement, 8> replacements;
  for (Update& update : updates) {
    const bool waits =
        IsPending(update.value) || (may_roll_back && IsPending(update.variable->value));
    // A value that has already failed is handled now, so that it fails the other updates.
    if (waits && !IsFailed(update.value)) {
      waiting_variables.push_back(update.variable);
      awaited_values.push_back(std::move(update.value));
    } else {
      now.push_back(&update);
      replacements.push_back({&update.variable->value, &update.value});
    }
  }
  if (std::shared_ptr<Failure> failure = CheckOrQueueRollback(replacements, late_errors))
    return failure;
  if (computed.graph != nullptr) {
    if (auto failure = RunOrDefer(std::move(computed), late_errors, results)) return failure;
  }
  for (Update* update : now) update->variable->value = std::move(update->value);
  if (!waiting_variables.empty()) {
    PendingUpdates::Start(waiting_variables, std::move(awaited_values), ReplaceStates, results,
                          late_errors);
  }
  return nullptr;
}

}  // namespace tessera::internal
