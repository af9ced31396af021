#include "tessera/graph/codegen/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "tessera/base/atomic_file.h"
#include "tessera/base/text_file.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntrySuffix = ".kernel";

// The folder may hold other files too. An entry's name starts with a hash and the suffix.
bool IsEntryName(std::string_view name) {
  constexpr size_t kHashDigits = 16;
  return name.find_first_not_of("0123456789abcdef") == kHashDigits &&
         name.substr(kHashDigits).starts_with(kEntrySuffix);
}

std::string ChecksumOf(std::string_view value) {
  return absl::StrFormat("%08x\n", static_cast<uint32_t>(absl::ComputeCrc32c(value)));
}

}  // namespace

DiskCache DiskCache::OfThisUser() {
  constexpr uintmax_t kMaxBytes = uintmax_t{256} << 20;
  if (const char* folder = std::getenv("TESSERA_KERNEL_CACHE")) return {folder, kMaxBytes};
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "tessera/kernels"),
                                        std::pair("HOME", ".cache/tessera/kernels")}) {
    const fs::path root = absl::NullSafeStringView(std::getenv(variable));
    if (root.is_absolute()) return {root / below, kMaxBytes};
  }
  return {"", 0};
}

fs::path DiskCache::PathOf(const std::string& key) const {
  return folder_ / absl::StrFormat("%016x%s", std::hash<std::string>()(key), kEntrySuffix);
}

std::optional<std::string> DiskCache::Find(const std::string& key) const {
  const fs::path path = PathOf(key);
  std::error_code ignored;
  if (folder_.empty() || !fs::is_regular_file(path, ignored)) return std::nullopt;
  const std::string contents = ReadFile(path, most_bytes_).value_or("");
  std::string_view rest = contents;
  if (!absl::ConsumePrefix(&rest, key)) return std::nullopt;
  const std::string_view value = absl::ClippedSubstr(rest, ChecksumOf("").size());
  if (!rest.starts_with(ChecksumOf(value))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(value);
}

void DiskCache::Store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  AtomicFile file(PathOf(key));
  file.Write(key + ChecksumOf(value) + value);
  file.Commit().IgnoreError();
}

void DiskCache::Trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder_, error), end; !error && each != end;
       each.increment(error)) {
    // This also matches the temporary files that killed processes have left behind.
    if (!IsEntryName(each->path().filename().string())) continue;
    std::error_code is_gone;
    const uintmax_t bytes = each->file_size(is_gone);
    if (!is_gone) entries.emplace_back(each->last_write_time(is_gone), bytes, each->path());
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t total = 0;
  for (const auto& [time, bytes, path] : entries) {
    total += bytes;
    if (total > most_bytes_) fs::remove(path, error);
  }
}

}  // namespace tessera::internal
