// Context's construction and destruction, and the methods that act on running devices.
#include "tessera/runtime/context.h"

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/runtime/context/context_state.h"
#include "tessera/runtime/context/registration.h"
#include "tessera/runtime/stats/registered_slices.h"

namespace tessera {
namespace {

using internal::ContextState;
using internal::DeviceRef;
using internal::PoolStats;

absl::StatusOr<std::vector<internal::RunningDevice>> ListRunning(ContextState& state) {
  TESSERA_RETURN_IF_ERROR(state.Initialize());
  const auto lock = state.Lock();
  std::vector<internal::RunningDevice> running = state.running;
  // A slice that shares SMs loses those that other contexts are granted, so ask the back end.
  for (auto& [logical, device, placement] : running) {
    if (const int sm_count = device->backend().sm_count()) logical.sm_count = sm_count;
  }
  return running;
}

}  // namespace

Context::Context(ContextOptions options)
    : state_(std::make_unique<ContextState>(std::move(options))) {}

Context::~Context() {
  // A forked child does not have the threads that would be joined, so it leaks the registration and
  // the devices.
  if (state_->registration != nullptr && state_->registration->forked()) {
    std::ignore = state_->registration.release();
  }
  if (state_->forked()) return;
  // Only the thread stops here. The registry entry must keep the claims until their work has
  // drained.
  if (state_->registration != nullptr) state_->registration->StopServing();
  state_->runtime->Close();
}

absl::Status Context::Initialize() { return state_->Initialize(); }

absl::Status Context::Reconfigure(const Config& config) {
  if (state_->forked()) return internal::ForkedError();
  const auto lock = state_->Lock();
  return state_->Reconfigure(config);
}

absl::Status Context::ReconfigureSlice(const VirtualDevice& slice) {
  if (state_->forked()) return internal::ForkedError();
  const auto lock = state_->Lock();
  return state_->ChangeSlice(slice.label, [&](VirtualDevice& own) { own = slice; });
}

absl::StatusOr<std::vector<LogicalDevice>> Context::ListLogicalDevices(Type type) {
  TESSERA_ASSIGN_OR_RETURN(const auto running, ListRunning(*state_));
  std::vector<LogicalDevice> devices;
  for (const auto& [logical, device, placement] : running) {
    if (!type || logical.type == *type) devices.push_back(logical);
  }
  return devices;
}

absl::Status Context::Sync(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  return found->Sync();
}

absl::Status Context::Sync() {
  TESSERA_RETURN_IF_ERROR(Initialize());
  absl::Status status = state_->runtime->failures.Take();
  for (const DeviceRef& device : state_->runtime->devices()) status.Update(device->Sync());
  return status;
}

absl::Status Context::Trim(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  return found->pool().Trim();
}

absl::Status Context::Trim() {
  TESSERA_RETURN_IF_ERROR(Initialize());
  absl::Status status;
  for (const DeviceRef& device : state_->runtime->devices()) status.Update(device->pool().Trim());
  return status;
}

absl::StatusOr<StreamLoan> Context::LendStream(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  internal::StreamLender* lender = found->backend().lender();
  return lender != nullptr ? lender->Lend() : StreamLoan();
}

absl::StatusOr<StreamLoan> Context::LendExtraStream(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  internal::StreamLender* lender = found->backend().lender();
  return lender != nullptr ? lender->LendExtra() : StreamLoan();
}

absl::StatusOr<DeviceStats> Context::GetDeviceStats(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  DeviceStats stats = found->pool().Stats().ToMap();
  stats.merge(found->platform().Telemetry(found->physical()));
  return stats;
}

absl::StatusOr<MemoryInfo> Context::GetMemoryInfo(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  const PoolStats stats = found->pool().Stats();
  return MemoryInfo{.current_bytes = stats.current(PoolStats::kAllocatedBytes),
                    .peak_bytes = stats.peak(PoolStats::kAllocatedBytes),
                    .reserved_bytes = stats.current(PoolStats::kReservedBytes),
                    .limit_bytes = static_cast<int64_t>(found->pool().budget().limit),
                    .failed_allocations = stats.ooms};
}

absl::Status Context::ResetPeakStats(std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef found, internal::FindDevice(*this, device));
  found->pool().ResetPeaks();
  return absl::OkStatus();
}

absl::StatusOr<StatsReport> Context::GetStatsReport() {
  TESSERA_ASSIGN_OR_RETURN(const auto running, ListRunning(*state_));
  StatsReport report = {.time = std::chrono::system_clock::now()};
  for (const auto& [logical, device, placement] : running) {
    const PhysicalDevice& physical = device->physical();
    const auto is_same_device = [&](const auto& entry) {
      return entry.device.name == physical.name;
    };
    if (std::ranges::none_of(report.physical, is_same_device)) {
      report.physical.push_back({physical, device->platform().Telemetry(physical),
                                 device->platform().Processes(physical)});
    }
    report.logical.push_back({logical, device->pool().Stats().ToMap()});
  }
  std::unique_lock lock = state_->Lock();
  const bool machine_wide = state_->config.machine_wide;
  lock.unlock();
  if (machine_wide) {
    TESSERA_ASSIGN_OR_RETURN(report.registered, internal::ListRegisteredSlices());
  }
  return report;
}

PlacementCounts Context::GetPlacementCounts() const {
  return {state_->runtime->soft_fallbacks, state_->runtime->silent_copies};
}

}  // namespace tessera
