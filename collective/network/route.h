// Chooses a group's transport from where its members are. Every process computes the same route.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace tessera::internal {

class Device;

struct Location {
  auto operator<=>(const Location&) const = default;

  int process = 0;
  std::string card{};  // Empty unless NCCL can serve the member.
};

// Identifies the device's card as NCCL does, including NCCL_HOSTID if that is set. Empty if NCCL
// cannot serve the device.
std::string CardOf(const Device& device);

struct Route {
  enum class Kind { kInProcess, kNccl, kUcc };

  // `members` are in rank order.
  explicit Route(const std::vector<Location>& members);
  std::string_view name() const;

  Kind kind = Kind::kInProcess;
  // A node's members have neighbouring ranks. Under UCC, its card is empty.
  std::vector<Location> nodes;
  std::vector<int> sizes;
};

// Members of one process, in rank order.
using Devices = absl::InlinedVector<Device*, 8>;
bool SpansCards(const Devices& members);
Route RouteInProcess(const Devices& members);

}  // namespace tessera::internal
