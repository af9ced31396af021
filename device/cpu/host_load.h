#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "tessera/device/platform.h"

namespace tessera::internal {

// cpu_percent, cpu_vm_percent and cpu_swap_percent of the whole machine, as psutil defines them.
class HostLoad {
 public:
  explicit HostLoad(std::string proc = "/proc") : proc_(std::move(proc)) {}

  // cpu_percent covers the time since the last call. The first call measures for 50 ms.
  DeviceStats Read();

 private:
  struct Ticks {
    int64_t busy = 0;
    int64_t total = 0;
  };
  std::optional<Ticks> ReadTicks() const;

  const std::string proc_;
  std::mutex mutex_;
  std::optional<Ticks> last_;
  std::optional<double> cpu_percent_;
};

}  // namespace tessera::internal
