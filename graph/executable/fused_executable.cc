// Fuses a graph for its device when it is first run. Folded constants and packed filters are a
// cache: the pool may evict them, and the next run computes them again without another trace.
#include <atomic>
#include <mutex>

#include "tessera/base/status.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/executable/fusion.h"

namespace tessera::internal {
namespace {

// Returns the free bytes at which a slice that was short with `headroom` bytes has room again. The
// wide margin keeps a graph from being fused again and again.
size_t ClearlyMoreThan(size_t headroom) { return 2 * headroom + (size_t{1} << 20); }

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
    // evict them again, so stop deriving them until there is more room.
    if (!ran && Current() == nullptr) derives_from_ = ClearlyMoreThan(device_.pool().Headroom());
    return ran;
  }

 private:
  struct Fused {
    std::vector<std::shared_ptr<const DerivedConstants::Entry>> derived;
    std::shared_ptr<Executable> inner;
    int sm_count = 0;
    // If constants were left underived, the headroom at which the graph is worth fusing again.
    std::optional<size_t> improves_from;
  };

  // Returns null if the graph has not been fused yet, was evicted, or was fused for another number
  // of SMs or much less memory: generated kernels are sized for their slice.
  std::shared_ptr<const Fused> Current() {
    std::unique_lock lock(fused_mutex_);
    std::shared_ptr<const Fused> fused = fused_;
    lock.unlock();
    if (fused == nullptr || fused->sm_count != device_.backend().sm_count()) return nullptr;
    if (fused->improves_from && device_.pool().Headroom() >= *fused->improves_from) return nullptr;
    return fused;
  }

  absl::StatusOr<std::shared_ptr<const Fused>> FuseOnce() {
    const std::lock_guard one_at_a_time(fusing_mutex_);
    if (std::shared_ptr<const Fused> fused = Current()) return fused;
    const size_t headroom = device_.pool().Headroom();
    const size_t derives_from = derives_from_;
    const bool may_derive = headroom >= derives_from;
    DerivedConstants derived(device_, may_derive ? headroom / 2 : 0);
    const auto fused = std::make_shared<Fused>();
    fused->sm_count = device_.backend().sm_count();
    TESSERA_ASSIGN_OR_RETURN(Graph rewritten, Fuse(*graph_, device_, derived));
    const std::shared_ptr<const Graph> graph = KeepInCache(std::move(rewritten));
    fused->derived = derived.Keep(graph->DeviceConstants());
    if (derived.lacked_room()) {
      fused->improves_from = may_derive ? ClearlyMoreThan(headroom) : derives_from;
    }
    fused->inner = device_.properties().synchronous ? NewDirectExecutable(graph, device_)
                                                    : NewStagedExecutable(graph, device_);
    std::shared_ptr<const Fused> outdated;
    const std::lock_guard lock(fused_mutex_);
    outdated = std::exchange(fused_, fused);
    return fused_;
  }

  const std::shared_ptr<const Graph> graph_;
  Device& device_;
  std::atomic<size_t> derives_from_ = 0;  // The headroom below which no constant is derived.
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
