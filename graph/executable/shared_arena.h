#pragma once

#include <memory>
#include <mutex>

#include "tessera/runtime/device.h"

namespace tessera::internal {

// The memory that all graphs on one device with a queue work in. Their runs follow each other on
// its stream, so a model's shapes together need only as much as the largest of them.
class SharedArena final : public Evictable {
 public:
  // It lives while a graph holds it.
  static std::shared_ptr<SharedArena> Of(Device& device);
  explicit SharedArena(Device& device) : Evictable(Cost::kRebuild), device_(device) {}

  // At least that much, or null if the slice has no room. The caller holds `run_mutex`.
  absl::StatusOr<BufferRef> Acquire(size_t bytes);
  bool Evict() override;
  // For a graph that ends: the others do not keep what only it has needed.
  void ForgetNeedFor(size_t bytes);

  // Held while a run is queued.
  std::mutex run_mutex;

 private:
  BufferRef TakeIfAtMost(size_t bytes);

  Device& device_;
  // Eviction takes only this, so it never waits for a run.
  std::mutex mutex_;
  BufferRef memory_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tessera::internal
