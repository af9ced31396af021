#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tessera::internal {

// Compiled kernels, one file each. Processes may share the folder. No method fails, because any I/O
// error only costs the time to compile again.
class DiskCache {
 public:
  // The cache in TESSERA_KERNEL_CACHE, or else in tessera/kernels under the user's cache folder.
  static DiskCache OfThisUser();
  // With an empty `folder`, the cache stores nothing.
  DiskCache(std::filesystem::path folder, uintmax_t most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // Each file holds its whole key and a checksum, so a damaged file counts as a miss.
  std::optional<std::string> Find(const std::string& key) const;
  void Store(const std::string& key, const std::string& value) const;
  // Removes the entries that were used least recently, until the rest is within the bound.
  void Trim() const;

 private:
  std::filesystem::path PathOf(const std::string& key) const;

  std::filesystem::path folder_;
  uintmax_t most_bytes_;
};

}  // namespace tessera::internal
