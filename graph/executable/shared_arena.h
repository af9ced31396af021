#pragma once

#include <memory>
#include <mutex>

#include "tessera/runtime/device.h"

namespace tessera::internal {

// The working memory that all graphs on one asynchronous device share. Their runs are serialized on
// the device's stream, so a model that is traced for several shapes needs only the largest arena.
class SharedArena final : public Evictable {
 public:
  // Returns the device's arena, which lives as long as some executable holds it.
  static std::shared_ptr<SharedArena> Of(Device& device);
  explicit SharedArena(Device& device) : Evictable(Cost::kRebuild), device_(device) {}

  // Returns at least `bytes` bytes, or null if the slice has no room. The caller holds `run_mutex`.
  absl::StatusOr<BufferRef> Acquire(size_t bytes);
  bool Evict() override;
  // Called when an executable that needed `bytes` is destroyed. Frees the arena unless it is larger
  // than that, so the remaining graphs do not keep memory that only this one needed.
  void ReleaseIfAtMost(size_t bytes);

  // Held while a run is queued.
  std::mutex run_mutex;

 private:
  BufferRef TakeIfAtMost(size_t bytes);

  Device& device_;
  // Eviction takes only this mutex, so it never waits for a run.
  std::mutex mutex_;
  BufferRef memory_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tessera::internal
