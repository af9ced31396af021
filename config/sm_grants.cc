#include "tessera/config/sm_grants.h"

#include <cstdint>

namespace tessera::internal {

std::optional<std::vector<SmShare>> GrantSms(const std::vector<int>& asked, int granularity,
                                             SmShare& free) {
  std::vector<SmShare> grants;
  int64_t groups = 0;
  for (const int count : asked) {
    grants.push_back({.groups = (count - 1) / granularity + 1});
    groups += grants.back().groups;
  }
  if (groups <= free.groups) {
    free.groups -= static_cast<int>(groups);
    return grants;
  }
  for (size_t i = grants.size(); i-- > 0;) {
    const int64_t left = free.groups - (groups - grants[i].groups);
    if (left >= 0 && left * granularity + free.remainder >= asked[i]) {
      grants[i] = {static_cast<int>(left), free.remainder};
      free = {};
      return grants;
    }
  }
  return std::nullopt;
}

}  // namespace tessera::internal
