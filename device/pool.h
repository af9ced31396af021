// The memory of one logical device.
//
// Note [Stream order]: a block is freed when its last tensor goes, which may be before the kernels
// that use it have run. That is safe, because whatever gets the block next is queued behind them on
// the same stream. Two things break that order and so must wait: unmapping a page, which waits for
// the pool's own stream, and use by another stream, which leaves a guard on the block.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "tessera/base/spin_lock.h"
#include "tessera/device/arena.h"

namespace tessera::internal {

struct Budget {
  bool operator==(const Budget&) const = default;

  size_t reserve = 0;
  size_t limit = 0;
};

class Pool {
 public:
  static constexpr size_t kAlignment = 256;

  // Holds all other users of the pool off, so that a check stays true until it is acted on.
  class Locked {
   public:
    explicit Locked(Pool& pool) : pool_(pool), lock_(pool.lock_) {}

    Budget budget() const { return pool_.budget_; }
    // Fails, naming the blocks in the way, if they would not fit under `limit`.
    absl::Status CheckFits(size_t limit) { return pool_.CheckFits(limit); }
    // Takes the reserve from the device, and gives back what is idle above it. All or nothing.
    absl::Status SetBudget(Budget budget) { return pool_.SetBudget(budget); }
    void ReleaseIdle() { pool_.ReleaseAbove(pool_.budget_.reserve, true).IgnoreError(); }

   private:
    Pool& pool_;
    std::unique_lock<SpinLock> lock_;
  };

  // The budget starts at 0. `name` is for messages. `stream` must outlive the pool.
  Pool(std::string name, std::unique_ptr<PageSource> pages, size_t page_bytes, Stream& stream);
  ~Pool();

  // `bytes` is above 0, and `owner` outlives the block. Returns null and sets `error` on failure.
  Block* Allocate(size_t bytes, std::string_view owner, absl::Status& error) {
    const std::lock_guard lock(lock_);
    const size_t size = (bytes + kAlignment - 1) & ~(kAlignment - 1);
    Block* block = size <= kLargestCached ? cache_[size / kAlignment] : nullptr;
    if (block == nullptr || !IsWithinLimit(size)) [[unlikely]]
      return AllocateUncached(bytes, size, owner, error);
    cache_[size / kAlignment] = block->next_cached;
    CountCached<-1>(size);
    return HandOut(block, true, bytes, owner);
  }

  void Free(Block* block) {
    const std::lock_guard lock(lock_);
    if (block->size > kLargestCached || !block->guards.empty()) [[unlikely]]
      return FreeUncached(block);
    TakeBack(block, true);
    Cache(block);
  }

  // Keeps `block` from reuse until `event`, on another stream, is done.
  void Guard(Block* block, std::shared_ptr<Event> event);
  // Gives idle pages above the reserve back to the device. Waits for the pool's own stream.
  absl::Status Trim();

  // What the limit still allows.
  size_t Headroom() {
    const std::lock_guard lock(lock_);
    return budget_.limit - stats_.current(PoolStats::kActiveBytes);
  }
  size_t limit() {
    const std::lock_guard lock(lock_);
    return budget_.limit;
  }
  PoolStats Stats();
  void ResetPeaks();
  size_t FreeDeviceBytes();

 private:
  // Freed blocks up to this size wait, unmerged, for a request of the same size.
  static constexpr size_t kLargestCached = size_t{64} << 10;

  bool IsWithinLimit(size_t more) const {
    return stats_.current(PoolStats::kActiveBytes) + more <= budget_.limit;
  }

  template <int kChange>
  void CountCached(size_t size) {
    constexpr auto kCount = kChange > 0 ? &PoolStats::Add : &PoolStats::Subtract;
    (stats_.*kCount)(PoolStats::kInactiveSplit, true, 1);
    (stats_.*kCount)(PoolStats::kInactiveSplitBytes, true, static_cast<int64_t>(size));
  }

  // `small` is the block's, and a constant where it is cached.
  [[gnu::always_inline]] Block* HandOut(Block* block, bool small, size_t bytes,
                                        std::string_view owner) {
    const auto size = static_cast<int64_t>(block->size);
    block->requested = bytes;
    block->owner = owner;
    stats_.Add(PoolStats::kAllocation, small, 1);
    stats_.Add(PoolStats::kAllocatedBytes, small, size);
    stats_.Add(PoolStats::kRequestedBytes, small, static_cast<int64_t>(bytes));
    stats_.Add(PoolStats::kActive, small, 1);
    stats_.Add(PoolStats::kActiveBytes, small, size);
    return block;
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

  Block* AllocateUncached(size_t bytes, size_t size, std::string_view owner, absl::Status& error);
  void FreeUncached(Block* block);
  void Recycle(Block* block);
  absl::StatusOr<Block*> FindAtAnyCost(size_t size);
  absl::StatusOr<Block*> Find(size_t size, bool may_wait);
  absl::Status MakeSpare(size_t bytes);
  void Collect();
  absl::Status ReclaimGuarded();
  absl::Status ReleaseAbove(size_t bytes, bool may_wait);
  void ReclaimFromNeighbours();
  absl::Status CheckFits(size_t limit);
  absl::Status SetBudget(Budget budget);
  std::string DescribeLiveBlocks() const;

  SpinLock lock_;
  Budget budget_;
  PoolStats stats_;
  Block* cache_[kLargestCached / kAlignment + 1] = {};
  std::deque<Block*> guarded_;
  Arena arena_;
  Stream& stream_;
  const std::string name_;
};

}  // namespace tessera::internal
