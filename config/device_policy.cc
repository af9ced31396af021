#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/config/config.h"

namespace tessera {
namespace {

// In the order of DevicePolicy.
constexpr std::string_view kPolicyNames[] = {"silent", "warn", "silent_for_int32", "explicit"};

}  // namespace

absl::StatusOr<DevicePolicy> ParseDevicePolicy(std::string_view name) {
  for (int i = 0; i < std::ssize(kPolicyNames); ++i) {
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(name), kPolicyNames[i])) {
      return static_cast<DevicePolicy>(i);
    }
  }
  const std::vector<std::string> names(std::begin(kPolicyNames), std::end(kPolicyNames));
  return internal::Invalid("unknown device policy ", internal::Quoted(name), ". ",
                           internal::Suggest(name, names));
}

std::string_view DevicePolicyName(DevicePolicy policy) {
  return kPolicyNames[static_cast<int>(policy)];
}

}  // namespace tessera
