// Pool: making room, from its own pages, its caches and its neighbours, and changing its budget.
// See Note [Pool locks].
#include <algorithm>
#include <thread>
#include <vector>

#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/config/units.h"
#include "tessera/device/memory/pool.h"

namespace tessera::internal {
namespace {

using Clock = std::chrono::steady_clock;

// The wait is bounded because a neighbour's stream may itself be waiting for the thread that wants
// its pages.
constexpr std::chrono::seconds kLongestWaitForNeighbour(5);
// Moving pages is retried, because other threads may take the pages that were just made spare.
constexpr int kMaxPageMoves = 16;

// Every pool in the process, so that one can ask those on its device for their idle pages.
class PoolRegistry {
 public:
  static PoolRegistry& Get() {
    static constinit MadeOnce<PoolRegistry> registry;
    return registry.Get();
  }

  void Add(const std::shared_ptr<Pool>& pool, const void* device) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= prune_at_) {
      std::erase_if(entries_, [](const Entry& entry) { return entry.pool.expired(); });
      prune_at_ = 2 * entries_.size() + 8;
    }
    entries_.push_back({pool, device, {}});
  }

  std::vector<std::shared_ptr<Pool>> PoolsOn(const void* device) {
    std::vector<std::shared_ptr<Pool>> pools;
    const std::lock_guard lock(mutex_);
    for (const Entry& entry : entries_) {
      if (entry.device != device || entry.process.forked()) continue;
      if (std::shared_ptr<Pool> pool = entry.pool.lock()) pools.push_back(std::move(pool));
    }
    return pools;
  }

 private:
  struct Entry {
    std::weak_ptr<Pool> pool;
    const void* device;
    ProcessStamp process;
  };

  ForkSafeMutex mutex_;
  std::vector<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  size_t prune_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

bool PollUntil(Clock::time_point deadline, absl::FunctionRef<bool()> condition) {
  while (!condition()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return true;
}

// Whether the work that is on the stream now has finished by the deadline.
absl::StatusOr<bool> Drain(Stream& stream, std::optional<Clock::time_point> deadline) {
  if (!deadline) {
    TESSERA_RETURN_IF_ERROR(stream.Synchronize());
    return true;
  }
  if (stream.IsIdle()) return true;
  if (Clock::now() >= *deadline) return false;
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> event, stream.Record());
  return PollUntil(*deadline, [&] { return event->IsDone(); });
}

}  // namespace

std::shared_ptr<Pool> Pool::Create(std::string name, std::shared_ptr<PageSource> pages,
                                   size_t page_bytes, std::shared_ptr<Stream> stream) {
  const void* device = pages->device_id();
  std::shared_ptr<Pool> pool(
      new Pool(std::move(name), std::move(pages), page_bytes, std::move(stream)));
  PoolRegistry::Get().Add(pool, device);
  return pool;
}

// Makes up to `bytes` of wholly free pages spare, and returns how much that was. The caller holds
// `maintenance_`.
absl::StatusOr<size_t> Pool::UnmapIdle(size_t bytes, Deadline deadline) {
  std::unique_lock lock(lock_);
  const std::vector<Block*> idle = arena_.WithdrawIdle(bytes);
  lock.unlock();
  if (idle.empty()) return 0;
  const absl::StatusOr<bool> drained = Drain(*stream_, deadline);  // See Note [Stream order].
  lock.lock();
  if (drained.value_or(false)) return arena_.Unmap(idle);
  arena_.Restore(idle);
  TESSERA_RETURN_IF_ERROR(drained.status());
  return 0;
}

absl::Status Pool::ReleaseAboveReserve(Deadline deadline) {
  const auto excess = [&] {
    return arena_.held_bytes() - std::min(arena_.held_bytes(), PagesToKeep());
  };
  std::unique_lock lock(lock_);
  Collect();
  arena_.Release(std::min(excess(), arena_.spare_bytes()));
  const size_t wanted = excess();
  lock.unlock();
  TESSERA_RETURN_IF_ERROR(UnmapIdle(wanted, deadline).status());
  lock.lock();
  arena_.Release(std::min(excess(), arena_.spare_bytes()));
  return absl::OkStatus();
}

