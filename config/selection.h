// Parsers for the short strings that select physical devices or cores.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/config/config.h"
#include "tessera/config/machine.h"

namespace tessera::internal {

// Reads "0-3,8" into sorted, distinct numbers.
absl::StatusOr<std::vector<int>> ParseNumberList(std::string_view text);
std::string FormatNumberList(const std::vector<int>& sorted);

struct DeviceSelection {
  // Reads "GPU:0", "gpu:0-7", "GPU:*", "cuda:1" or "/physical_device:GPU:0".
  static absl::StatusOr<DeviceSelection> Parse(std::string_view text);

  std::string type;
  std::vector<int> indices;  // Empty for all of the type.
};

// Returns the matching positions in `machine.devices`. Only "GPU:*" may match nothing.
absl::StatusOr<std::vector<int>> SelectDevices(std::string_view text, const Machine& machine);
// The position of the one device that `name` names.
absl::StatusOr<int> FindPhysicalDevice(std::string_view name, const Machine& machine);

std::string PhysicalDeviceName(std::string_view type, int index);
std::string LogicalDeviceName(std::string_view type, int index);
// "GPU:0"
std::string ShortName(const PhysicalDevice& device);

// Reads "2GiB,8GiB" or "4x16GiB" into one text for each size.
absl::StatusOr<std::vector<std::string>> ExpandSizeList(std::string_view text);
// Reads a size list, as ExpandSizeList does, into the memory of each emulated GPU.
absl::StatusOr<std::vector<int64_t>> ParseEmulatedGpus(std::string_view text);

// "TYPE=PATH", perhaps followed by ",NAME=VALUE" for each option.
absl::StatusOr<Plugin> ParsePluginFlag(std::string_view text);

}  // namespace tessera::internal
