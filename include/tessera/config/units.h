// Sizes of memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#pragma GCC visibility push(default)
namespace tessera {

constexpr int64_t KiB(double count) { return static_cast<int64_t>(count * 1024); }
constexpr int64_t MiB(double count) { return KiB(count * 1024); }
constexpr int64_t GiB(double count) { return MiB(count * 1024); }

// A number of bytes, or a share of a physical device's memory.
class MemorySize {
 public:
  constexpr MemorySize(int64_t bytes) : bytes_(bytes) {}
  // A bare 1024 means MiB in a file but would mean bytes here. Write MiB(1024).
  MemorySize(int) = delete;

  static constexpr MemorySize Percent(double percent) {
    MemorySize size(int64_t{0});
    size.percent_ = percent;
    return size;
  }

  // Reads "512" (MiB), "2g", "2 GB", "1.5GiB", "4096B" or "50%". Prefixes are powers of 1024.
  static absl::StatusOr<MemorySize> Parse(std::string_view text);

  bool is_percent() const { return percent_ != 0; }
  // Resolves this size to bytes, for a device of `total` bytes.
  int64_t BytesOf(int64_t total) const;
  // Exact: Parse gives the same value back.
  std::string ToString() const;

  bool operator==(const MemorySize&) const = default;

 private:
  int64_t bytes_;
  double percent_ = 0;
};

// Formats a size for display: "1.5 GiB". Rounds down, so that a size said to fit does fit.
std::string FormatBytes(int64_t bytes);

}  // namespace tessera
#pragma GCC visibility pop
