#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tessera::internal {

// Compiled kernels, a file for each. Processes may share the folder. Whatever goes wrong with it
// only costs the time to compile again, so nothing here fails.
class DiskCache {
 public:
  // In TESSERA_KERNEL_CACHE, or else in tessera/kernels under the user's cache folder.
  static DiskCache OfThisUser();
  // An empty path stores nothing.
  DiskCache(std::filesystem::path folder, uintmax_t most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // A file holds its whole key and a checksum, so one that is damaged is not found.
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
