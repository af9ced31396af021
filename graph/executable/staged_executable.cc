// The executable for a device with a stream. Normally kernels read the caller's tensors and write
// directly into the results, as one captured graph for each set of addresses. If the addresses keep
// changing, a run is "staged" instead: one launch copies the inputs into the arena, and another
// copies the results out.
#include <algorithm>
#include <mutex>

#include "tessera/base/status.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/executable/resident_graph.h"
#include "tessera/graph/executable/shared_arena.h"
#include "tessera/ops/bulk_copy/ops.h"
#include "tessera/runtime/execution/launch.h"

namespace tessera::internal {
namespace {

bool IsAlignedTo(size_t bytes, const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(ViewOf(tensor).data) % bytes == 0;
}

// The launches before and after a run's kernels.
struct Staging {
  BulkCopyParams copy_in;
  BulkCopyParams copy_out;
};

class StagedExecutable final : public Executable {
 public:
  StagedExecutable(std::shared_ptr<const Graph> graph, Device& device)
      : graph_(std::move(graph)),
        device_(device),
        arena_(SharedArena::Of(device)),
        constants_(graph_->DeviceConstants()),
        writes_states_(std::ranges::any_of(graph_->states, &State::is_written)),
        may_fail_late_(std::ranges::any_of(graph_->nodes, [&](const Node& node) {
          return MayFailLate(*node.op, ValueViews(*graph_, node.inputs), device);
        })) {}

  ~StagedExecutable() override { arena_->ReleaseIfAtMost(most_arena_bytes_); }

  absl::StatusOr<bool> Run(absl::Span<const Tensor> inputs, absl::Span<Tensor* const> states,
                           std::vector<Tensor>& outputs) override {
    FaultSet faults;
    if (!device_.accepts_ops() || !GatherFaults(inputs, states, faults)) return false;
    // The states must not change if an input turns out to have failed.
    const FaultSlots inherited = writes_states_ ? faults.OpenSlots() : FaultSlots();
    if (faults.KnownFailure() != nullptr) return false;

    const std::lock_guard lock(arena_->run_mutex);
    const bool guarded = may_fail_late_ || !inherited.empty();
    if (!resident_ || (guarded && !resident_->guarded()))
      resident_.emplace(*graph_, device_, guarded);
    // Libraries choose their algorithms by alignment, and a result must not depend on that.
    const bool stages =
        resident_->prefers_staging() || !std::ranges::all_of(inputs, [](const Tensor& input) {
          return IsAlignedTo(Pool::kAlignment, input);
        });
    const size_t arena_bytes = resident_->arena_bytes() + (stages ? StagedBytes() : 0);
    TESSERA_ASSIGN_OR_RETURN(const BufferRef arena, arena_->Acquire(arena_bytes));
    if (!arena && arena_bytes > 0) return false;
    most_arena_bytes_ = std::max(most_arena_bytes_, arena_bytes);
    TESSERA_ASSIGN_OR_RETURN(const bool has_states, PrepareStates(states));
    if (!has_states) return false;
    absl::InlinedVector<BufferRef, 8> results;
    for (const MemoryPlan::Result& result : resident_->plan().results) {
      TESSERA_ASSIGN_OR_RETURN(results.emplace_back(),
                               device_.TryAllocate(result.bytes, kGraphResultOwner));
      if (!results.back()) return false;
    }
    std::shared_ptr<FaultSlot> slot;
    if (may_fail_late_) {
      TESSERA_ASSIGN_OR_RETURN(slot, device_.faults().NewSlot());
    }

    const RunTensors tensors = {inputs, states, results};
    RunMemory memory = tensors.Addresses(arena_bytes > 0 ? arena.address() : nullptr);
    Staging staging = stages ? Stage(memory) : Staging();
    const absl::Status status = device_.Perform(Activity::kLaunch, kGraphLaunchName, [&] {
      return Launch(memory, std::move(staging), inherited, slot.get());
    });
    if (slot != nullptr) {
      device_.faults().Add(slot);
      faults.Add(slot);
    }
    TESSERA_RETURN_IF_ERROR(status);
    for (const ValueId id : graph_->outputs) {
      SetFaults(outputs.emplace_back(tensors.TensorFor(*graph_, resident_->plan(), id)), faults);
    }
    return true;
  }

 private:
  // Adds the possible late errors of the inputs, states and constants to `faults`. Returns false if
  // any of those tensors is not issued.
  bool GatherFaults(absl::Span<const Tensor> inputs, absl::Span<Tensor* const> states,
                    FaultSet& faults) const {
    const auto gather = [&](const Tensor& tensor) {
      if (!IsIssued(tensor)) return false;
      // A tensor on another device is unused, and that device's launches are not ordered with this
      // stream.
      if (DeviceOf(tensor) == &device_) faults.Merge(FaultsOf(tensor));
      return true;
    };
    const auto gather_at = [&](const Tensor* tensor) { return gather(*tensor); };
    return std::ranges::all_of(inputs, gather) && std::ranges::all_of(states, gather_at) &&
           std::ranges::all_of(constants_, gather_at);
  }

