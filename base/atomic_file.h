#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tessera::internal {

// Writes a temporary file next to `path` and renames it to `path` on Commit, so a crash leaves the
// old file intact. If `path` is a symbolic link, its target is replaced. The new file gets the old
// one's owner, permissions and extended attributes. A device or a pipe is written to directly.
class AtomicFile {
 public:
  // Creates the parent folders if they are missing.
  explicit AtomicFile(const std::string& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void Write(std::string_view bytes);
  // Replaces the file, or returns the first error from opening or writing it.
  absl::Status Commit();

 private:
  std::string path_;
  std::string temporary_path_;  // Empty if `path_` is written to directly.
  int descriptor_ = -1;
  int error_ = 0;
};

// Converts the errno of a failed write into a status with a remedy.
absl::Status WriteError(int error);

}  // namespace tessera::internal
