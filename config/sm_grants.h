// The arithmetic of handing out a card's SMs, shared by planning and by the live cards.
#pragma once

#include <optional>
#include <vector>

namespace tessera::internal {

// Some of a card's equal groups of SMs, and perhaps its odd remainder.
struct SmShare {
  int Count(int granularity) const { return groups * granularity + remainder; }

  int groups = 0;
  int remainder = 0;
};

// Rounds each request up to whole groups and takes them out of `free`. If they do not fit so, one
// request takes all that the others leave, with the remainder. Returns nothing if that fails too.
std::optional<std::vector<SmShare>> GrantSms(const std::vector<int>& asked, int granularity,
                                             SmShare& free);

}  // namespace tessera::internal
