// What a machine has, as plain values.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#pragma GCC visibility push(default)
namespace tessera {

struct PhysicalDevice {
  // Lets a PhysicalDevice be passed wherever a device name is expected.
  operator std::string_view() const { return name; }
  bool operator==(const PhysicalDevice&) const = default;

  std::string name{};  // "/physical_device:GPU:0"
  std::string type{};  // "GPU"
  int index = 0;
  std::string model{};
  std::string uuid{};
  int64_t memory_bytes = 0;
  // The part of `memory_bytes` that the driver keeps for itself and for one process.
  int64_t driver_overhead_bytes = 0;
  // Memory is taken from the device in pages of this size.
  int64_t page_bytes = int64_t{2} << 20;

  // A real GPU's SM fields are 0 until its driver has started. The GPU splits into `sm_groups`
  // groups of `sm_granularity` SMs, plus a remainder. `sm_groups` is 0 if the GPU cannot be
  // partitioned.
  int sm_count = 0;
  int sm_granularity = 0;
  int sm_groups = 0;

  // CPUs: the cores that this process may use, sorted, and the number of threads that its CPU quota
  // allows.
  std::vector<int> cores{};
  int threads = 0;

  bool emulated = false;
  bool splittable = true;
  // A PJRT plug-in runs this device and manages its memory.
  bool from_plugin = false;
};

struct Machine {
  // The CPU first, then each other type in index order.
  std::vector<PhysicalDevice> devices{};
  // Why a type that was looked for has no devices, one sentence each.
  std::vector<std::string> notes{};
};

// The format of `tessera devices --json`.
std::string MachineToJson(const Machine& machine);
absl::StatusOr<Machine> LoadMachine(const std::string& path);

}  // namespace tessera
#pragma GCC visibility pop
