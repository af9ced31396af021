#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tessera/base/fork.h"
#include "tessera/runtime/context.h"
#include "tessera/runtime/context/device_set.h"

namespace tessera::internal {

class Registration;

// What a Context is configured to be, and what it has started.
struct ContextState {
  explicit ContextState(ContextOptions options);
  ~ContextState();

  // Takes the mutex. The first call also lists the machine's devices.
  std::unique_lock<ForkSafeMutex> Lock();
  absl::Status Initialize();
  bool forked() const { return initialized && process->forked(); }

  // The caller of any method below must hold `mutex`.
  void StartDrivers();
  // The settings as a config that ResolveConfig accepts.
  Config Snapshot() const;
  // Stores the settings of a resolved config. The running devices do not change.
  void StoreSettings(Config resolved);
  // Replaces the current plug-ins' platforms and devices with those of `plugins`, then calls
  // `adopt`. If loading a plug-in or `adopt` fails, `platforms` and `machine` are restored.
  absl::Status WithPlugins(const std::vector<Plugin>& plugins,
                           absl::FunctionRef<absl::Status()> adopt);
  // Makes the running devices match a config.
  absl::Status Start(const Config& wanted);
  // Stores the settings of `wanted` and, if the context is initialized, also calls Start.
  absl::Status Reconfigure(const Config& wanted);
  // Reconfigures with one slice changed.
  absl::Status ChangeSlice(const std::string& label,
                           absl::FunctionRef<void(VirtualDevice&)> change);
  // If `wanted` is machine-wide, claims the plan's resources in the registry. Returns an SM
  // placement for each planned device.
  absl::StatusOr<std::vector<SmPlacement>> Register(const Config& wanted, const DevicePlan& plan);

  const std::shared_ptr<Runtime> runtime = std::make_shared<Runtime>();
  std::atomic<bool> initialized = false;
  std::optional<ProcessStamp> process;

  ForkSafeMutex mutex;  // Guards all members below.
  Platforms platforms;
  absl::Status options_status;
  Machine machine;
  bool drivers_started = false;
  // One entry for each device of `machine`. The placement settings live in `runtime`.
  Config config;
  // The visible devices, as positions in `machine`. They are in the order given to
  // SetVisibleDevices, because GetVisibleDevices returns that order, as in TensorFlow.
  std::vector<int> visible;
  std::vector<RunningDevice> running;
  // Null until a config has `machine_wide`. Later configs do not destroy it: that would join its
  // thread under `mutex`, which the thread may be waiting for.
  std::unique_ptr<Registration> registration;
};

}  // namespace tessera::internal
