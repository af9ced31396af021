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
    all_[stat].Add(amount);
    SizeClass(stat, small).Add(amount);
  }
  void Subtract(Stat stat, bool small, int64_t amount) {
    all_[stat].Subtract(amount);
    SizeClass(stat, small).gauge.Subtract(amount);
  }
  void Reclassify(Stat stat, bool to_small, int64_t amount) {
    SizeClass(stat, !to_small).gauge.Subtract(amount);
    SizeClass(stat, to_small).Add(amount);
    reclassified_[stat] += amount;
  }

  int64_t current(Stat stat) const { return all_[stat].current(); }
  int64_t peak(Stat stat) const { return all_[stat].peak; }
  void ResetPeaks();
  DeviceStats ToMap() const;

  int64_t alloc_retries = 0;
  int64_t ooms = 0;
  int64_t device_allocs = 0;
  int64_t device_frees = 0;

 private:
  // Stores the distance below the peak instead of the current value, so that one subtraction both
  // updates the count and detects a new peak.
  struct Gauge {
    void Add(int64_t amount) {
      if ((below_peak -= amount) < 0) [[unlikely]]
        MovePeakToCurrent();
    }
    void Subtract(int64_t amount) { below_peak += amount; }
    [[gnu::cold]] void MovePeakToCurrent();
    int64_t current() const { return peak - below_peak; }

    int64_t below_peak = 0;
    int64_t peak = 0;
  };
  struct Counter {
    void Add(int64_t amount) {
      total += amount;
      gauge.Add(amount);
    }

    Gauge gauge;
    int64_t total = 0;
  };

  Counter& SizeClass(Stat stat, bool small) { return small ? small_[stat] : large_[stat]; }

  // Stores dominate the cost of an allocation, so the total over both classes is not kept. It is
  // the sum of theirs, less what has only moved from one to the other.
  Gauge all_[kStatCount];
  Counter small_[kStatCount];
  Counter large_[kStatCount];
  int64_t reclassified_[kStatCount] = {};
};

}  // namespace tessera::internal
