// The executable for a synchronous device (a CPU). Kernels read the caller's tensors and write
// directly into the results. Each run allocates its own arena, so the executable holds none of the
// slice's memory between runs, and runs may overlap.
#include <algorithm>
#include <mutex>

#include "tessera/base/status.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/executable/kernel_list.h"

namespace tessera::internal {
namespace {

class DirectExecutable final : public Executable {
 public:
  DirectExecutable(std::shared_ptr<const Graph> graph, Device& device)
      : graph_(std::move(graph)),
        device_(device),
        constants_(graph_->DeviceConstants()),
        plan_(PlanMemory(*graph_, device, {})) {}

  absl::StatusOr<bool> Run(absl::Span<const Tensor> inputs, absl::Span<Tensor* const> states,
                           std::vector<Tensor>& outputs) override {
    const auto is_issued = [](const Tensor* tensor) { return IsIssued(*tensor); };
    if (!device_.accepts_ops() || !std::ranges::all_of(inputs, IsIssued) ||
        !std::ranges::all_of(states, is_issued) || !std::ranges::all_of(constants_, is_issued)) {
      return false;
    }

    // Allocate everything before the first kernel, so that the run cannot be out of memory after it
    // has overwritten a state.
    BufferRef arena;
    if (plan_.arena_bytes > 0) {
      TESSERA_ASSIGN_OR_RETURN(arena, device_.TryAllocate(plan_.arena_bytes, kGraphMemoryOwner));
      if (!arena) return false;
    }
    absl::InlinedVector<BufferRef, 8> results;
    for (const MemoryPlan::Result& result : plan_.results) {
      TESSERA_ASSIGN_OR_RETURN(results.emplace_back(), BufferFor(result, states));
      if (!results.back()) return false;
    }

    const RunTensors tensors = {inputs, states, results};
    TESSERA_RETURN_IF_ERROR(RunKernels(tensors.Addresses(arena.address())));
    for (const ValueId id : graph_->outputs)
      outputs.push_back(tensors.TensorFor(*graph_, plan_, id));
    // Collect all new values before assigning any: one state's new value may be another's old one.
    absl::InlinedVector<std::pair<Tensor*, Tensor>, 8> updates;
    for (size_t i = 0; i < states.size(); ++i) {
      const State& state = graph_->states[i];
      if (state.is_written())
        updates.emplace_back(states[i], tensors.TensorFor(*graph_, plan_, state.after));
    }
    for (auto& [state, value] : updates) *state = std::move(value);
    return true;
  }

 private:
  absl::StatusOr<BufferRef> BufferFor(const MemoryPlan::Result& result,
                                      absl::Span<Tensor* const> states) const {
    if (result.overwrites) {
      const Tensor& old = *states[*result.overwrites];
      if (IsExclusive(old) && ViewOf(old).data == BufferOf(old).address()) return BufferOf(old);
    }
    return device_.TryAllocate(result.bytes, kGraphResultOwner);
  }

  absl::Status RunKernels(const RunMemory& memory) {
    std::unique_ptr<KernelList> kernels = TakeKernelList();
    absl::Status status = kernels->Bind(device_, memory);
    if (status.ok()) {
      status = device_.Perform(Activity::kLaunch, kGraphLaunchName,
                               [&] { return kernels->Launch(device_); });
    }
    const std::lock_guard lock(mutex_);
    idle_lists_.push_back(std::move(kernels));
    return status;
  }

  std::unique_ptr<KernelList> TakeKernelList() {
    const std::lock_guard lock(mutex_);
    if (idle_lists_.empty()) return std::make_unique<KernelList>(*graph_, plan_);
    std::unique_ptr<KernelList> kernels = std::move(idle_lists_.back());
    idle_lists_.pop_back();
    return kernels;
  }

  const std::shared_ptr<const Graph> graph_;
  Device& device_;
  const std::vector<const Tensor*> constants_;
  const MemoryPlan plan_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<KernelList>> idle_lists_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<Executable> NewDirectExecutable(std::shared_ptr<const Graph> graph,
                                                Device& device) {
  return std::make_shared<DirectExecutable>(std::move(graph), device);
}

}  // namespace tessera::internal
