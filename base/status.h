// Shorthands for making and passing on errors.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define TESSERA_RETURN_IF_ERROR(...)                                                    \
  do {                                                                                  \
    if (absl::Status tessera_status = (__VA_ARGS__); !tessera_status.ok()) [[unlikely]] \
      return tessera_status;                                                            \
  } while (false)

#define TESSERA_JOIN_TOKENS(a, b) a##b
#define TESSERA_JOIN(a, b) TESSERA_JOIN_TOKENS(a, b)
#define TESSERA_ASSIGN_OR_RETURN(target, ...) \
  TESSERA_ASSIGN_THROUGH(TESSERA_JOIN(tessera_result, __LINE__), target, __VA_ARGS__)
#define TESSERA_ASSIGN_THROUGH(result, target, ...) \
  auto result = (__VA_ARGS__);                      \
  if (!result.ok()) [[unlikely]]                    \
    return std::move(result).status();              \
  target = *std::move(result)

namespace tessera::internal {

// Out of line and cold, so that the code that builds a message does not slow the success path.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] absl::Status Error(absl::StatusCode code, const Parts&... parts) {
  return absl::Status(code, absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Error(absl::StatusCode::kInvalidArgument, parts...);
}

template <typename... Parts>
absl::Status Refused(const Parts&... parts) {
  return Error(absl::StatusCode::kFailedPrecondition, parts...);
}

template <typename... Parts>
absl::Status Exhausted(const Parts&... parts) {
  return Error(absl::StatusCode::kResourceExhausted, parts...);
}

// Puts "place: " before an error's message.
inline absl::Status At(std::string_view place, const absl::Status& status) {
  if (status.ok() || place.empty()) return status;
  return Error(status.code(), place, ": ", status.message());
}

template <typename T>
absl::StatusOr<T> At(std::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(place, result.status());
}

}  // namespace tessera::internal
