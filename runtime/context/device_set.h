// Turning a plan into running devices, and one set of running devices into another.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tessera/config/plan.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

using Platforms = std::vector<std::shared_ptr<Platform>>;

struct RunningDevice {
  LogicalDevice logical;
  DeviceRef device;
  SmPlacement placement{};
};

// Makes `running` match `planned`, all or nothing. `placements` has an entry for each planned
// device.
absl::Status Transition(const std::shared_ptr<Runtime>& runtime, const Platforms& platforms,
                        const Machine& machine, std::vector<LogicalDevice> planned,
                        const std::vector<SmPlacement>& placements,
                        std::vector<RunningDevice>& running);

}  // namespace tessera::internal
