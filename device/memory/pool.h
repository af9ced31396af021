// The memory of one logical device.
//
// Note [Stream order]: a block is freed when its last tensor is destroyed, which may be before the
// kernels that use it have run. That is safe, because the block's next user is queued behind them
// on the same stream. Two things are outside that order and so must wait. Unmapping a page waits
// for the pool's own stream. Use by another stream leaves an event on the block, called a guard,
// and the block is not reused before that event is done.
//
// Note [Pool locks]: `lock_` is a spin lock, so it is never held across a wait for a stream. To
// unmap pages, a thread withdraws them from the free list, waits without that lock, and then unmaps
// them. The thread holds `maintenance_` throughout. An allocation that finds no room takes
// `maintenance_` before it gives up, so it never fails only because another thread has withdrawn
// pages or lowered the limit temporarily.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "tessera/base/fork.h"
#include "tessera/base/spin_lock.h"
#include "tessera/device/backend.h"
#include "tessera/device/memory/arena.h"
#include "tessera/device/memory/evictable.h"

namespace tessera::internal {

struct Budget {
  bool operator==(const Budget&) const = default;

  size_t reserve = 0;
  size_t limit = 0;
};

// Every method is thread-safe.
class Pool {
 public:
  static constexpr size_t kAlignment = 256;

  // The budget starts at 0. `name` is for messages.
  static std::shared_ptr<Pool> Create(std::string name, std::shared_ptr<PageSource> pages,
                                      size_t page_bytes, std::shared_ptr<Stream> stream);
  ~Pool();

  // `bytes` is above 0, and `owner` outlives the buffer. Returns null and sets `error` on failure.
  BufferRef Allocate(size_t bytes, std::string_view owner, absl::Status& error) {
    const size_t size = RoundUp(bytes);
    std::unique_lock lock(lock_);
    Block* block = size <= kLargestCached ? cache_[size / kAlignment] : nullptr;
    if (block == nullptr || !IsWithinLimit(size)) [[unlikely]] {
      return AllocateUncached(std::move(lock), {bytes, owner}, &error);
    }
    cache_[size / kAlignment] = block->next_cached;
    CountCached<-1>(size);
    return HandOut(block, true, {bytes, owner});
  }
  // Like Allocate, for memory that the caller can do without. A null result is not counted as a
  // failed allocation. A loop gets the same addresses in each turn, in whatever order it frees its
  // blocks, so that a captured graph stays valid for them.
  BufferRef TryAllocate(size_t bytes, std::string_view owner) {
    return AllocateUncached(std::unique_lock(lock_), {bytes, owner}, nullptr);
  }

  // Keeps `buffer`, which is of this pool, from reuse until `event`, on another stream, is done.
  void Guard(const BufferRef& buffer, std::shared_ptr<Event> event);
  // Caches that are evicted before an allocation fails.
  EvictableList& caches() { return caches_; }

  // A limit that LowerLimit sets may still be rolled back. While the returned lock is held, other
  // threads' allocations wait instead of failing on that limit.
  std::unique_lock<std::recursive_mutex> BeginBudgetChange() {
    return std::unique_lock(maintenance_);
  }
  // Evicts caches as needed. Fails, naming the largest live blocks, if those still do not fit under
  // `limit`.
  absl::Status LowerLimit(size_t limit);
  // Takes the reserve from the device, and gives back what is idle above it. All or nothing.
  absl::Status SetBudget(Budget budget);
  // Gives idle pages above the reserve back to the device. Waits for the pool's own stream.
  absl::Status Trim();

  // Charges memory that a guest is about to allocate from the driver, if the limit allows it. The
  // pool releases the same amount of its reserve, so that the driver has that memory available.
  bool ChargeExternal(size_t bytes);
  // Adjusts the charge for guests' memory in either direction, ignoring the limit. Never waits.
  void CorrectExternal(int64_t bytes);

  // What the limit still allows.
  size_t Headroom();
  Budget budget();
  PoolStats Stats();
  void ResetPeaks();
  size_t FreeDeviceBytes();

 private:
  friend class BufferRef;

  // Freed blocks up to this size wait, unmerged, for a request of the same size.
  static constexpr size_t kLargestCached = size_t{64} << 10;

  struct Request {
    size_t bytes;
    std::string_view owner;
  };
  // Why a request found no room.
  enum class Shortage { kNone, kLimit, kFragmented, kDeviceFull, kDeviceError };
  struct Attempt {
    BufferRef buffer{};
    Shortage shortage = Shortage::kNone;
    size_t missing_bytes = 0;  // How many more bytes of spare pages are needed.
    absl::Status error{};      // For kDeviceError.
  };
  // nullopt means no deadline.
  using Deadline = std::optional<std::chrono::steady_clock::time_point>;

  Pool(std::string name, std::shared_ptr<PageSource> pages, size_t page_bytes,
       std::shared_ptr<Stream> stream);

  static size_t RoundUp(size_t bytes) { return (bytes + kAlignment - 1) & ~(kAlignment - 1); }

