#include "tessera/autodiff/updates.h"

#include <algorithm>
#include <vector>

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

// Gives `states` their new values, or returns a failure and leaves them as they were. No input may
// be pending.
std::shared_ptr<Failure> RunUpdateGraph(const UpdateGraph& updates, std::vector<Tensor> inputs,
                                        absl::Span<Tensor* const> states,
                                        LateErrorWatch& late_errors) {
  if (std::shared_ptr<Failure> failure = FirstFailure(Pointers(inputs))) return failure;
  // This may run on the thread of a collective's peer, whose tape or device scope must not apply.
  const ScopedThreadState isolated;
  Device* device = DeviceOf(*states[0]);
  late_errors.AddDevice(device);
  late_errors.AwaitUnlessOnOneDevice();
  if (std::shared_ptr<Failure> failure = late_errors.faults().KnownFailure()) return failure;
  // An executable leaves its states unchanged if one of its inputs fails late.
  ShareLateErrors(late_errors.faults(), inputs);
  std::vector<Tensor> no_outputs;
  const absl::StatusOr<bool> ran = updates.executable->Run(inputs, states, no_outputs);
  if (!ran.ok()) return NewFailure(device, At("Function on " + device->title(), ran.status()));
  if (*ran) return nullptr;

  Interpretation run = Interpret(*updates.graph, inputs, states);
  if (run.failure != nullptr) return run.failure;
  std::vector<Replacement> replacements;
  replacements.reserve(states.size());
  for (size_t i = 0; i < states.size(); ++i)
    replacements.push_back({states[i], &run.new_states[i]});
  if (auto failure = CheckOrQueueRollback(replacements, run.late_errors)) return failure;
  for (size_t i = 0; i < states.size(); ++i) *states[i] = std::move(run.new_states[i]);
  return nullptr;
}

// Updates that wait for pending values. This class refers to no variable, so it finishes without
// taking any variable's mutex.
class PendingUpdates {
 public:
  explicit PendingUpdates(LateErrorWatch late_errors) : late_errors_(std::move(late_errors)) {}

  void Add(Update update) {
    VariableState& variable = *update.variable;
    if (variable.dropped == nullptr) variable.dropped = std::make_shared<DroppedUpdate>();
    const Tensor outcome = NewTensor(variable.device.get(), variable.dtype, variable.shape);
    MarkPending(outcome);
    entries_.push_back({std::exchange(variable.value, outcome), std::move(update.value), outcome,
                        variable.dropped});
  }

  // No other update may be added, before or after these.
  void Add(ComputedUpdates computed) {
    entries_.reserve(computed.variables.size());
    for (VariableState* variable : computed.variables) Add(Update{variable});
    graph_ = std::move(computed.graph);
    graph_inputs_ = std::move(computed.inputs);
  }

  // Makes the updates and the pending ones of `results` succeed or fail together.
  void Join(absl::Span<Tensor> results) {
    for (Tensor& result : results) {
      if (!IsPending(result)) continue;
      const Tensor outcome = NewTensor(DeviceOf(result), DType::kBool, {0});
      MarkPending(outcome);
      results_.push_back({result, outcome});
      result = After(result, outcome);
    }
  }

  static void FinishWhenResolved(PendingUpdates updates) {
    std::vector<Tensor> awaited;
    const auto await = [&](const Tensor& tensor) {
      if (!tensor.is_null() && IsPending(tensor)) awaited.push_back(tensor);
    };
    std::ranges::for_each(updates.graph_inputs_, await);
    for (const JoinedResult& result : updates.results_) await(result.value);
    for (const Entry& entry : updates.entries_) {
      await(entry.value);
      await(entry.new_value);
    }
    WhenResolved(awaited, [updates = std::move(updates)]() mutable { updates.Finish(); });
  }

 private:
  struct Entry {
    Tensor value;      // The old one, until the update has succeeded.
    Tensor new_value;  // Null if `graph_` computes it.
    Tensor outcome;
    std::shared_ptr<DroppedUpdate> dropped;
  };

  struct JoinedResult {
    Tensor value;
    Tensor outcome;  // The result that the caller holds fails if this tensor does.
  };

  std::shared_ptr<Failure> WatchResults() {
    for (const JoinedResult& result : results_) {
      if (IsFailed(result.value)) return FailureOf(result.value);
      late_errors_.Add(result.value);
    }
    return nullptr;
  }

  std::shared_ptr<Failure> TakeNewValues() {
    std::vector<Replacement> replacements;
    replacements.reserve(entries_.size());
    for (Entry& entry : entries_) replacements.push_back({&entry.value, &entry.new_value});
    if (auto failure = CheckOrQueueRollback(replacements, late_errors_)) return failure;
    for (Entry& entry : entries_) entry.value = std::move(entry.new_value);
    return nullptr;
  }

  std::shared_ptr<Failure> ComputeNewValues() {
    std::vector<Tensor*> states;
    states.reserve(entries_.size());
    for (Entry& entry : entries_) states.push_back(&entry.value);
    return RunUpdateGraph(*graph_, std::move(graph_inputs_), states, late_errors_);
  }

  void Finish() {
    std::shared_ptr<Failure> failure = WatchResults();
    if (failure == nullptr) failure = graph_ != nullptr ? ComputeNewValues() : TakeNewValues();
    for (Entry& entry : entries_) {
      if (failure != nullptr) entry.dropped->Set(failure);
      if (IsIssued(entry.value)) ShareStorage(entry.outcome, entry.value);
      const std::shared_ptr<Failure> cause = FirstFailure({&entry.value});
      // Release the values first: a thread that waits for the outcome may check the slice's memory
      // use as soon as it wakes.
      entry.value = {};
      entry.new_value = {};
      Resolve(entry.outcome, cause);
    }
    for (JoinedResult& result : results_) {
      result.value = {};
      SetFaults(result.outcome, late_errors_.faults());
      Resolve(result.outcome, failure);
    }
  }

  std::shared_ptr<const UpdateGraph> graph_;
  std::vector<Tensor> graph_inputs_;
  std::vector<Entry> entries_;
  std::vector<JoinedResult> results_;
  LateErrorWatch late_errors_;
};

// Returns the failure, if one is known by now.
std::shared_ptr<Failure> RunOrDefer(ComputedUpdates computed, LateErrorWatch& late_errors,
                                    absl::Span<Tensor> results) {
  if (std::ranges::any_of(computed.inputs, IsPending) || std::ranges::any_of(results, IsPending)) {
    PendingUpdates pending(late_errors);
    pending.Add(std::move(computed));
    pending.Join(results);
    PendingUpdates::FinishWhenResolved(std::move(pending));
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
  std::vector<Update*> later;
  absl::InlinedVector<Replacement, 8> replacements;
  for (Update& update : updates) {
    const bool waits =
        IsPending(update.value) || (may_roll_back && IsPending(update.variable->value));
    // A value that has already failed is handled now, so that it fails the other updates.
    if (waits && !IsFailed(update.value)) {
      later.push_back(&update);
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
  if (later.empty()) return nullptr;

  PendingUpdates pending(late_errors);
  for (Update* update : later) pending.Add(std::move(*update));
  pending.Join(results);
  PendingUpdates::FinishWhenResolved(std::move(pending));
  return nullptr;
}

}  // namespace tessera::internal
