#include "tessera/device/registry/entry.h"

#include <nlohmann/json.hpp>

namespace tessera::internal::registry {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Slice, label, physical_device, uuid, emulated,
                                                pending, device_bytes, device_overhead_bytes,
                                                device_sm_count, device_sm_granularity,
                                                device_sm_groups, limit_bytes, reserve_bytes,
                                                sm_count_asked, sm_count, sm_groups, cores,
                                                used_bytes, peak_bytes, failed_allocations,
                                                busy_microseconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Member, id, used_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ResizeRequest, id, label, limit_bytes,
                                                reserve_bytes, is_taken, is_answered, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Entry, pid, process, is_run, mps_folder, slices,
                                                members, resize)

namespace {

// The upper bound lets thousands of sizes be summed without overflow.
bool IsSize(int64_t bytes) { return bytes >= 0 && bytes <= int64_t{1} << 48; }

bool AreBelow(const std::vector<int>& numbers, int end) {
  return std::ranges::all_of(numbers, [&](int number) { return number >= 0 && number < end; });
}

bool IsPlausible(const Slice& slice) {
  const int64_t sizes[] = {slice.device_bytes, slice.device_overhead_bytes,
                           slice.limit_bytes,  slice.reserve_bytes,
                           slice.used_bytes,   slice.peak_bytes};
  return std::ranges::all_of(sizes, IsSize) && AreBelow(slice.sm_groups, 256) &&
         AreBelow({slice.device_sm_groups, slice.device_sm_granularity}, 256) &&
         AreBelow({slice.device_sm_count, slice.sm_count, slice.sm_count_asked}, 1 << 20) &&
         AreBelow(slice.cores, 1 << 20) &&
         slice.device_sm_groups * slice.device_sm_granularity <= slice.device_sm_count &&
         (slice.device_sm_groups == 0) == (slice.device_sm_granularity == 0);
}

bool IsPlausible(const Entry& entry) {
  constexpr size_t kMaxEntryItems = 16384;
  return entry.pid > 0 && entry.slices.size() <= kMaxEntryItems &&
         entry.members.size() <= kMaxEntryItems && !(entry.is_run && entry.slices.empty()) &&
         std::ranges::all_of(entry.slices, [](const Slice& slice) { return IsPlausible(slice); }) &&
         std::ranges::all_of(entry.members, IsSize, &Member::used_bytes);
}

}  // namespace

std::string ToText(const Entry& entry) {
  return nlohmann::json(entry).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<Entry> FromText(std::string_view text) {
  try {
    auto entry = nlohmann::json::parse(text).get<Entry>();
    if (IsPlausible(entry)) return entry;
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace tessera::internal::registry
