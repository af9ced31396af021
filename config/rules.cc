#include "tessera/config/rules.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/config/device_spec.h"
#include "tessera/config/selection.h"

namespace tessera::internal {
namespace {

absl::Status CheckMemory(const PhysicalDevice& device, const VirtualDevice& slice) {
  const int64_t usable = device.memory_bytes - device.driver_overhead_bytes;
  if (!slice.memory_limit && device.type != "CPU") {
    return Invalid("a virtual ", device.type,
                   " needs a memory limit. Set memory_limit, for example to 1GiB or 25%.");
  }
  const int64_t limit = slice.memory_limit.value_or(usable).BytesOf(device.memory_bytes);
  if (limit <= 0) {
    return Invalid("the memory limit is ", slice.memory_limit.value_or(usable).ToString(),
                   ". Set memory_limit above 0.");
  }
  if (limit > usable) {
    return Invalid("the memory limit of ", FormatBytes(limit), " is more than the device has. ",
                   "At most ", FormatBytes(usable), " (", usable >> 20, " MiB) fits",
                   limit >> 20 > usable / 1024 ? "; note that a bare number counts MiB." : ".");
  }
  const int64_t reserve = slice.memory_reserve.value_or(limit).BytesOf(device.memory_bytes);
  if (reserve < 0 || reserve > limit) {
    return Invalid("the memory_reserve of ", FormatBytes(reserve), " is outside the memory limit. ",
                   "Set it from 0 to ", FormatBytes(limit), ".");
  }
  return absl::OkStatus();
}

absl::Status CheckSlice(const PhysicalDevice& device, const VirtualDevice& slice) {
  TESSERA_RETURN_IF_ERROR(CheckLabel(slice.label));
  TESSERA_RETURN_IF_ERROR(CheckMemory(device, slice));
  if (device.type == "CPU") {
    if (slice.priority || slice.ordinal) {
      return Invalid(slice.priority ? "priority" : "ordinal",
                     " does not apply to CPUs. Remove it.");
    }
  } else if (!slice.cores.empty()) {
    return Invalid("cores applies to CPUs only. On a GPU, use sm_count.");
  }
  if (slice.sm_count && device.type != "GPU") {
    return Invalid("sm_count applies to GPUs only. On a CPU, use cores.");
  }
  if (slice.sm_count.value_or(1) < 1) {
    return Invalid("sm_count is ", *slice.sm_count, ". Give 1 or more, or leave it out to share.");
  }
  if (slice.ordinal.value_or(0) < 0) {
    return Invalid("the ordinal is ", *slice.ordinal, ". Give 0 or more.");
  }
  for (const int core : slice.cores) {
    if (!std::ranges::binary_search(device.cores, core)) {
      return Invalid("this process may not use core ", core, ". Choose among ",
                     FormatNumberList(device.cores), ".");
    }
  }
  return absl::OkStatus();
}

absl::Status Override(const PhysicalDevice& device, const DeviceConfig& entry,
                      DeviceConfig& current) {
  if (entry.visible) current.visible = entry.visible;
  if (entry.order) current.order = entry.order;
  if (!entry.virtual_devices.empty()) {
    TESSERA_RETURN_IF_ERROR(CheckVirtualDevices(device, entry.virtual_devices));
    current.virtual_devices = entry.virtual_devices;
  }
  if (entry.memory_growth) {
    TESSERA_RETURN_IF_ERROR(CheckGrowthIsSettable(device, current));
    current.memory_growth = entry.memory_growth;
  }
  if (current.origin.empty() || !entry.virtual_devices.empty()) current.origin = entry.origin;
  return absl::OkStatus();
}

absl::Status CheckAllOrNone(const DeviceConfig& entry, std::string_view name,
                            std::optional<int> VirtualDevice::* field) {
  const auto set = std::ranges::count_if(entry.virtual_devices, [&](const VirtualDevice& slice) {
    return (slice.*field).has_value();
  });
  if (set == 0 || set == std::ssize(entry.virtual_devices)) return absl::OkStatus();
  return At(entry.origin, Invalid(name, " is set on only some virtual devices of ", entry.name,
                                  ". Set it on all of them, or on none."));
}

}  // namespace

absl::Status CheckLabel(const std::string& label) {
  if (label.empty()) return absl::OkStatus();
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (label.size() > 64 || !std::ranges::all_of(label, plain)) {
    return Invalid("the label ", Quoted(label), " is not usable in a scope. Use up to 64 ASCII ",
                   "letters, digits, dots, dashes and underscores.");
  }
  if (DeviceSpec::Parse(label).ok()) {
    return Invalid("the label ", Quoted(label), " reads as a device name. Choose another.");
  }
  return absl::OkStatus();
}

absl::Status CheckVirtualDevices(const PhysicalDevice& device,
                                 const std::vector<VirtualDevice>& slices) {
  if (device.from_plugin) {
    return Error(absl::StatusCode::kUnimplemented, ShortName(device),
                 " cannot be split into virtual devices: its plug-in manages its memory and its ",
                 "streams. Use it whole, or split a GPU or the CPU.");
  }
  if (!device.splittable) {
    return Error(absl::StatusCode::kUnimplemented, ShortName(device),
                 " cannot be split into virtual devices: its platform does not support that. ",
                 "Use it whole.");
  }
  if (slices.empty() || slices.size() > kMaxVirtualDevices) {
    return Invalid("Cannot split ", ShortName(device), " into ", slices.size(),
                   " virtual devices. Give 1 to ", kMaxVirtualDevices, ".");
  }
  for (size_t i = 0; i < slices.size(); ++i) {
    TESSERA_RETURN_IF_ERROR(At(absl::StrCat("virtual_devices[", i, "] of ", ShortName(device)),
                               CheckSlice(device, slices[i])));
  }
  return absl::OkStatus();
}

absl::Status CheckGrowthIsSettable(const PhysicalDevice& device, const DeviceConfig& current) {
  if (device.type == "CPU") {
    return Invalid("Memory growth does not apply to ", ShortName(device),
                   ": a CPU always takes memory on demand. Name a GPU.");
  }
  if (device.from_plugin) {
    return Invalid("Memory growth does not apply to ", ShortName(device),
                   ": its plug-in manages its memory. Name a GPU, or use the plug-in's options.");
  }
  if (current.virtual_devices.empty()) return absl::OkStatus();
  return Refused("Cannot set memory growth on ", ShortName(device),
                 ": it is split into virtual devices. To let one of them grow, give it a ",
                 "memory_reserve below its memory_limit.");
}

absl::Status CheckDeviceCount(std::string_view kind, size_t count) {
  if (count <= kMaxDevices) return absl::OkStatus();
  return Invalid("there are more than ", kMaxDevices, " ", kind, ". Use fewer.");
}

absl::Status CheckThreadCount(std::string_view setting, int threads) {
  if (threads >= 0 && threads <= kMaxThreads) return absl::OkStatus();
  return Invalid(setting, " is ", threads, ". Give 1 to ", kMaxThreads, ", or 0 for the default.");
}

absl::StatusOr<Config> ResolveConfig(const Config& config, const Machine& machine) {
  TESSERA_RETURN_IF_ERROR(CheckThreadCount("intra_op_threads", config.intra_op_threads));
  TESSERA_RETURN_IF_ERROR(CheckThreadCount("inter_op_threads", config.inter_op_threads));
  TESSERA_RETURN_IF_ERROR(CheckDeviceCount("entries for devices", config.devices.size()));
  Config resolved = config;
  resolved.devices.clear();
  for (const PhysicalDevice& device : machine.devices) {
    resolved.devices.push_back({.name = ShortName(device)});
  }
  size_t slices = 0;
  for (const DeviceConfig& entry : config.devices) {
    TESSERA_ASSIGN_OR_RETURN(const std::vector<int> positions,
                             At(entry.origin, SelectDevices(entry.name, machine)));
    for (const int i : positions) {
      slices -= resolved.devices[i].virtual_devices.size();
      TESSERA_RETURN_IF_ERROR(
          At(entry.origin, Override(machine.devices[i], entry, resolved.devices[i])));
      slices += resolved.devices[i].virtual_devices.size();
      TESSERA_RETURN_IF_ERROR(At(entry.origin, CheckDeviceCount("virtual devices", slices)));
    }
  }
  return resolved;
}

absl::Status CheckConsistency(const Config& resolved, const Machine& machine) {
  std::set<std::string> labels;
  for (const DeviceConfig& entry : resolved.devices) {
    if (!IsVisible(entry)) continue;
    TESSERA_RETURN_IF_ERROR(CheckAllOrNone(entry, "priority", &VirtualDevice::priority));
    TESSERA_RETURN_IF_ERROR(CheckAllOrNone(entry, "ordinal", &VirtualDevice::ordinal));
    for (const VirtualDevice& slice : entry.virtual_devices) {
      if (!slice.label.empty() && !labels.insert(slice.label).second) {
        return At(entry.origin, Invalid("the label ", Quoted(slice.label),
                                        " is on two virtual devices. Give each its own."));
      }
    }
  }
  // As in TensorFlow, memory growth must be equal on all visible GPUs only if no device is split.
  if (HasVirtualDevices(resolved)) return absl::OkStatus();
  const std::vector<int> gpus = VisibleInOrder(resolved, machine, "GPU");
  for (const int i : gpus) {
    const DeviceConfig& first = resolved.devices[gpus.front()];
    const DeviceConfig& other = resolved.devices[i];
    if (other.memory_growth == first.memory_growth) continue;
    return At(other.memory_growth ? other.origin : first.origin,
              Invalid("Memory growth cannot differ between visible GPUs, as it does between ",
                      first.name, " and ", other.name, ". Set it alike on all, or hide one."));
  }
  return absl::OkStatus();
}

bool HasVirtualDevices(const Config& config) {
  return std::ranges::any_of(
      config.devices, [](const DeviceConfig& entry) { return !entry.virtual_devices.empty(); });
}

std::vector<int> VisibleInOrder(const Config& resolved, const Machine& machine,
                                std::string_view type) {
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(machine.devices); ++i) {
    if (machine.devices[i].type == type && IsVisible(resolved.devices[i])) positions.push_back(i);
  }
  std::ranges::stable_sort(positions, {},
                           [&](int i) { return resolved.devices[i].order.value_or(0); });
  return positions;
}

}  // namespace tessera::internal
