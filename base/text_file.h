// Reading files as editors and shells save them.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tessera::internal {

inline constexpr size_t kMaxFileBytes = size_t{4} << 20;

// The error for a file that the system would not open or read, with the errno `cause`. `wanted`
// says what the path should name. The code is `code`, unless file descriptors have run out.
absl::Status CannotRead(absl::StatusCode code, int cause, std::string_view wanted);

absl::Status CheckSize(std::string_view bytes, size_t most = kMaxFileBytes);

// The bytes of a file or a pipe.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t most = kMaxFileBytes);

// Converts UTF-8 or UTF-16, with or without a byte order mark, to plain UTF-8 with \n line ends.
absl::StatusOr<std::string> DecodeText(std::string_view bytes);

// Resolves a relative `path` against the folder in which the user typed `bazel run`, which starts
// programs in another folder. Outside `bazel run`, returns `path` unchanged.
std::string UserPath(const std::string& path);

}  // namespace tessera::internal
