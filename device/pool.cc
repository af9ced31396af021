#include "tessera/device/pool.h"

#include <algorithm>
#include <vector>

#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/config/units.h"

namespace tessera::internal {
namespace {

// Every pool in the process, so that one can ask those on its device for their idle pages.
struct Registry {
  struct Entry {
    Pool* pool;
    const void* device;
    ProcessStamp process;
  };

  static Registry& Get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  std::mutex mutex;
  std::vector<Entry> entries;
};

std::string Bytes(size_t bytes) { return FormatBytes(static_cast<int64_t>(bytes)); }

bool DropDoneGuards(Block& block) {
  std::erase_if(block.guards, [](const auto& event) { return event->IsDone(); });
  return block.guards.empty();
}

}  // namespace

Pool::Pool(std::string name, std::unique_ptr<PageSource> pages, size_t page_bytes, Stream& stream)
    : arena_(std::move(pages), page_bytes, stats_), stream_(stream), name_(std::move(name)) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  registry.entries.push_back({this, arena_.pages().device_id(), {}});
}

Pool::~Pool() {
  {
    Registry& registry = Registry::Get();
    const std::lock_guard lock(registry.mutex);
    std::erase_if(registry.entries, [&](const auto& entry) { return entry.pool == this; });
  }
  ReclaimGuarded().IgnoreError();
  stream_.Synchronize().IgnoreError();
  Collect();
}

void Pool::Guard(Block* block, std::shared_ptr<Event> event) {
  const std::lock_guard lock(lock_);
  // Pruning only when the list is full keeps the cost of a guard constant.
  if (block->guards.size() == block->guards.capacity()) DropDoneGuards(*block);
  block->guards.push_back(std::move(event));
}

void Pool::FreeUncached(Block* block) {
  TakeBack(block, block->is_small());
  block->guards.empty() ? Recycle(block) : guarded_.push_back(block);
}

void Pool::Recycle(Block* block) {
  if (block->size <= kLargestCached) return Cache(block);
  CountInactive(block->is_small(), block->size);
  arena_.Give(block);
}

// Hands every block that nothing can touch any more to the arena, where it merges.
void Pool::Collect() {
  std::erase_if(guarded_, [&](Block* block) {
    const bool done = DropDoneGuards(*block);
    if (done) Recycle(block);
    return done;
  });
  for (Block*& head : cache_) {
    while (head != nullptr) {
      CountCached<-1>(head->size);
      arena_.Give(std::exchange(head, head->next_cached));
    }
  }
}

// Puts guarded blocks back in stream order, by making the pool's own stream wait for their guards.
absl::Status Pool::ReclaimGuarded() {
  for (; !guarded_.empty(); guarded_.pop_front()) {
    Block* block = guarded_.front();
    for (const auto& event : block->guards) TESSERA_RETURN_IF_ERROR(stream_.WaitFor(event));
    block->guards.clear();
    Recycle(block);
  }
  return absl::OkStatus();
}

void Pool::ReclaimFromNeighbours() {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  for (const auto& [pool, device, process] : registry.entries) {
    if (pool == this || device != arena_.pages().device_id() || process.forked()) continue;
    if (const std::unique_lock theirs(pool->lock_, std::try_to_lock); theirs) {
      pool->ReleaseAbove(pool->budget_.reserve, false).IgnoreError();
    }
  }
}

absl::Status Pool::MakeSpare(size_t bytes) {
  if (bytes <= arena_.spare_bytes()) return absl::OkStatus();
  const size_t missing = bytes - arena_.spare_bytes();
  if (arena_.held_bytes() + missing > arena_.RoundUpToPages(budget_.limit)) {
    return Exhausted("Its free bytes share pages with live blocks. Free tensors, or raise its ",
                     "memory_limit.");
  }
  if (arena_.Acquire(missing).ok()) return absl::OkStatus();
  ReclaimFromNeighbours();
  const absl::Status status = arena_.Acquire(missing);
  if (!absl::IsResourceExhausted(status)) return status;
  return Exhausted("The physical device has only ", Bytes(arena_.pages().FreeDeviceBytes()),
                   " free, and ", Bytes(missing), " more is needed. Free memory in other slices ",
                   "or processes, or hold it in advance with memory_reserve.");
}

absl::StatusOr<Block*> Pool::Find(size_t size, bool may_wait) {
  if (!IsWithinLimit(size)) return Exhausted("Free tensors, or raise its memory_limit.");
  if (Block* block = arena_.Take(size)) return block;
  absl::Status status = MakeSpare(arena_.BytesToExtend(size));
  if (!status.ok() && may_wait && arena_.IdleBytes() > 0) {
    TESSERA_RETURN_IF_ERROR(stream_.Synchronize());  // See Note [Stream order].
    while (!status.ok() && arena_.UnmapIdle(arena_.BytesToExtend(size) - arena_.spare_bytes())) {
      status = MakeSpare(arena_.BytesToExtend(size));
    }
  }
  TESSERA_RETURN_IF_ERROR(status);
  TESSERA_RETURN_IF_ERROR(arena_.Extend(size));
  return arena_.Take(size);
}

