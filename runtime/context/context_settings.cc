// Context's getters and setters, none of which initializes the context.
#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"
#include "tessera/config/tf_mirror.h"
#include "tessera/runtime/context/context_state.h"

namespace tessera {
namespace {

using internal::ContextState;
using internal::FindPhysicalDevice;
using internal::Invalid;

absl::Status CheckUnfrozen(const ContextState& state, std::string_view setting) {
  if (!state.initialized) return absl::OkStatus();
  return internal::Refused(
      "Cannot change ", setting, " after the context has been initialized. ",
      "Set it before the first op or ListLogicalDevices, or call Reconfigure.");
}

// Repeating the current value always succeeds.
template <typename T>
absl::Status Change(const ContextState& state, std::string_view setting, T& current, T wanted) {
  if (current != wanted) TESSERA_RETURN_IF_ERROR(CheckUnfrozen(state, setting));
  current = std::move(wanted);
  return absl::OkStatus();
}

absl::Status SetThreads(ContextState& state, std::string_view setting, int Config::* field,
                        int threads) {
  TESSERA_RETURN_IF_ERROR(internal::CheckThreadCount(setting, threads));
  const auto lock = state.Lock();
  return Change(state, setting, state.config.*field, threads);
}

absl::Status Split(ContextState& state, int position, const std::vector<VirtualDevice>& slices) {
  TESSERA_RETURN_IF_ERROR(internal::CheckVirtualDevices(state.machine.devices[position], slices));
  DeviceConfig& entry = state.config.devices[position];
  TESSERA_RETURN_IF_ERROR(Change(state, "virtual devices", entry.virtual_devices, slices));
  entry.origin.clear();
  return absl::OkStatus();
}

// The settings that Configure may not change after initialization, normalized for comparison.
Config FrozenPart(const Config& resolved) {
  Config frozen = {.devices = resolved.devices,
                   .intra_op_threads = resolved.intra_op_threads,
                   .inter_op_threads = resolved.inter_op_threads,
                   .machine_wide = resolved.machine_wide};
  for (DeviceConfig& entry : frozen.devices) {
    entry.origin.clear();
    entry.visible = internal::IsVisible(entry);
    if (!entry.virtual_devices.empty()) entry.memory_growth.reset();
  }
  return frozen;
}

}  // namespace

std::vector<PhysicalDevice> Context::ListPhysicalDevices(Type type) const {
  const auto lock = state_->Lock();
  std::vector<PhysicalDevice> devices = state_->machine.devices;
  std::erase_if(devices,
                [&](const PhysicalDevice& device) { return type && device.type != *type; });
  return devices;
}

int Context::AutoDeviceCount(std::string_view type) const {
  return static_cast<int>(ListPhysicalDevices(type).size());
}

Machine Context::DescribeMachine() const {
  const auto lock = state_->Lock();
  state_->StartDrivers();
  return state_->machine;
}

std::vector<PhysicalDevice> Context::GetVisibleDevices(Type type) const {
  const auto lock = state_->Lock();
  std::vector<PhysicalDevice> devices;
  for (const int position : state_->visible) {
    const PhysicalDevice& device = state_->machine.devices[position];
    if (!type || device.type == *type) devices.push_back(device);
  }
  return devices;
}

absl::Status Context::SetVisibleDevices(const std::vector<std::string_view>& devices, Type type) {
  const auto lock = state_->Lock();
  const Machine& machine = state_->machine;
  std::vector<int> visible = state_->visible;
  std::erase_if(visible, [&](int i) { return !type || machine.devices[i].type == *type; });
  for (const std::string_view name : devices) {
    TESSERA_ASSIGN_OR_RETURN(visible.emplace_back(), FindPhysicalDevice(name, machine));
    if (type && machine.devices[visible.back()].type != *type) {
      return Invalid(name, " is not of type ", *type, ". Leave it out, or give no type.");
    }
  }
  return Change(*state_, "the visible devices", state_->visible, visible);
}

absl::StatusOr<std::optional<bool>> Context::GetMemoryGrowth(std::string_view device) const {
  const auto lock = state_->Lock();
  TESSERA_ASSIGN_OR_RETURN(const int position, FindPhysicalDevice(device, state_->machine));
  TESSERA_RETURN_IF_ERROR(internal::CheckGrowthIsSettable(state_->machine.devices[position], {}));
  return state_->config.devices[position].memory_growth;
}

absl::Status Context::SetMemoryGrowth(std::string_view device, bool growth) {
  const auto lock = state_->Lock();
  TESSERA_ASSIGN_OR_RETURN(const int position, FindPhysicalDevice(device, state_->machine));
  DeviceConfig& entry = state_->config.devices[position];
  TESSERA_RETURN_IF_ERROR(
      internal::CheckGrowthIsSettable(state_->machine.devices[position], entry));
  return Change(*state_, "memory growth", entry.memory_growth, std::optional(growth));
}

absl::StatusOr<std::optional<std::vector<VirtualDevice>>> Context::GetVirtualDeviceConfiguration(
    std::string_view device) const {
  const auto lock = state_->Lock();
  TESSERA_ASSIGN_OR_RETURN(const int position, FindPhysicalDevice(device, state_->machine));
  const std::vector<VirtualDevice>& slices = state_->config.devices[position].virtual_devices;
  return slices.empty() ? std::nullopt : std::optional(slices);
}

absl::Status Context::SetVirtualDeviceConfiguration(std::string_view device,
                                                    const std::vector<VirtualDevice>& slices) {
  const auto lock = state_->Lock();
  TESSERA_ASSIGN_OR_RETURN(const int position, FindPhysicalDevice(device, state_->machine));
  return Split(*state_, position, slices);
}

absl::Status Context::EnsureVirtualCpus(int count) {
  if (count < 1 || count > kMaxVirtualDevices) {
    return Invalid("Cannot have ", count, " virtual CPUs. Ask for 1 to ", kMaxVirtualDevices, ".");
  }
  const auto lock = state_->Lock();
  const int64_t configured = std::ssize(state_->config.devices[0].virtual_devices);
  if (configured >= count || (count == 1 && state_->initialized)) return absl::OkStatus();
  if (configured == 0) return Split(*state_, 0, std::vector<VirtualDevice>(count));
  return internal::Refused("At least ", count, " virtual CPUs are needed, but the CPU is already ",
                           "split into ", configured, ". Ask for the larger number first.");
}

int Context::intra_op_threads() const {
  const auto lock = state_->Lock();
  return state_->config.intra_op_threads;
}

absl::Status Context::SetIntraOpThreads(int threads) {
  return SetThreads(*state_, "intra_op_threads", &Config::intra_op_threads, threads);
}

int Context::inter_op_threads() const {
  const auto lock = state_->Lock();
  return state_->config.inter_op_threads;
}

absl::Status Context::SetInterOpThreads(int threads) {
  return SetThreads(*state_, "inter_op_threads", &Config::inter_op_threads, threads);
}

bool Context::soft_placement() const { return state_->runtime->soft_placement; }
void Context::SetSoftPlacement(bool enabled) { state_->runtime->SetSoftPlacement(enabled); }
DevicePolicy Context::device_policy() const { return state_->runtime->device_policy; }
void Context::SetDevicePolicy(DevicePolicy policy) { state_->runtime->SetDevicePolicy(policy); }
bool Context::log_placement() const { return state_->runtime->log_placement; }
void Context::SetLogPlacement(bool enabled) { state_->runtime->log_placement = enabled; }

void Context::SetLogSink(std::function<void(std::string_view)> sink) {
  if (!state_->forked()) state_->runtime->SetLogSink(std::move(sink));
}

absl::StatusOr<Config> Context::GetConfig() const {
  const auto lock = state_->Lock();
  Config config = state_->Snapshot();
  TESSERA_RETURN_IF_ERROR(internal::CheckConsistency(config, state_->machine));
  for (DeviceConfig& entry : config.devices) entry.origin.clear();
  std::erase_if(config.devices, [](const DeviceConfig& entry) {
    return entry == DeviceConfig{.name = entry.name};
  });
  return config;
}

absl::Status Context::Configure(const Config& config) {
  const auto lock = state_->Lock();
  return state_->WithPlugins(config.plugins, [&]() -> absl::Status {
    TESSERA_RETURN_IF_ERROR(Plan(config, state_->machine).status());
    TESSERA_ASSIGN_OR_RETURN(Config resolved, internal::ResolveConfig(config, state_->machine));
    if (FrozenPart(resolved) != FrozenPart(state_->Snapshot())) {
      TESSERA_RETURN_IF_ERROR(CheckUnfrozen(*state_, "devices or threads"));
    }
    state_->StoreSettings(std::move(resolved));
    return absl::OkStatus();
  });
}

absl::StatusOr<TfExport> Context::GetTfConfig() const {
  const auto lock = state_->Lock();
  return internal::MirrorTfConfig(state_->Snapshot(), state_->machine);
}

absl::Status Context::Configure(const TfConfig& config) {
  TESSERA_ASSIGN_OR_RETURN(Config imported,
                           ImportTfConfig(config, {.devices = ListPhysicalDevices()}));
  {
    // A ConfigProto cannot name plug-ins, so it leaves them as they are.
    const auto lock = state_->Lock();
    imported.plugins = state_->config.plugins;
  }
  return Configure(imported);
}

}  // namespace tessera