  void Free(Block* block) {
    // After a fork, a thread that no longer exists may hold the lock.
    if (process_.forked()) [[unlikely]] {
      return;
    }
    if (discards_) [[unlikely]] {
      pages_->Discard(block->address, block->size);
    }
    const std::lock_guard lock(lock_);
    if (block->size > kLargestCached || !block->guards.empty()) [[unlikely]] {
      FreeUncached(block);
      return;
    }
    TakeBack(block, true);
    Cache(block);
  }

  // These need `lock_`.

  bool IsWithinLimit(size_t more) const {
    return stats_.current(PoolStats::kActiveBytes) + more <= budget_.limit;
  }

  // In bytes: the pages that the pool keeps even when they are idle, and the most that it may hold.
  size_t PagesToKeep() const {
    return arena_.RoundDownToPages(budget_.reserve - std::min(budget_.reserve, external_bytes_));
  }
  size_t MostPages(size_t limit) const {
    return arena_.RoundUpToPages(limit - std::min(limit, external_bytes_));
  }

  template <int kChange>
  void CountCached(size_t size) {
    constexpr auto kCount = kChange > 0 ? &PoolStats::Add : &PoolStats::Subtract;
    (stats_.*kCount)(PoolStats::kInactiveSplit, true, 1);
    (stats_.*kCount)(PoolStats::kInactiveSplitBytes, true, static_cast<int64_t>(size));
  }

  // `small` equals block->is_small(). It is a parameter so that the fast path for cached blocks,
  // which are all small, can pass a constant.
  [[gnu::always_inline]] BufferRef HandOut(Block* block, bool small, Request request) {
    const auto size = static_cast<int64_t>(block->size);
    block->requested = request.bytes;
    block->owner = request.owner;
    stats_.Add(PoolStats::kAllocation, small, 1);
    stats_.Add(PoolStats::kAllocatedBytes, small, size);
    stats_.Add(PoolStats::kRequestedBytes, small, static_cast<int64_t>(request.bytes));
    stats_.Add(PoolStats::kActive, small, 1);
    stats_.Add(PoolStats::kActiveBytes, small, size);
    return BufferRef(block);
  }

  [[gnu::always_inline]] void TakeBack(Block* block, bool small) {
    stats_.Subtract(PoolStats::kAllocation, small, 1);
    stats_.Subtract(PoolStats::kAllocatedBytes, small, static_cast<int64_t>(block->size));
    stats_.Subtract(PoolStats::kRequestedBytes, small,
                    static_cast<int64_t>(std::exchange(block->requested, 0)));
  }

  void CountInactive(bool small, size_t size) {
    stats_.Subtract(PoolStats::kActive, small, 1);
    stats_.Subtract(PoolStats::kActiveBytes, small, static_cast<int64_t>(size));
  }

  [[gnu::always_inline]] void Cache(Block* block) {
    const size_t size = block->size;
    block->next_cached = std::exchange(cache_[size / kAlignment], block);
    CountInactive(true, size);
    CountCached<1>(size);
  }

  void FreeUncached(Block* block);
  void Recycle(Block* block);
  void Collect();
  Attempt Find(Request request);
  Attempt MakeSpare(size_t bytes);
  Attempt TakeReserve(size_t reserve);
  void CountExternal(int64_t bytes);
  absl::Status CheckFits(size_t limit);
  absl::Status DescribeShortage(Request request, const Attempt& attempt);
  std::string DescribeLiveBlocks() const;

  // These take `lock_` themselves, and may wait.

  BufferRef AllocateUncached(std::unique_lock<SpinLock> lock, Request request, absl::Status* error);
  Attempt MakeRoom(Request request, Attempt attempt);
  Attempt FindByMovingPages(Request request);
  bool ReclaimGuarded();
  absl::StatusOr<size_t> UnmapIdle(size_t bytes, Deadline deadline);
  absl::Status ReleaseAboveReserve(Deadline deadline);
  // Calls `is_enough` after each neighbour on the physical device has given up pages.
  void ReclaimFromNeighbours(bool wait_for_work, absl::FunctionRef<bool()> is_enough);

  SpinLock lock_;
  const ProcessStamp process_;
  const bool discards_;
  Budget budget_ ABSL_GUARDED_BY(lock_);
  // Memory that guests hold. The stats count it as in use.
  size_t external_bytes_ ABSL_GUARDED_BY(lock_) = 0;
  PoolStats stats_ ABSL_GUARDED_BY(lock_);
  Block* cache_[kLargestCached / kAlignment + 1] ABSL_GUARDED_BY(lock_) = {};
  std::deque<Block*> guarded_ ABSL_GUARDED_BY(lock_);
  const std::shared_ptr<PageSource> pages_;
  const std::shared_ptr<Stream> stream_;
  Arena arena_ ABSL_GUARDED_BY(lock_);
  // See Note [Pool locks]. The mutex is recursive because one Reconfigure may hold it for a pool
  // and also reclaim pages from that pool for a neighbour.
  std::recursive_mutex maintenance_;
  EvictableList caches_;
  const std::string name_;
};

}  // namespace tessera::internal