absl::StatusOr<Block*> Pool::FindAtAnyCost(size_t size) {
  for (; !guarded_.empty() && DropDoneGuards(*guarded_.front()); guarded_.pop_front()) {
    Recycle(guarded_.front());
  }
  if (Block* block = IsWithinLimit(size) ? arena_.Take(size) : nullptr) return block;
  Collect();
  absl::StatusOr<Block*> block = Find(size, false);
  if (!block.ok()) {
    ++stats_.alloc_retries;
    block = Find(size, true);
  }
  // The last resort is the only step that can make this slice wait for another.
  if (!block.ok() && !guarded_.empty() && ReclaimGuarded().ok()) {
    Collect();
    block = Find(size, true);
  }
  return block;
}

Block* Pool::AllocateUncached(size_t bytes, size_t size, std::string_view owner,
                              absl::Status& error) {
  const absl::StatusOr<Block*> block = FindAtAnyCost(size);
  if (block.ok()) return HandOut(*block, (*block)->is_small(), bytes, owner);
  error = At(name_, block.status());
  if (!absl::IsResourceExhausted(error)) return nullptr;
  ++stats_.ooms;
  const size_t in_use = stats_.current(PoolStats::kActiveBytes);
  error = Exhausted(name_, " is out of memory: ", owner, " asked for ", Bytes(size), ", with ",
                    Bytes(in_use), " in use, ", Bytes(arena_.held_bytes() - in_use), " cached and ",
                    Bytes(budget_.limit), " allowed. ", DescribeLiveBlocks(), " ",
                    block.status().message());
  return nullptr;
}

std::string Pool::DescribeLiveBlocks() const {
  std::vector<const Block*> live;
  arena_.ForEachTaken([&](const Block& block) {
    if (block.requested > 0) live.push_back(&block);
  });
  if (live.empty()) return "No block is live.";
  const size_t shown = std::min<size_t>(live.size(), 5);
  std::ranges::partial_sort(live, live.begin() + static_cast<ptrdiff_t>(shown),
                            std::ranges::greater(), &Block::size);
  std::string text = absl::StrCat("Largest live blocks (", live.size(), " in all):");
  for (size_t i = 0; i < shown; ++i) {
    absl::StrAppend(&text, " ", Bytes(live[i]->requested), " from ", live[i]->owner,
                    i + 1 < shown ? "," : ".");
  }
  return text;
}

absl::Status Pool::ReleaseAbove(size_t bytes, bool may_wait) {
  Collect();
  const size_t keep = arena_.RoundDownToPages(bytes);
  if (arena_.held_bytes() <= keep) return absl::OkStatus();
  const size_t excess = arena_.held_bytes() - keep;
  if (excess > arena_.spare_bytes() && arena_.IdleBytes() > 0 && (may_wait || stream_.IsIdle())) {
    TESSERA_RETURN_IF_ERROR(stream_.Synchronize());  // See Note [Stream order].
    arena_.UnmapIdle(excess - arena_.spare_bytes());
  }
  arena_.Release(std::min(excess, arena_.spare_bytes()));
  return absl::OkStatus();
}

absl::Status Pool::Trim() {
  // Most of the wait happens here, where it does not hold up the pool's other users.
  TESSERA_RETURN_IF_ERROR(stream_.Synchronize());
  const std::lock_guard lock(lock_);
  return ReleaseAbove(budget_.reserve, true);
}

absl::Status Pool::CheckFits(size_t limit) {
  Collect();
  const size_t in_use = stats_.current(PoolStats::kActiveBytes);
  const size_t occupied = arena_.held_bytes() - arena_.spare_bytes() - arena_.IdleBytes();
  if (in_use <= limit && occupied <= arena_.RoundUpToPages(limit)) return absl::OkStatus();
  return Refused(name_, " has ", Bytes(in_use), " in use on ", Bytes(occupied), " of pages. ",
                 DescribeLiveBlocks(), guarded_.empty() ? "" : " A copy from it is still running.",
                 " Release those tensors first.");
}

absl::Status Pool::SetBudget(Budget budget) {
  const size_t reserve = arena_.RoundDownToPages(budget.reserve);
  const Budget old = std::exchange(budget_, budget);
  if (arena_.held_bytes() >= reserve) {
    const bool shrinks = budget.limit < old.limit || budget.reserve < old.reserve;
    return shrinks ? ReleaseAbove(reserve, true) : absl::OkStatus();
  }
  const size_t missing = reserve - arena_.held_bytes();
  absl::Status status = MakeSpare(arena_.spare_bytes() + missing);
  // Mapping now spares the first ops that cost.
  if (status.ok() && !(status = arena_.Extend(missing)).ok()) arena_.Release(missing);
  if (status.ok()) return status;
  budget_ = old;
  if (!absl::IsResourceExhausted(status)) return At(name_, status);
  return Exhausted(name_, " cannot reserve ", Bytes(reserve), ": only ",
                   Bytes(arena_.held_bytes() + arena_.pages().FreeDeviceBytes()),
                   " is free for it. Lower its memory_limit or memory_reserve, or stop other ",
                   "users of the device.");
}

PoolStats Pool::Stats() {
  const std::lock_guard lock(lock_);
  if (!guarded_.empty()) Collect();
  return stats_;
}

void Pool::ResetPeaks() {
  const std::lock_guard lock(lock_);
  stats_.ResetPeaks();
}

size_t Pool::FreeDeviceBytes() {
  const std::lock_guard lock(lock_);
  return arena_.pages().FreeDeviceBytes();
}

}  // namespace tessera::internal
