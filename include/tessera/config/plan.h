// From a config and a machine to logical devices, without touching hardware.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/config/config.h"
#include "tessera/config/machine.h"

#pragma GCC visibility push(default)
namespace tessera {

// A device that ops run on: a whole physical device, or one slice of it.
struct LogicalDevice {
  // Lets a LogicalDevice be passed wherever a device name is expected.
  operator std::string_view() const { return name; }
  bool operator==(const LogicalDevice&) const = default;

  std::string name{};  // "/device:GPU:1"
  std::string type{};
  int index = 0;
  std::string label{};
  std::string physical_device{};

  // Absent if the physical device's size is the only limit.
  std::optional<int64_t> memory_limit_bytes{};
  int64_t memory_reserve_bytes = 0;
  // If true, the reserve is reduced to the memory that is free at initialization, less a margin.
  bool reserves_free_memory = false;

  // 0 if the slice shares its SMs.
  int sm_count_asked = 0;
  // The number of SMs that the device runs on; 0 if unknown.
  int sm_count = 0;
  int priority = 0;

  // CPUs: the cores that the device's threads run on, whether the threads are pinned to them, and
  // how many threads serve one op.
  std::vector<int> cores{};
  bool pinned = false;
  int threads = 0;

  bool emulated = false;
  // CPUs: the config assigned `cores` to this device, and no other device shares them.
  bool owns_cores = false;
};

// The memory and SMs of one visible physical device that no logical device holds for itself.
struct Unclaimed {
  std::string physical_device{};
  int64_t memory_bytes = 0;
  int sm_count = 0;
};

struct DevicePlan {
  std::vector<LogicalDevice> logical_devices{};
  std::vector<Unclaimed> unclaimed{};
};

absl::StatusOr<DevicePlan> Plan(const Config& config, const Machine& machine);

}  // namespace tessera
#pragma GCC visibility pop
