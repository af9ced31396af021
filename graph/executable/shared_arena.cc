#include "tessera/graph/executable/shared_arena.h"

#include <map>

#include "tessera/base/status.h"
#include "tessera/graph/executable/executables.h"

namespace tessera::internal {

std::shared_ptr<SharedArena> SharedArena::Of(Device& device) {
  struct All {
    ForkSafeMutex mutex;
    std::map<const Device*, std::weak_ptr<SharedArena>> by_device ABSL_GUARDED_BY(mutex);
  };
  static constinit MadeOnce<All> made;
  All& all = made.Get();
  const std::lock_guard lock(all.mutex);
  std::erase_if(all.by_device, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<SharedArena> arena = all.by_device[&device].lock();
  if (arena == nullptr) {
    arena = std::make_shared<SharedArena>(device);
    all.by_device[&device] = arena;
    device.pool().caches().Add(arena);
  }
  return arena;
}

absl::StatusOr<BufferRef> SharedArena::Acquire(size_t bytes) {
  MarkUsed();
  {
    const std::lock_guard lock(mutex_);
    if (bytes_ >= bytes) return memory_;
  }
  Evict();
  TESSERA_ASSIGN_OR_RETURN(BufferRef larger, device_.TryAllocate(bytes, kGraphMemoryOwner));
  const std::lock_guard lock(mutex_);
  memory_ = larger;
  bytes_ = larger ? bytes : 0;
  return larger;
}

BufferRef SharedArena::TakeIfAtMost(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes_ > bytes) return {};
  bytes_ = 0;
  return std::exchange(memory_, {});
}

bool SharedArena::Evict() { return static_cast<bool>(TakeIfAtMost(SIZE_MAX)); }

void SharedArena::ReleaseIfAtMost(size_t bytes) { TakeIfAtMost(bytes); }

}  // namespace tessera::internal
