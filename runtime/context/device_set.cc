#include "tessera/runtime/context/device_set.h"

#include <algorithm>
#include <optional>
#include <set>

#include "tessera/base/status.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"

namespace tessera::internal {
namespace {

// One device's part in a transition: it is added, kept or removed.
struct Change {
  DeviceRef device{};
  const LogicalDevice* before = nullptr;
  LogicalDevice* after = nullptr;
  Budget old_budget{};
  SmPlacement old_placement{};
  SmPlacement placement{};
  // The pool's budget lock, held from when the limit is tentatively lowered until the transition
  // ends.
  std::unique_lock<std::recursive_mutex> shrinking{};
};

std::vector<Change> Match(std::vector<LogicalDevice>& planned,
                          const std::vector<RunningDevice>& running) {
  std::multimap<std::pair<std::string, std::string>, const RunningDevice*> unmatched;
  for (const RunningDevice& old : running) {
    unmatched.insert({{old.logical.physical_device, old.logical.label}, &old});
  }
  std::vector<Change> changes;
  for (LogicalDevice& next : planned) {
    Change& change = changes.emplace_back(Change{.after = &next});
    const auto [old, end] = unmatched.equal_range({next.physical_device, next.label});
    if (old == end) continue;
    change.device = old->second->device;
    change.before = &old->second->logical;
    change.old_placement = old->second->placement;
    unmatched.erase(old);
  }
  for (const auto& [key, old] : unmatched) {
    changes.push_back(
        {.device = old->device, .before = &old->logical, .old_placement = old->placement});
  }
  return changes;
}

// Devices that are kept keep their numbers, and new devices take the lowest free numbers.
void Number(std::vector<Change>& changes) {
  std::map<std::string, std::set<int>> taken;
  for (const Change& change : changes) {
    if (change.before && change.after) taken[change.after->type].insert(change.before->index);
  }
  std::map<std::string, int> next;
  for (Change& change : changes) {
    if (change.after == nullptr) continue;
    LogicalDevice& device = *change.after;
    while (taken[device.type].contains(next[device.type])) ++next[device.type];
    device.index = change.before != nullptr ? change.before->index : next[device.type]++;
    device.name = LogicalDeviceName(device.type, device.index);
  }
}

absl::StatusOr<DeviceRef> Open(const std::shared_ptr<Runtime>& runtime, const Platforms& platforms,
                               const Machine& machine, const LogicalDevice& logical) {
  const PhysicalDevice& physical =
      *std::ranges::find(machine.devices, logical.physical_device, &PhysicalDevice::name);
  const auto& platform = *std::ranges::find(platforms, logical.type, &Platform::type);
  TESSERA_ASSIGN_OR_RETURN(Backend backend,
                           At(ShortName(physical), platform->Open(physical, logical)));
  if (backend.implementation == nullptr) {
    return Invalid(ShortName(physical), ": its platform opened it without a back end. Return one ",
                   "from Platform::Open, for example with MakeHostBackend.");
  }
  return DeviceRef(
      new Device(runtime, platform, physical, logical, std::move(backend.implementation)));
}

Budget BudgetOf(const Device& device, const LogicalDevice* logical) {
  if (logical == nullptr) return {};
  return {
      static_cast<size_t>(logical->memory_reserve_bytes),
      static_cast<size_t>(logical->memory_limit_bytes.value_or(device.physical().memory_bytes))};
}

// Other processes may hold some of the memory that the plan assumed to be free.
void FitReserveToFreeMemory(Change& change) {
  LogicalDevice& after = *change.after;
  Pool& pool = change.device->pool();
  const int64_t free = static_cast<int64_t>(pool.FreeDeviceBytes()) +
                       pool.Stats().current(PoolStats::kReservedBytes) - kPreallocationMargin;
  after.memory_reserve_bytes = std::clamp<int64_t>(free, 0, after.memory_reserve_bytes);
}

absl::Status LowerLimitIfShrinking(Change& change) {
  Device& device = *change.device;
  const Budget budget = BudgetOf(device, change.after);
  if (budget.limit >= change.old_budget.limit) return absl::OkStatus();
  const std::string what = change.after == nullptr
                               ? absl::StrCat("Cannot remove ", device.title())
                               : absl::StrCat("Cannot lower a memory limit to ",
                                              FormatBytes(static_cast<int64_t>(budget.limit)));
  change.shrinking = device.pool().BeginBudgetChange();
  TESSERA_RETURN_IF_ERROR(At(what, device.pool().LowerLimit(budget.limit)));
  if (change.after != nullptr) return absl::OkStatus();
  if (const int64_t pending = device.pending().count(); pending > 0) {
    return Refused(what, ": ", pending, " of its results await a collective's peers. Let them ",
                   "finish, and Sync it.");
  }
  if (!device.stream().IsIdle()) return Refused(what, ": it is running work. Sync it first.");
  return absl::OkStatus();
}

// Here and in SetBudgets, `forward` applies the changes. Without it they are rolled back, and
// errors are ignored so that the rollback reaches every device.
absl::Status AssignCompute(const std::vector<Change>& changes, bool forward) {
  std::map<std::string, std::pair<Device*, ComputeShares>> by_physical;
  for (const Change& change : changes) {
    auto& [device, shares] = by_physical[change.device->physical().name];
    device = change.device.get();
    shares.shares.push_back({&device->backend(), forward ? change.after : change.before,
                             forward ? change.placement : change.old_placement});
  }
  for (const auto& [name, entry] : by_physical) {
    const auto& [device, shares] = entry;
    absl::Status status = device->platform().AssignCompute(device->physical(), shares);
    if (forward && !status.ok()) return status;
  }
  return absl::OkStatus();
}

// Reserves are lowered before others are raised, so that the memory for those is free.
absl::Status SetBudgets(std::vector<Change>& changes, bool forward) {
  for (const bool rising : {false, true}) {
    for (Change& change : changes) {
      Budget from = change.old_budget;
      Budget to = BudgetOf(*change.device, change.after);
      if (!forward) std::swap(from, to);
      if (to == from || (to.reserve > from.reserve) != rising) continue;
      absl::Status status = change.device->pool().SetBudget(to);
      if (forward && !status.ok()) return status;
    }
  }
  return absl::OkStatus();
}

absl::Status Apply(std::vector<Change>& changes) {
  absl::Status status;
  for (Change& change : changes) {
    change.old_budget = BudgetOf(*change.device, change.before);
    if (status.ok()) status = LowerLimitIfShrinking(change);
  }
  if (!status.ok()) {
    for (const Change& change : changes) {
      if (change.shrinking) change.device->pool().SetBudget(change.old_budget).IgnoreError();
    }
    return status;
  }
  status = AssignCompute(changes, true);
  if (status.ok()) status = SetBudgets(changes, true);
  if (status.ok()) return status;
  SetBudgets(changes, false).IgnoreError();
  AssignCompute(changes, false).IgnoreError();
  return status;
}

}  // namespace

absl::Status Transition(const std::shared_ptr<Runtime>& runtime, const Platforms& platforms,
                        const Machine& machine, std::vector<LogicalDevice> planned,
                        const std::vector<SmPlacement>& placements,
                        std::vector<RunningDevice>& running) {
  std::vector<Change> changes = Match(planned, running);
  for (size_t i = 0; i < planned.size(); ++i) changes[i].placement = placements[i];
  Number(changes);
  for (Change& change : changes) {
    if (!change.device) {
      TESSERA_ASSIGN_OR_RETURN(change.device, Open(runtime, platforms, machine, *change.after));
    }
    if (change.after && change.after->reserves_free_memory) FitReserveToFreeMemory(change);
  }
  TESSERA_RETURN_IF_ERROR(Apply(changes));

  std::vector<RunningDevice> next;
  for (Change& change : changes) {
    if (change.after != nullptr) {
      next.push_back({*change.after, change.device, change.placement});
    } else {
      change.device->RefuseOps("Reconfigure has removed this device. Open a scope on another.");
    }
    change.shrinking = {};
  }
  std::ranges::stable_sort(next, {}, [&](const RunningDevice& entry) {
    return std::pair(std::ranges::find(platforms, entry.logical.type, &Platform::type),
                     entry.logical.index);
  });
  std::vector<DeviceRef> devices;
  devices.reserve(next.size());
  for (const RunningDevice& entry : next) devices.push_back(entry.device);
  runtime->SetDevices(std::move(devices));
  for (const Change& change : changes) {
    if (change.after == nullptr) change.device->Close();
  }
  running = std::move(next);
  return absl::OkStatus();
}

}  // namespace tessera::internal
