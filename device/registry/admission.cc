#include "tessera/device/registry/admission.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "tessera/base/status.h"
#include "tessera/config/selection.h"
#include "tessera/config/units.h"
#include "tessera/device/sm_partition.h"

namespace tessera::internal::registry {
namespace {

using Slices = std::vector<Slice*>;

std::string NameOf(const Slice& slice) {
  return slice.physical_device.substr(slice.physical_device.find(':') + 1);
}

SmPartition PartitionOf(const Slice& slice) {
  return {slice.device_sm_count, slice.device_sm_granularity, slice.device_sm_groups};
}

// Lists the other processes' slices on the device of `wanted`, for an error message. `describe`
// returns what a slice holds, or "" to leave the slice out.
std::string ListHolders(const Slice& wanted, const std::vector<Entry>& others,
                        absl::FunctionRef<std::string(const Slice&)> describe) {
  constexpr size_t kMaxListed = 12;
  std::vector<std::string> holders;
  for (const Entry& entry : others) {
    for (const Slice& slice : entry.slices) {
      const std::string held = slice.uuid == wanted.uuid ? describe(slice) : "";
      if (!held.empty()) holders.push_back(DescribeHolder(entry, slice) + " holds " + held);
    }
  }
  if (holders.size() > kMaxListed) {
    holders.resize(kMaxListed);
    holders.emplace_back("and more that tessera stats lists");
  }
  return absl::StrJoin(holders, ", ");
}

absl::Status AdmitMemory(const Slices& wanted, const std::vector<Entry>& others) {
  const Slice& device = *wanted.front();
  int64_t reserves = 0;
  for (const Slice* slice : wanted) reserves += slice->reserve_bytes;
  const int64_t held = HeldMemory(device, others);
  const int64_t left =
      std::max<int64_t>(0, device.device_bytes - device.device_overhead_bytes - held);
  if (held == 0 || reserves <= left) return absl::OkStatus();
  const auto describe = [](const Slice& slice) { return FormatBytes(slice.held_bytes()); };
  return Exhausted("Cannot reserve ", FormatBytes(reserves), " of ", NameOf(device), ", where ",
                   FormatBytes(left), " is left: ", ListHolders(device, others, describe),
                   ". Reserve less, shrink one of those with tessera resize, or end it.");
}

absl::Status AdmitCores(const Slices& wanted, const std::vector<Entry>& others) {
  std::vector<int> cores;
  for (const Slice* slice : wanted)
    cores.insert(cores.end(), slice->cores.begin(), slice->cores.end());
  std::ranges::sort(cores);
  const std::string holders = ListHolders(*wanted.front(), others, [&](const Slice& slice) {
    const bool overlaps = std::ranges::find_first_of(slice.cores, cores) != slice.cores.end();
    return overlaps ? "cores " + FormatNumberList(slice.cores) : "";
  });
  if (holders.empty()) return absl::OkStatus();
  return Exhausted("Cannot have cores ", FormatNumberList(cores), ": ", holders,
                   ". Choose other cores, or end that process.");
}

absl::Status AdmitSms(const Slices& wanted, const std::vector<Entry>& others) {
  const Slice& device = *wanted.front();
  const SmPartition partition = PartitionOf(device);
  SmSet free = partition.WholeCard().sms & ~HeldSms(device, others);
  Slices askers;
  std::vector<int> asked;
  for (Slice* slice : wanted) {
    free &= ~ToSmSet(slice->sm_groups);
    if (slice->sm_count_asked == 0 || !slice->sm_groups.empty()) continue;
    askers.push_back(slice);
    asked.push_back(slice->sm_count_asked);
  }
  // A card whose driver could not start has no SM figures. Opening the card reports the reason.
  if (askers.empty() || device.device_sm_count == 0) return absl::OkStatus();
  const std::optional<std::vector<SmSet>> chosen = partition.Choose(asked, free);
  if (!chosen) {
    const std::string holders = ListHolders(device, others, [](const Slice& slice) {
      return slice.sm_groups.empty() ? "" : absl::StrCat(slice.sm_count, " SMs");
    });
    return Exhausted("Cannot grant ", absl::StrJoin(asked, " + "), " SMs of ", NameOf(device),
                     ", where ", CountSms(device, free), " of ", device.device_sm_count,
                     " are left", holders.empty() ? "" : ": ", holders,
                     ". Ask for fewer, or end a process that holds them.");
  }
  for (size_t i = 0; i < askers.size(); ++i) {
    askers[i]->sm_groups = ToGroups((*chosen)[i]);
    askers[i]->sm_count = CountSms(device, (*chosen)[i]);
  }
  return absl::OkStatus();
}

}  // namespace

Slice ToSlice(const LogicalDevice& logical, const PhysicalDevice& physical) {
  // In the registry an empty UUID means the CPU, so any other device without a UUID, such as an
  // app's own type, is identified by its name.
  const bool lacks_uuid = physical.uuid.empty() && physical.type != "CPU";
  return {.label = logical.label,
          .physical_device = physical.name,
          .uuid = lacks_uuid ? physical.name : physical.uuid,
          .emulated = physical.emulated,
          .device_bytes = physical.memory_bytes,
          .device_overhead_bytes = physical.driver_overhead_bytes,
          .device_sm_count = physical.sm_count,
          .device_sm_granularity = physical.sm_granularity,
          .device_sm_groups = physical.sm_groups,
          .limit_bytes = logical.memory_limit_bytes.value_or(0),
          // With `reserves_free_memory` the reserve is whatever memory is free, so it always fits.
          .reserve_bytes = logical.reserves_free_memory ? 0 : logical.memory_reserve_bytes,
          .sm_count_asked = logical.sm_count_asked,
          .sm_count = logical.sm_count,
          .cores = logical.owns_cores ? logical.cores : std::vector<int>()};
}

std::vector<Slice> ToSlices(const std::vector<LogicalDevice>& devices, const Machine& machine) {
  std::vector<Slice> slices;
  slices.reserve(devices.size());
  for (const LogicalDevice& logical : devices) {
    slices.push_back(ToSlice(logical, *std::ranges::find(machine.devices, logical.physical_device,
                                                         &PhysicalDevice::name)));
  }
  return slices;
}

absl::Status Admit(std::vector<Slice>& wanted, const std::vector<Entry>& others) {
  std::map<std::string, Slices> by_device;
  for (Slice& slice : wanted) by_device[slice.uuid].push_back(&slice);
  for (const auto& [uuid, slices] : by_device) {
    TESSERA_RETURN_IF_ERROR(AdmitMemory(slices, others));
    TESSERA_RETURN_IF_ERROR(AdmitCores(slices, others));
    TESSERA_RETURN_IF_ERROR(AdmitSms(slices, others));
  }
  return absl::OkStatus();
}

int64_t HeldMemory(const Slice& slice, const std::vector<Entry>& others) {
  int64_t held = 0;
  for (const Entry& entry : others) {
    bool has_context = false;
    for (const Slice& theirs : entry.slices) {
      if (theirs.uuid != slice.uuid) continue;
      held += theirs.held_bytes();
      has_context = true;
    }
    if (has_context) held += slice.device_overhead_bytes;
  }
  return held;
}

SmSet HeldSms(const Slice& slice, const std::vector<Entry>& others) {
  SmSet held;
  for (const Entry& entry : others) {
    for (const Slice& theirs : entry.slices) {
      if (theirs.uuid == slice.uuid) held |= ToSmSet(theirs.sm_groups);
    }
  }
  return held;
}

SmSet ToSmSet(const std::vector<int>& groups) {
  SmSet sms;
  for (const int group : groups) sms.set(group);
  return sms;
}

std::vector<int> ToGroups(const SmSet& sms) {
  std::vector<int> groups;
  for (size_t i = 0; i < sms.size(); ++i) {
    if (sms[i]) groups.push_back(static_cast<int>(i));
  }
  return groups;
}

int CountSms(const Slice& slice, const SmSet& sms) {
  return PartitionOf(slice).AssignmentOf(sms, 0).sm_count;
}

std::string DescribeHolder(const Entry& entry, const Slice& slice) {
  return absl::StrCat(slice.label.empty() ? "a slice without a label" : slice.label, " (",
                      entry.process, ", pid ", entry.pid, ")");
}

}  // namespace tessera::internal::registry