  // States are overwritten in place, so a written state whose buffer is shared with a snapshot is
  // first moved to a copy. So is any state that is not aligned for the 16-byte loads of generated
  // kernels. Returns false if there is no room for a copy.
  absl::StatusOr<bool> PrepareStates(absl::Span<Tensor* const> states) const {
    for (size_t i = 0; i < states.size(); ++i) {
      Tensor& state = *states[i];
      const TensorView& view = ViewOf(state);
      const bool suits =
          IsAlignedTo(16, state) && (!graph_->states[i].is_written() || IsExclusive(state));
      if (suits || view.size() == 0 || DeviceOf(state) != &device_) continue;
      TESSERA_ASSIGN_OR_RETURN(BufferRef buffer, device_.TryAllocate(view.bytes(), "a Variable"));
      if (!buffer) return false;
      TESSERA_RETURN_IF_ERROR(device_.CopyWithin(buffer.address(), view.data, view.bytes()));
      Tensor copy = NewTensor(&device_, view.dtype, view.shape);
      BindBuffer(copy, std::move(buffer));
      SetFaults(copy, FaultsOf(state));
      state = std::move(copy);
    }
    return true;
  }

  // An input on another device is unused, and counts as 0 bytes.
  size_t BytesOfInput(size_t index) const {
    const Value& value = graph_->values[graph_->inputs[index]];
    return value.device.get() == &device_ ? value.view().bytes() : 0;
  }

  size_t StagedBytes() const {
    size_t bytes = 0;
    for (size_t i = 0; i < graph_->inputs.size(); ++i) bytes += AlignedSize(BytesOfInput(i));
    for (const MemoryPlan::Result& result : resident_->plan().results)
      bytes += AlignedSize(result.bytes);
    return bytes;
  }

  // Points the inputs and the results at the end of the arena, and returns the copies to and from
  // there.
  Staging Stage(RunMemory& memory) const {
    Staging staging;
    char* next = memory.arena + resident_->arena_bytes();
    for (size_t i = 0; i < memory.inputs.size(); ++i) {
      const size_t bytes = BytesOfInput(i);
      if (bytes > 0) staging.copy_in.ranges.push_back({memory.inputs[i], next, bytes});
      memory.inputs[i] = std::exchange(next, next + AlignedSize(bytes));
    }
    for (size_t i = 0; i < memory.results.size(); ++i) {
      const size_t bytes = resident_->plan().results[i].bytes;
      staging.copy_out.ranges.push_back({next, memory.results[i], bytes});
      memory.results[i] = std::exchange(next, next + AlignedSize(bytes));
    }
    return staging;
  }

  // Queues a kernel that marks this run as failed if one of `earlier` has.
  absl::Status InheritFailures(const FaultSlots& earlier, FaultRecord* record) const {
    // The flag is set by a conditional device-to-device copy. Its source is put in the spare bytes
    // that follow the record in the arena.
    constexpr int64_t kFailed = 1;
    TESSERA_RETURN_IF_ERROR(device_.stream().CopyFromHost(record + 1, &kFailed, sizeof(kFailed)));
    BulkCopyParams copy = {.ranges = {{record + 1, &record->failed, sizeof(kFailed)}},
                           .condition = BulkCopyParams::Condition::kIfAnyFailed};
    for (const std::shared_ptr<FaultSlot>& slot : earlier) copy.records.push_back(slot->record());
    absl::Status status = LaunchBulkCopy(device_, std::move(copy));
    device_.faults().KeepAlive(earlier);
    return status;
  }

  absl::Status Launch(const RunMemory& memory, Staging staging, const FaultSlots& inherited,
                      const FaultSlot* slot) {
    FaultRecord* const record = resident_->RecordIn(memory.arena);
    if (record != nullptr) staging.copy_in.ranges.push_back({nullptr, record, sizeof(*record)});
    // The next run uses the same record, so this run's is copied to a slot of its own.
    if (slot != nullptr)
      staging.copy_out.ranges.push_back({record, slot->record(), sizeof(*record)});
    TESSERA_RETURN_IF_ERROR(LaunchBulkCopy(device_, std::move(staging.copy_in)));
    if (!inherited.empty()) TESSERA_RETURN_IF_ERROR(InheritFailures(inherited, record));
    TESSERA_RETURN_IF_ERROR(resident_->Launch(memory));
    return LaunchBulkCopy(device_, std::move(staging.copy_out));
  }

  const std::shared_ptr<const Graph> graph_;
  Device& device_;
  const std::shared_ptr<SharedArena> arena_;
  const std::vector<const Tensor*> constants_;
  const bool writes_states_;
  const bool may_fail_late_;
  // The arena's run_mutex guards these.
  std::optional<ResidentGraph> resident_;
  size_t most_arena_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Executable> NewStagedExecutable(std::shared_ptr<const Graph> graph,
                                                Device& device) {
  return std::make_shared<StagedExecutable>(std::move(graph), device);
}

}  // namespace tessera::internal
