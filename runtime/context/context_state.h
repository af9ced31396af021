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

  // The rest needs the mutex.
  void StartDrivers();
  // The settings as a config that ResolveConfig accepts.
  Config Snapshot() const;
  // Takes over the settings of a resolved config.
  void Adopt(Config resolved);
  // Calls `adopt` on a machine that has the devices of these plug-ins in place of the current
  // ones'. If that or loading one fails, the machine stays as it was.
  absl::Status WithPlugins(const std::vector<Plugin>& plugins,
                           absl::FunctionRef<absl::Status()> adopt);
  // Makes the running devices match a config.
  absl::Status Start(const Config& wanted);
  // Both of those, or before initialization only the first.
  absl::Status Reconfigure(const Config& wanted);
  // Reconfigures with one slice changed.
  absl::Status ChangeSlice(const std::string& label,
                           absl::FunctionRef<void(VirtualDevice&)> change);
  // Has the registry grant a plan, if `wanted` asks for that.
  absl::StatusOr<std::vector<SmPlacement>> Register(const Config& wanted, const DevicePlan& plan);

  const std::shared_ptr<Runtime> runtime = std::make_shared<Runtime>();
  std::atomic<bool> initialized = false;
  std::optional<ProcessStamp> process;

  ForkSafeMutex mutex;  // It guards all that follows.
  Platforms platforms;
  absl::Status options_status;
  Machine machine;
  bool drivers_started = false;
  // One entry for each device of `machine`. The placement settings live in `runtime`.
  Config config;
  // Positions in `machine`, in the order given, which TensorFlow's rules make observable.
  std::vector<int> visible;
  std::vector<RunningDevice> running;
  // Null until a config has `machine_wide`. It then stays, because its thread takes the mutex.
  std::unique_ptr<Registration> registration;
};

}  // namespace tessera::internal
