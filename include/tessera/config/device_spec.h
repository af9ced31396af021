#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

#pragma GCC visibility push(default)
namespace tessera {

// A whole or partial device name: "/job:J/replica:R/task:T/device:TYPE:INDEX".
struct DeviceSpec {
  // Also reads "GPU:1", "/cpu:0", "cuda:0", "GPU" and "GPU:*". A type that is not built in needs
  // "device:" before it, unless it is one of `other_types`.
  static absl::StatusOr<DeviceSpec> Parse(std::string_view name,
                                          absl::Span<const std::string> other_types = {});

  // Returns a copy of this spec in which the fields that `inner` sets are overridden.
  DeviceSpec MergedWith(const DeviceSpec& inner) const;
  std::string ToString() const;

  bool operator==(const DeviceSpec&) const = default;

  std::optional<std::string> job{};
  std::optional<int> replica{};
  std::optional<int> task{};
  std::optional<std::string> type{};
  std::optional<int> index{};
};

}  // namespace tessera
#pragma GCC visibility pop
