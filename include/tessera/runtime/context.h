#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/config/config.h"
#include "tessera/config/machine.h"
#include "tessera/config/plan.h"
#include "tessera/config/tf_config.h"
#include "tessera/device/platform.h"
#include "tessera/internal/forward.h"
#include "tessera/runtime/stats_report.h"

#pragma GCC visibility push(default)
namespace tessera {

struct ContextOptions {
  // Additional device types. A platform of type "GPU", such as MakeEmulatedPlatform's, replaces
  // CUDA.
  std::vector<std::shared_ptr<Platform>> platforms{};
};

struct MemoryInfo {
  int64_t current_bytes = 0;  // Held by tensors.
  int64_t peak_bytes = 0;
  int64_t reserved_bytes = 0;  // Taken from the physical device.
  int64_t limit_bytes = 0;     // The slice's limit, or else the physical device's size.
  int64_t failed_allocations = 0;
};

struct PlacementCounts {
  int64_t soft_fallbacks = 0;
  int64_t silent_copies = 0;
};

// A machine's devices, how they are split, and the threads and memory behind them.
//
// A context starts nothing until the first op, ListLogicalDevices or Initialize. After that, the
// setters for devices and threads refuse changes; use Reconfigure. A rejected call changes nothing.
// Every method is thread-safe. A process may hold several contexts.
class Context {
 public:
  // A device type such as "GPU", or nullopt for all types.
  using Type = std::optional<std::string_view>;

  explicit Context(ContextOptions options = {});
  // Makes a context that is configured by TESSERA_EMULATE_GPUS (as in "4x16GiB") and TESSERA_CONFIG
  // (a path).
  static absl::StatusOr<std::unique_ptr<Context>> FromEnvironment(ContextOptions options = {});
  // Fails unfinished collectives, drains all work, and joins its threads.
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Physical devices. The next three methods leave fork() safe.
  std::vector<PhysicalDevice> ListPhysicalDevices(Type type = {}) const;
  bool IsAvailable(std::string_view type) const { return AutoDeviceCount(type) > 0; }
  // 1 for the CPU, else the number of physical devices.
  int AutoDeviceCount(std::string_view type) const;
  // Starts the CUDA driver, to read the SM counts, but allocates no GPU memory.
  Machine DescribeMachine() const;

  // Settings of physical devices, which are named as in "GPU:0" or by a PhysicalDevice.
  std::vector<PhysicalDevice> GetVisibleDevices(Type type = {}) const;
  // Makes `devices` visible, and hides every other device of `type`.
  absl::Status SetVisibleDevices(const std::vector<std::string_view>& devices, Type type = {});
  absl::StatusOr<std::optional<bool>> GetMemoryGrowth(std::string_view physical_device) const;
  absl::Status SetMemoryGrowth(std::string_view physical_device, bool growth);
  absl::StatusOr<std::optional<std::vector<VirtualDevice>>> GetVirtualDeviceConfiguration(
      std::string_view physical_device) const;
  absl::Status SetVirtualDeviceConfiguration(std::string_view physical_device,
                                             const std::vector<VirtualDevice>& slices);
  // Splits the CPU into `count` slices unless it is split already. Fails if it is already split
  // into fewer.
  absl::Status EnsureVirtualCpus(int count);

  int intra_op_threads() const;
  absl::Status SetIntraOpThreads(int threads);
  int inter_op_threads() const;
  absl::Status SetInterOpThreads(int threads);

  // These may change at any time.
  bool soft_placement() const;
  void SetSoftPlacement(bool enabled);
  DevicePolicy device_policy() const;
  void SetDevicePolicy(DevicePolicy policy);
  bool log_placement() const;
  void SetLogPlacement(bool enabled);
  // `sink` gets each log line, on the thread that issues the op. By default, lines go to standard
  // error.
  void SetLogSink(std::function<void(std::string_view line)> sink);

  // Get or set all settings at once. Configure replaces every setting, so a field that `config`
  // leaves at its default is reset to that default.
  absl::StatusOr<Config> GetConfig() const;
  absl::Status Configure(const Config& config);
  absl::StatusOr<TfExport> GetTfConfig() const;
  absl::Status Configure(const TfConfig& config);

  // Opens the visible devices and allocates their memory reserves. After a failure, the settings
  // may be corrected and the call repeated.
  absl::Status Initialize();
  // Like Configure, but also works on a running context. A slice keeps its number and its tensors
  // if the new config has a slice with the same physical device and label. Slices without a label
  // are matched in order.
  absl::Status Reconfigure(const Config& config);
  // Replaces the slice that has the label of `slice`, and leaves all other settings as they are.
  absl::Status ReconfigureSlice(const VirtualDevice& slice);
  absl::StatusOr<std::vector<LogicalDevice>> ListLogicalDevices(Type type = {});

  // Except for GetPlacementCounts, the methods below initialize the context if need be. `device` is
  // a logical device's name or label, or a LogicalDevice.

  // Waits for the work issued so far. Then returns the earliest failure that the app has not yet
  // seen on a tensor, if there is one.
  absl::Status Sync(std::string_view device);
  absl::Status Sync();
  // Drops compiled graphs, and gives idle pages above the reserve back to the physical device.
  absl::Status Trim(std::string_view device);
  absl::Status Trim();
  // Lends the slice's own stream, for work that is not tessera's. tessera still owns the stream.
  absl::StatusOr<StreamLoan> LendStream(std::string_view device);
  // Lends a new stream on the same SMs. Its work is not ordered with that of the slice's own
  // stream.
  absl::StatusOr<StreamLoan> LendExtraStream(std::string_view device);

  // The pool's counters, and the physical device's telemetry.
  absl::StatusOr<DeviceStats> GetDeviceStats(std::string_view device);
  absl::StatusOr<MemoryInfo> GetMemoryInfo(std::string_view device);
  absl::Status ResetPeakStats(std::string_view device);
  // Every device's stats, for FormatStats.
  absl::StatusOr<StatsReport> GetStatsReport();
  PlacementCounts GetPlacementCounts() const;

 private:
  friend struct internal::Access;
  const std::unique_ptr<internal::ContextState> state_;
};

}  // namespace tessera
#pragma GCC visibility pop
