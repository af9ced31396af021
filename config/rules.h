// Validates a config. Whether its slices fit the machine together is checked by plan.h.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tessera/config/config.h"
#include "tessera/config/machine.h"

namespace tessera::internal {

// What a GPU with memory growth set to false leaves free, for the driver and its libraries.
inline constexpr int64_t kPreallocationMargin = MiB(512);

absl::Status CheckVirtualDevices(const PhysicalDevice& device,
                                 const std::vector<VirtualDevice>& slices);
absl::Status CheckLabel(const std::string& label);
absl::Status CheckGrowthIsSettable(const PhysicalDevice& device, const DeviceConfig& current);
absl::Status CheckDeviceCount(std::string_view kind, size_t count);
absl::Status CheckThreadCount(std::string_view setting, int threads);

// Checks each entry, and returns a config with exactly one entry for each device of `machine`, in
// the machine's order.
absl::StatusOr<Config> ResolveConfig(const Config& config, const Machine& machine);

// Checks the rules that may be broken temporarily between two setter calls, such as memory growth
// that differs between GPUs.
absl::Status CheckConsistency(const Config& resolved, const Machine& machine);

bool HasVirtualDevices(const Config& config);
inline bool IsVisible(const DeviceConfig& entry) { return entry.visible.value_or(true); }
// Positions of the visible devices of one type, in the order in which they are numbered.
std::vector<int> VisibleInOrder(const Config& resolved, const Machine& machine,
                                std::string_view type);

}  // namespace tessera::internal
