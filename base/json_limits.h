// A parsed JSON document takes up to forty times the size of its text, so the text is checked
// against limits before it is parsed.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tessera::internal {

inline constexpr int kMaxNesting = 64;

// Calls `visit` for each bracket, colon and comma outside strings, with its position and the string
// that directly precedes it, if any. Stops at the first error that `visit` returns.
absl::Status ForEachJsonMark(
    std::string_view text,
    absl::FunctionRef<absl::Status(size_t at, std::string_view string)> visit);

// Checks the nesting depth and the number of items. On an error, `at` gets its offset in `text`.
absl::Status CheckJsonLimits(std::string_view text, size_t max_items, size_t* at = nullptr);

absl::Status TooManyItems(size_t max_items);

}  // namespace tessera::internal
