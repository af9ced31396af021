// Fuses a graph for its device when it is first run. Folded constants and packed filters are a
// cache: the pool may evict them, and the next run computes them again without another trace.
#include <atomic>
#include <mutex>

#include "tessera/base/status.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/executable/fusion.h"

namespace tessera::internal {
namespace {

class FusedExecutable final : public Executable, public Evictable {
 public:
  FusedExecutable(std::shared_ptr<const Graph> graph, Device& device)
      : Evictable(Cost::kRebuild), graph_(std::move(graph)), device_(device) {}

  bool Evict() override {
    std::shared_ptr<const Fused> dropped;
    const std::lock_guard lock(fused_mutex_);
    if (fused_ == nullptr || fused_->derived.empty()) return false;
    dropped = std::move(fused_);
    return true;
  }

  absl::StatusOr<bool> Run(absl::Span<const Tensor> inputs, absl::Span<Tensor* const> states,
                           std::vector<Tensor>& outputs) override {
    if (!device_.accepts_ops()) return false;
    std::shared_ptr<const Fused> fused = Current();
    if (fused == nullptr) {
      TESSERA_ASSIGN_OR_RETURN(fused, FuseOnce());
    }
    if (!fused->derived.empty()) MarkUsed();
    TESSERA_ASSIGN_OR_RETURN(const bool ran, fused->inner->Run(inputs, states, outputs));
    // The run found no room although it evicted the derived constants. Later runs would derive and
    // evict them again, so stop deriving them.
    if (!ran && Current() == nullptr) may_derive_ = false;
    return ran;
  }

 private:
  struct Fused {
    std::vector<std::shared_ptr<const DerivedConstants::Entry>> derived;
    std::shared_ptr<Executable> inner;
    int sm_count = 0;
  };

  // Returns null if the graph has not been fused yet, was evicted, or was fused for another number
  // of SMs: generated kernels are sized for their slice.
  std::shared_ptr<const Fused> Current() {
    const std::lock_guard lock(fused_mutex_);
    return fused_ != nullptr && fused_->sm_count == device_.backend().sm_count() ? fused_ : nullptr;
  }

  absl::StatusOr<std::shared_ptr<const Fused>> FuseOnce() {
    const std::lock_guard one_at_a_time(fusing_mutex_);
    if (std::shared_ptr<const Fused> fused = Current()) return fused;
    DerivedConstants derived(device_, may_derive_ ? device_.pool().Headroom() / 2 : 0);
    const auto fused = std::make_shared<Fused>();
    fused->sm_count = device_.backend().sm_count();
    TESSERA_ASSIGN_OR_RETURN(Graph rewritten, Fuse(*graph_, device_, derived));
    const std::shared_ptr<const Graph> graph = KeepInCache(std::move(rewritten));
    fused->derived = derived.Keep(graph->DeviceConstants());
    fused->inner = device_.properties().synchronous ? NewDirectExecutable(graph, device_)
                                                    : NewStagedExecutable(graph, device_);
    std::shared_ptr<const Fused> outdated;
    const std::lock_guard lock(fused_mutex_);
    outdated = std::exchange(fused_, fused);
    return fused_;
  }

  const std::shared_ptr<const Graph> graph_;
  Device& device_;
  std::atomic<bool> may_derive_ = true;
  std::mutex fusing_mutex_;
  // Eviction takes only this mutex, so it never waits for the passes or for a run.
  std::mutex fused_mutex_;
  std::shared_ptr<const Fused> fused_ ABSL_GUARDED_BY(fused_mutex_);
};

}  // namespace

std::shared_ptr<Executable> NewFusedExecutable(std::shared_ptr<const Graph> graph, Device& device) {
  auto executable = std::make_shared<FusedExecutable>(std::move(graph), device);
  device.pool().caches().Add(executable);
  return executable;
}

}  // namespace tessera::internal
