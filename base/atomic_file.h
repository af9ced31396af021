#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tessera::internal {

// Writes beside `path`, and takes its place only on Commit, so a crash leaves the old file whole.
class AtomicFile {
 public:
  // Makes the folder too.
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void Write(std::string_view bytes);
  // Reports the first error.
  absl::Status Commit();

 private:
  const std::string path_;
  const std::string draft_;
  int descriptor_ = -1;
  int error_ = 0;
};

// For an errno that writing gave.
absl::Status WriteError(int error);

}  // namespace tessera::internal
