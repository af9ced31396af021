#include "tessera/device/memory/pool_stats.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace tessera::internal {

void PoolStats::Gauge::MovePeakToCurrent() { peak -= std::exchange(below_peak, 0); }

void PoolStats::ResetPeaks() {
  for (int stat = 0; stat < kStatCount; ++stat) {
    all_[stat].MovePeakToCurrent();
    small_[stat].gauge.MovePeakToCurrent();
    large_[stat].gauge.MovePeakToCurrent();
  }
}

DeviceStats PoolStats::ToMap() const {
  static constexpr const char* kStats[kStatCount] = {
      "allocation",   "allocated_bytes", "requested_bytes",      "active",
      "active_bytes", "inactive_split",  "inactive_split_bytes", "reserved_bytes"};
  DeviceStats map;
  const auto put = [&](const std::string& key, int64_t value) {
    map[key] = static_cast<double>(value);
  };
  const auto put_counter = [&](int stat, const char* size_class, const Counter& counter) {
    const std::string prefix = absl::StrCat(kStats[stat], ".", size_class, ".");
    put(prefix + "current", counter.gauge.current());
    put(prefix + "peak", counter.gauge.peak);
    put(prefix + "allocated", counter.total);
    put(prefix + "freed", counter.total - counter.gauge.current());
  };
  for (int stat = 0; stat < kStatCount; ++stat) {
    const int64_t total = small_[stat].total + large_[stat].total - reclassified_[stat];
    put_counter(stat, "all", {all_[stat], total});
    put_counter(stat, "small_pool", small_[stat]);
    put_counter(stat, "large_pool", large_[stat]);
  }
  put("num_alloc_retries", alloc_retries);
  put("num_ooms", ooms);
  put("num_device_alloc", device_allocs);
  put("num_device_free", device_frees);
  return map;
}

}  // namespace tessera::internal
