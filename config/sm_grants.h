// The arithmetic of handing out a card's SMs, shared by planning and by the live cards.
#pragma once

#include <optional>
#include <vector>

namespace tessera::internal {

// A number of a card's equal-sized SM groups, plus optionally the SMs that belong to no group.
struct SmShare {
  int Count(int granularity) const { return groups * granularity + remainder; }

  int groups = 0;
  int remainder = 0;
};

// Rounds each request up to whole groups and subtracts them from `free`. If that does not fit, one
// request gets all the groups that the others leave, plus the remainder. Returns nothing if that is
// not enough either.
std::optional<std::vector<SmShare>> GrantSms(const std::vector<int>& asked, int granularity,
                                             SmShare& free);

}  // namespace tessera::internal
