// A snapshot of a context's devices, and ways to print it.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "tessera/device/platform.h"

#pragma GCC visibility push(default)
namespace tessera {

struct StatsReport {
  struct Physical {
    PhysicalDevice device;
    DeviceStats telemetry;
    std::vector<DeviceProcess> processes;
  };
  struct Logical {
    LogicalDevice device;
    DeviceStats pool;
  };
  // A slice in the machine's registry, of this process or another.
  struct Registered {
    std::string label;
    std::string physical_device;  // As the slice's own process numbers the devices.
    std::string uuid;
    bool emulated = false;
    int pid = 0;
    std::string process;
    std::vector<int> cores;
    DeviceStats stats;
  };

  std::chrono::system_clock::time_point time{};
  std::vector<Physical> physical{};
  std::vector<Logical> logical{};
  // A context fills this in if its config has `machine_wide`.
  std::vector<Registered> registered{};
};

enum class StatsFormat {
  kTable,
  kBars,        // The table, with bars for a terminal.
  kJson,        // One line.
  kCsv,         // A heading, then a row for each device and key.
  kCsvRows,     // The rows alone, to follow an earlier kCsv.
  kPrometheus,  // The text exposition format.
};

std::string FormatStats(const StatsReport& report, StatsFormat format);

}  // namespace tessera
#pragma GCC visibility pop
