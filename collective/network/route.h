// Which transport a group uses, from where its members are. Every process works out the same.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tessera::internal {

class Device;

struct Seat {
  auto operator<=>(const Seat&) const = default;

  int process = 0;
  std::string card{};  // Empty unless NCCL can serve the member.
};

// NCCL tells hosts apart by NCCL_HOSTID where that is set, and then so does this.
std::string CardOf(const Device& device);

struct Route {
  enum class Kind { kInProcess, kNccl, kUcc };

  // `members` are in rank order.
  explicit Route(const std::vector<Seat>& members);
  std::string_view name() const;

  Kind kind = Kind::kInProcess;
  // A node's members have neighbouring ranks. Under UCC, its card is empty.
  std::vector<Seat> nodes;
  std::vector<int> sizes;
};

}  // namespace tessera::internal
