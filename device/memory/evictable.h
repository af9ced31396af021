// Caches that hold a slice's memory, and give it up when the slice needs it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"

namespace tessera::internal {

class Evictable {
 public:
  // What it takes to get the contents back. The cheaper kind is evicted first.
  enum class Cost { kRebuild, kRetrace };

  explicit Evictable(Cost cost) : cost_(cost) {}
  virtual ~Evictable() = default;

  // Releases the cache's memory, and returns whether there was any. Evict may be called on any
  // thread, even from inside an allocation by the cache's own user, so it must not wait for device
  // work or for a running call.
  virtual bool Evict() = 0;

  // Among caches of one cost, the one that was used least recently is evicted first.
  void MarkUsed();

 private:
  friend class EvictableList;

  const Cost cost_;
  std::atomic<int64_t> last_used_ = 0;
};

// The caches of one pool. It is thread-safe, and does not keep them alive.
class EvictableList {
 public:
  void Add(std::weak_ptr<Evictable> cache);
  // The caches that cost at most `cost`, in the order in which to evict them.
  std::vector<std::shared_ptr<Evictable>> InOrder(Evictable::Cost cost = Evictable::Cost::kRetrace);
  // Returns whether any cache released memory.
  bool EvictAll(Evictable::Cost cost = Evictable::Cost::kRetrace);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Evictable>> caches_ ABSL_GUARDED_BY(mutex_);
  size_t prune_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tessera::internal
