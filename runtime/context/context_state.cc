#include "tessera/runtime/context/context_state.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tessera/base/access.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"
#include "tessera/device/cpu/cpu_platform.h"
#include "tessera/device/cuda/cuda_platform.h"
#include "tessera/device/pjrt/plugin_platform.h"
#include "tessera/device/registry/enclosing_run.h"
#include "tessera/runtime/context/registration.h"

namespace tessera::internal {
namespace {

constexpr int kDefaultInterOpThreads = 2;

absl::Status CheckType(const std::string& type, const Platforms& earlier) {
  const auto allowed = [](char c) { return absl::ascii_isupper(c) || c == '_'; };
  if (type.empty() || !std::ranges::all_of(type, allowed) || type == "CUDA") {
    return Invalid("A plug-in or platform has the type ", Quoted(type),
                   ". Use capitals, as in \"TPU\".");
  }
  if (std::ranges::count(earlier, type, &Platform::type) > 0) {
    return Invalid("Two platforms or plug-ins have the type ", type,
                   ". Give each its own, other than CPU and GPU.");
  }
  return absl::OkStatus();
}

absl::Status CheckPlatform(const std::shared_ptr<Platform>& platform, const Platforms& earlier) {
  if (platform == nullptr) return Invalid("ContextOptions holds a null platform. Remove it.");
  return CheckType(platform->type(), earlier);
}

absl::Status Enumerate(Platform& platform, bool start_driver, Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(std::vector<PhysicalDevice> devices, platform.Enumerate(start_driver));
  for (int i = 0; i < std::ssize(devices); ++i) {
    devices[i].type = platform.type();
    devices[i].index = i;
    devices[i].name = PhysicalDeviceName(devices[i].type, i);
    if (devices[i].page_bytes <= 0 || devices[i].page_bytes % 4096 != 0) {
      return Invalid(devices[i].name, " has pages of ", devices[i].page_bytes,
                     " bytes. Give a multiple of 4096.");
    }
  }
  machine.devices.insert(machine.devices.end(), devices.begin(), devices.end());
  return absl::OkStatus();
}

absl::Status AddPlugin(const Plugin& plugin, Platforms& platforms, Machine& machine) {
  TESSERA_RETURN_IF_ERROR(CheckType(plugin.type, platforms));
  TESSERA_ASSIGN_OR_RETURN(platforms.emplace_back(), LoadPluginPlatform(plugin));
  return Enumerate(*platforms.back(), true, machine);
}

}  // namespace

ContextState::ContextState(ContextOptions options) : platforms({MakeCpuPlatform()}) {
  for (std::shared_ptr<Platform>& platform : options.platforms) {
    const absl::Status status = CheckPlatform(platform, platforms);
    options_status.Update(status);
    if (status.ok()) platforms.push_back(std::move(platform));
  }
  if (std::ranges::count(platforms, "GPU", &Platform::type) == 0) {
    platforms.insert(platforms.begin() + 1, MakeCudaPlatform());
  }
}

ContextState::~ContextState() = default;

std::unique_lock<ForkSafeMutex> ContextState::Lock() {
  std::unique_lock lock(mutex);
  if (!machine.devices.empty()) return lock;
  for (const std::shared_ptr<Platform>& platform : platforms) {
    const absl::Status status = Enumerate(*platform, false, machine);
    if (const auto* partial = dynamic_cast<const PartialPlatform*>(platform.get())) {
      std::ranges::copy(partial->ListOmissions(), std::back_inserter(machine.notes));
    }
    if (status.ok()) continue;
    machine.notes.push_back(absl::StrCat("No ", platform->type(), ": ", status.message()));
    if (absl::IsInvalidArgument(status)) options_status.Update(status);
  }
  for (const PhysicalDevice& device : machine.devices) {
    visible.push_back(static_cast<int>(visible.size()));
    config.devices.push_back({.name = ShortName(device)});
  }
  return lock;
}

void ContextState::StartDrivers() {
  if (std::exchange(drivers_started, true)) return;
  for (const std::shared_ptr<Platform>& platform : platforms) {
    Machine detailed;
    if (std::ranges::count(machine.devices, platform->type(), &PhysicalDevice::type) == 0 ||
        !Enumerate(*platform, true, detailed).ok()) {
      continue;
    }
    for (const PhysicalDevice& device : detailed.devices) {
      const auto listed = std::ranges::find(machine.devices, device.name, &PhysicalDevice::name);
      if (listed != machine.devices.end() && listed->uuid == device.uuid) *listed = device;
    }
  }
}

Config ContextState::Snapshot() const {
  Config snapshot = config;
  snapshot.soft_placement = runtime->soft_placement;
  snapshot.device_policy = runtime->device_policy;
  snapshot.log_placement = runtime->log_placement;
  for (int i = 0; i < std::ssize(snapshot.devices); ++i) {
    DeviceConfig& entry = snapshot.devices[i];
    entry.visible = std::ranges::count(visible, i) > 0 ? std::nullopt : std::optional(false);
    // Growth that was set before a split is remembered, but no longer applies.
    if (!entry.virtual_devices.empty()) entry.memory_growth.reset();
  }
  return snapshot;
}

void ContextState::StoreSettings(Config resolved) {
  config = std::move(resolved);
  runtime->SetSoftPlacement(config.soft_placement);
  runtime->SetDevicePolicy(config.device_policy);
  runtime->log_placement = config.log_placement;
  visible.clear();
  for (int i = 0; i < std::ssize(config.devices); ++i) {
    if (IsVisible(config.devices[i])) visible.push_back(i);
  }
}

absl::StatusOr<std::vector<SmPlacement>> ContextState::Register(const Config& wanted,
                                                                const DevicePlan& plan) {
  // Under `tessera run`, the run's registry entry already covers everything that this process uses.
  if (!wanted.machine_wide || registry::IsInsideRun()) {
    return std::vector<SmPlacement>(plan.logical_devices.size());
  }
  if (registration == nullptr) {
    const auto resize = [this](const std::string& label, int64_t limit, int64_t reserve) {
      const auto lock = Lock();
      return ChangeSlice(label, [&](VirtualDevice& slice) {
        slice.memory_limit = limit;
        if (slice.memory_reserve) slice.memory_reserve = reserve;
      });
    };
    TESSERA_ASSIGN_OR_RETURN(registration, Registration::Create(resize));
  }
  return registration->Claim(plan.logical_devices, machine);
}

absl::Status ContextState::Start(const Config& wanted) {
  TESSERA_RETURN_IF_ERROR(options_status);
  TESSERA_ASSIGN_OR_RETURN(DevicePlan plan, Plan(wanted, machine));
  // If every accelerator is hidden, no driver is started.
  if (!drivers_started && plan.logical_devices.back().type != "CPU") {
    StartDrivers();
    TESSERA_ASSIGN_OR_RETURN(plan, Plan(wanted, machine));
  }
  TESSERA_ASSIGN_OR_RETURN(const std::vector<SmPlacement> placements, Register(wanted, plan));
  const absl::Status status =
      Transition(runtime, platforms, machine, std::move(plan.logical_devices), placements, running);
  if (registration != nullptr) {
    const bool is_registered = status.ok() ? wanted.machine_wide : config.machine_wide;
    registration->CommitClaims(is_registered ? running : std::vector<RunningDevice>(), machine);
  }
  TESSERA_RETURN_IF_ERROR(status);
  runtime->deferred.SetMaxThreads(wanted.inter_op_threads > 0 ? wanted.inter_op_threads
                                                              : kDefaultInterOpThreads);
  if (!process) process.emplace();
  initialized = true;
  return absl::OkStatus();
}

absl::Status ContextState::WithPlugins(const std::vector<Plugin>& plugins,
                                       absl::FunctionRef<absl::Status()> adopt) {
  if (plugins == config.plugins) return adopt();
  if (initialized) {
    return Refused("Cannot change the plug-ins after the context has been initialized. Name them ",
                   "before the first op or ListLogicalDevices, and keep them in later configs.");
  }
  const std::tuple before(platforms, machine);
  for (const Plugin& old : config.plugins) {
    std::erase_if(platforms, [&](const auto& platform) { return platform->type() == old.type; });
    std::erase_if(machine.devices, [&](const auto& device) { return device.type == old.type; });
  }
  absl::Status status;
  for (const Plugin& plugin : plugins) {
    if (!status.ok()) break;
    status = At("The plug-in for " + plugin.type, AddPlugin(plugin, platforms, machine));
  }
  if (status.ok()) status = adopt();
  if (!status.ok()) std::tie(platforms, machine) = before;
  return status;
}

absl::Status ContextState::Reconfigure(const Config& wanted) {
  return WithPlugins(wanted.plugins, [&]() -> absl::Status {
    TESSERA_ASSIGN_OR_RETURN(Config resolved, ResolveConfig(wanted, machine));
    TESSERA_RETURN_IF_ERROR(initialized ? Start(wanted) : Plan(wanted, machine).status());
    StoreSettings(std::move(resolved));
    return absl::OkStatus();
  });
}

absl::Status ContextState::ChangeSlice(const std::string& label,
                                       absl::FunctionRef<void(VirtualDevice&)> change) {
  Config changed = Snapshot();
  std::vector<std::string> labels;
  for (DeviceConfig& entry : changed.devices) {
    for (VirtualDevice& slice : entry.virtual_devices) {
      if (slice.label.empty() || !IsVisible(entry)) continue;
      labels.push_back(slice.label);
      if (slice.label != label) continue;
      change(slice);
      entry.origin.clear();
      return Reconfigure(changed);
    }
  }
  return Error(absl::StatusCode::kNotFound, "No slice has the label ", Quoted(label), ". ",
               labels.empty() ? "Give slices labels in the config." : Suggest(label, labels));
}

absl::Status ContextState::Initialize() {
  if (initialized) return forked() ? ForkedError() : absl::OkStatus();
  const auto lock = Lock();
  return initialized ? absl::OkStatus() : Start(Snapshot());
}

absl::StatusOr<std::shared_ptr<Runtime>> RuntimeOf(Context& context) {
  ContextState& state = *StateOf(context);
  TESSERA_RETURN_IF_ERROR(state.Initialize());
  return state.runtime;
}

absl::StatusOr<DeviceRef> FindDevice(Context& context, std::string_view name) {
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, RuntimeOf(context));
  return runtime->Find(name);
}

}  // namespace tessera::internal