// Without `wait_for_work`, only neighbours whose streams are idle give up pages. With it, this
// waits for the neighbours' queued work and, if that frees too little, evicts their caches too.
void Pool::ReclaimFromNeighbours(bool wait_for_work, absl::FunctionRef<bool()> is_enough) {
  const Clock::time_point deadline =
      Clock::now() + (wait_for_work ? kLongestWaitForNeighbour : std::chrono::seconds(0));
  const auto release = [&](Pool& neighbour) {
    std::unique_lock theirs(neighbour.maintenance_, std::defer_lock);
    if (!PollUntil(deadline, [&] { return theirs.try_lock(); })) return;
    neighbour.ReleaseAboveReserve(deadline).IgnoreError();
  };
  std::vector<std::shared_ptr<Pool>> neighbours = PoolRegistry::Get().PoolsOn(pages_->device_id());
  std::erase_if(neighbours, [&](const std::shared_ptr<Pool>& pool) {
    const auto held = static_cast<size_t>(pool->Stats().current(PoolStats::kReservedBytes));
    return pool.get() == this || held <= pool->budget().reserve;
  });
  for (const std::shared_ptr<Pool>& neighbour : neighbours) {
    release(*neighbour);
    if (is_enough()) return;
  }
  if (!wait_for_work) return;
  for (const std::shared_ptr<Pool>& neighbour : neighbours) {
    if (!neighbour->caches_.EvictAll()) continue;
    release(*neighbour);
    if (is_enough()) return;
  }
}

// Puts guarded blocks back in stream order, by making the pool's own stream wait for their guards.
// Returns whether there were any.
bool Pool::ReclaimGuarded() {
  const std::lock_guard maintenance(maintenance_);
  std::unique_lock lock(lock_);
  const std::deque<Block*> blocks = std::exchange(guarded_, {});
  lock.unlock();
  absl::Status status;
  for (const Block* block : blocks) {
    for (const auto& event : block->guards) status.Update(stream_->WaitFor(event));
  }
  lock.lock();
  for (Block* block : blocks) {
    if (status.ok()) block->guards.clear();
    if (block->guards.empty()) {
      Recycle(block);
    } else {
      guarded_.push_back(block);
    }
  }
  return status.ok() && !blocks.empty();
}

// Moves the pool's own idle pages to where the request needs them.
Pool::Attempt Pool::FindByMovingPages(Request request) {
  const std::lock_guard maintenance(maintenance_);
  for (int moves = 0;; ++moves) {
    std::unique_lock lock(lock_);
    Attempt attempt = Find(request);
    lock.unlock();
    if (attempt.missing_bytes == 0 || moves == kMaxPageMoves) return attempt;
    const absl::StatusOr<size_t> unmapped = UnmapIdle(attempt.missing_bytes, std::nullopt);
    if (!unmapped.ok()) return {.shortage = Shortage::kDeviceError, .error = unmapped.status()};
    if (*unmapped == 0) return attempt;
  }
}

// Tries the remedies in the order of their cost. Only the last two can wait for another slice.
Pool::Attempt Pool::MakeRoom(Request request, Attempt attempt) {
  const auto is_over = [&] { return attempt.buffer || attempt.shortage == Shortage::kDeviceError; };
  const auto find = [&] {
    const std::lock_guard lock(lock_);
    attempt = Find(request);
    return is_over();
  };
  const auto find_by_moving_pages = [&] {
    attempt = FindByMovingPages(request);
    return is_over();
  };
  if (attempt.shortage == Shortage::kDeviceFull) ReclaimFromNeighbours(false, find);
  if (is_over() || find_by_moving_pages() || request.bytes > budget().limit) return attempt;
  for (std::shared_ptr<Evictable>& cache : caches_.InOrder()) {
    // Drop each reference after use, or it would keep alive memory that a later eviction frees.
    if (std::exchange(cache, nullptr)->Evict() && find_by_moving_pages()) return attempt;
  }
  if (ReclaimGuarded() && find_by_moving_pages()) return attempt;
  if (attempt.shortage == Shortage::kDeviceFull) ReclaimFromNeighbours(true, find_by_moving_pages);
  return attempt;
}

absl::Status Pool::Trim() {
  caches_.EvictAll(Evictable::Cost::kRebuild);
  // Copies out of this pool's blocks may finish meanwhile, which frees those too.
  TESSERA_RETURN_IF_ERROR(stream_->Synchronize());
  const std::lock_guard maintenance(maintenance_);
  return ReleaseAboveReserve(std::nullopt);
}

