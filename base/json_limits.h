// A parsed document takes up to forty times its text's size, so the text is measured first.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tessera::internal {

inline constexpr int kMaxNesting = 64;

// Calls `visit` with the position of each bracket, colon and comma outside strings, and with the
// string right before it, if any, until that fails.
absl::Status ForEachJsonMark(
    std::string_view text,
    absl::FunctionRef<absl::Status(size_t at, std::string_view string)> visit);

// On an error, `at` gets the place.
absl::Status CheckJsonLimits(std::string_view text, size_t max_items, size_t* at = nullptr);

absl::Status TooManyItems(size_t max_items);

}  // namespace tessera::internal
