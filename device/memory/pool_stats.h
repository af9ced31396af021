#pragma once

#include <algorithm>
#include <cstdint>

#include "tessera/device/platform.h"

namespace tessera::internal {

// A pool's counters, with the names and meanings of torch.cuda.memory_stats.
class PoolStats {
 public:
  enum Stat {
    kAllocation,  // Blocks that tensors hold.
    kAllocatedBytes,
    kRequestedBytes,  // Before rounding.
    kActive,          // Blocks that tensors hold or that another stream may still touch.
    kActiveBytes,
    kInactiveSplit,  // Free blocks that share a page with another block.
    kInactiveSplitBytes,
    kReservedBytes,
    kStatCount
  };
  // Blocks up to this size, and pages that hold such a block, count as "small_pool".
  static constexpr size_t kSmallBytes = size_t{1} << 20;

  void Add(Stat stat, bool small, int64_t amount) {
    counters_[kAll][stat].Add(amount);
    counters_[small ? kSmall : kLarge][stat].Add(amount);
  }
  void Subtract(Stat stat, bool small, int64_t amount) {
    counters_[kAll][stat].below_peak += amount;
    counters_[small ? kSmall : kLarge][stat].below_peak += amount;
  }
  void Reclassify(Stat stat, bool to_small, int64_t amount) {
    counters_[to_small ? kLarge : kSmall][stat].below_peak += amount;
    counters_[to_small ? kSmall : kLarge][stat].Add(amount);
  }

  int64_t current(Stat stat) const { return counters_[kAll][stat].current(); }
  int64_t peak(Stat stat) const { return counters_[kAll][stat].peak; }
  void ResetPeaks();
  DeviceStats ToMap() const;

  int64_t alloc_retries = 0;
  int64_t ooms = 0;
  int64_t device_allocs = 0;
  int64_t device_frees = 0;

 private:
  enum Class { kAll, kSmall, kLarge, kClassCount };
  // Stores the distance below the peak instead of the current value, so that one subtraction both
  // updates the count and detects a new peak.
  struct Counter {
    void Add(int64_t amount) {
      total += amount;
      if ((below_peak -= amount) < 0) [[unlikely]]
        RaisePeak();
    }
    [[gnu::cold]] void RaisePeak();
    int64_t current() const { return peak - below_peak; }

    int64_t below_peak = 0;
    int64_t total = 0;
    int64_t peak = 0;
  };

  Counter counters_[kClassCount][kStatCount];
};

}  // namespace tessera::internal
