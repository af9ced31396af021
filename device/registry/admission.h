// Whether slices fit beside those that other processes hold. Nothing here touches a file.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tessera/config/machine.h"
#include "tessera/config/plan.h"
#include "tessera/device/backend.h"
#include "tessera/device/registry/entry.h"

namespace tessera::internal::registry {

// Converts a logical device to its request to the registry. No SM groups are granted yet.
Slice ToSlice(const LogicalDevice& logical, const PhysicalDevice& physical);
std::vector<Slice> ToSlices(const std::vector<LogicalDevice>& devices, const Machine& machine);

// Checks that the reserves and cores of `wanted` are available, and grants SMs to the slices that
// ask for some and have none. An error names the processes that hold the missing resource.
absl::Status Admit(std::vector<Slice>& wanted, const std::vector<Entry>& others);

// What `others` hold of the device that `slice` is on. The memory includes their CUDA contexts.
int64_t HeldMemory(const Slice& slice, const std::vector<Entry>& others);
SmSet HeldSms(const Slice& slice, const std::vector<Entry>& others);

SmSet ToSmSet(const std::vector<int>& groups);
std::vector<int> ToGroups(const SmSet& sms);
int CountSms(const Slice& slice, const SmSet& sms);

// "train (python, pid 4711)"
std::string DescribeHolder(const Entry& entry, const Slice& slice);

}  // namespace tessera::internal::registry