absl::Status Pool::LowerLimit(size_t limit) {
  const std::lock_guard maintenance(maintenance_);
  const auto try_to_lower = [&] {
    const std::lock_guard lock(lock_);
    TESSERA_RETURN_IF_ERROR(CheckFits(limit));
    budget_.limit = limit;
    return absl::OkStatus();
  };
  absl::Status status = try_to_lower();
  for (std::shared_ptr<Evictable>& cache : caches_.InOrder()) {
    if (!status.ok() && std::exchange(cache, nullptr)->Evict()) status = try_to_lower();
  }
  return status;
}

void Pool::CountExternal(int64_t bytes) {
  external_bytes_ += bytes;
  for (const PoolStats::Stat stat : {PoolStats::kAllocatedBytes, PoolStats::kRequestedBytes,
                                     PoolStats::kActiveBytes, PoolStats::kReservedBytes}) {
    if (bytes > 0) {
      stats_.Add(stat, false, bytes);
    } else {
      stats_.Subtract(stat, false, -bytes);
    }
  }
}

bool Pool::ChargeExternal(size_t bytes) {
  const std::lock_guard maintenance(maintenance_);
  const auto try_to_charge = [&] {
    const std::lock_guard lock(lock_);
    if (bytes > budget_.limit || !CheckFits(budget_.limit - bytes).ok()) return false;
    CountExternal(static_cast<int64_t>(bytes));
    return true;
  };
  bool charged = try_to_charge();
  for (std::shared_ptr<Evictable>& cache : caches_.InOrder()) {
    if (charged || bytes > budget().limit) break;
    if (std::exchange(cache, nullptr)->Evict()) charged = try_to_charge();
  }
  if (!charged) {
    const std::lock_guard lock(lock_);
    ++stats_.ooms;
    return false;
  }
  // If the device has failed, the guest's own call will say so.
  ReleaseAboveReserve(std::nullopt).IgnoreError();
  return true;
}

void Pool::CorrectExternal(int64_t bytes) {
  const std::lock_guard lock(lock_);
  CountExternal(bytes);
  // Another process may have taken the memory meanwhile. Then the pool grows when it needs to.
  if (bytes < 0) TakeReserve(PagesToKeep());
}

Pool::Attempt Pool::TakeReserve(size_t reserve) {
  if (arena_.held_bytes() >= reserve) return {};
  const size_t missing = reserve - arena_.held_bytes();
  Attempt attempt = MakeSpare(arena_.spare_bytes() + missing);
  if (attempt.shortage != Shortage::kNone) return attempt;
  // Map the pages now, so that the first ops do not pay for it.
  absl::Status status = arena_.Extend(missing);
  if (status.ok()) return {};
  arena_.Release(missing);
  return {.shortage = Shortage::kDeviceError, .error = std::move(status)};
}

absl::Status Pool::SetBudget(Budget budget) {
  const std::lock_guard maintenance(maintenance_);
  std::unique_lock lock(lock_);
  const Budget old = std::exchange(budget_, budget);
  const size_t reserve = PagesToKeep();
  lock.unlock();

  Attempt attempt;
  const auto take_reserve = [&] {
    const std::lock_guard relock(lock_);
    attempt = TakeReserve(reserve);
    return attempt.shortage != Shortage::kDeviceFull;
  };
  if (!take_reserve()) ReclaimFromNeighbours(true, take_reserve);
  if (attempt.shortage == Shortage::kNone) {
    // LowerLimit may have set the new limit already.
    const bool shrinks = budget.limit <= old.limit || budget.reserve < old.reserve;
    return shrinks ? ReleaseAboveReserve(std::nullopt) : absl::OkStatus();
  }

  lock.lock();
  budget_ = old;
  if (!attempt.error.ok() && !absl::IsResourceExhausted(attempt.error)) {
    return At(name_, attempt.error);
  }
  const size_t available = arena_.held_bytes() + pages_->FreeDeviceBytes();
  return Exhausted(name_, " cannot reserve ", FormatBytes(static_cast<int64_t>(reserve)), ": only ",
                   FormatBytes(static_cast<int64_t>(available)),
                   " is free for it. Lower its memory_limit or memory_reserve, or stop other ",
                   "users of the device.");
}

}  // namespace tessera::internal
