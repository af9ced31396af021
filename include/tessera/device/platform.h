// A kind of hardware. An app adds its own through ContextOptions::platforms.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tessera/config/machine.h"
#include "tessera/config/plan.h"
#include "tessera/device/stream.h"
#include "tessera/internal/forward.h"

#pragma GCC visibility push(default)
namespace tessera {

// Statistics by name. A statistic that is unavailable has no entry.
using DeviceStats = std::map<std::string, double>;

// What a logical device runs on. An app gets one from MakeHostBackend.
struct Backend {
  std::shared_ptr<internal::DeviceBackend> implementation{};
};

struct DeviceProcess {
  int pid = 0;
  std::string name{};
  std::optional<int64_t> memory_bytes{};
};

// Methods may be called from any thread. A platform may serve several contexts.
class Platform {
 public:
  virtual ~Platform() = default;

  // The type in device names, in capitals: "TPU".
  virtual std::string type() const = 0;
  // The devices present, or why there are none. The context fills in name, type and index. If
  // `start_driver` is false, the call must leave fork() safe.
  virtual absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool start_driver) = 0;
  virtual absl::StatusOr<Backend> Open(const PhysicalDevice& physical,
                                       const LogicalDevice& logical) = 0;

  // For tessera's own platforms: divides the device's compute among one context's slices. A failed
  // call changes nothing.
  virtual absl::Status AssignCompute(const PhysicalDevice& /*physical*/,
                                     const internal::ComputeShares& /*shares*/) {
    return absl::OkStatus();
  }
  virtual DeviceStats Telemetry(const PhysicalDevice& /*physical*/) { return {}; }
  virtual std::vector<DeviceProcess> Processes(const PhysicalDevice& /*physical*/) { return {}; }
};

// Returns a back end that uses host memory, and runs the CPU's kernels on an asynchronous stream.
Backend MakeHostBackend(const PhysicalDevice& physical);

struct EmulatedGpus {
  std::vector<int64_t> memory_bytes{};  // One entry for each card, of 2 MiB or more.
  // Each queued task first sleeps for a seeded random time of up to this.
  std::chrono::microseconds max_delay{};
  uint64_t seed = 0;
};

// A "GPU" platform that needs no GPU. Contexts that are given the same platform share its emulated
// GPUs.
std::shared_ptr<Platform> MakeEmulatedPlatform(EmulatedGpus gpus);

}  // namespace tessera
#pragma GCC visibility pop
