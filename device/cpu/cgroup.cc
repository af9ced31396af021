#include "tessera/device/cpu/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tessera/base/text_file.h"

namespace tessera::internal {
namespace {

using Words = std::vector<std::string>;

Words ReadSplit(const std::string& path, std::string_view separators) {
  return absl::StrSplit(ReadFile(path).value_or(""), absl::ByAnyChar(separators),
                        absl::SkipEmpty());
}

bool ListHas(std::string_view list, std::string_view item) {
  const std::vector<std::string_view> items = absl::StrSplit(list, ',');
  return std::ranges::count(items, item) > 0;
}

// "max", -1 and a missing file all mean no limit.
std::optional<int64_t> ReadLimit(const std::string& path, size_t word = 0) {
  const Words words = ReadSplit(path, " \n");
  int64_t value = 0;
  if (word >= words.size() || !absl::SimpleAtoi(words[word], &value) || value <= 0) return {};
  return value;
}

template <typename T>
void Tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

std::optional<double> Cpus(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return {};
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

// The folders of the process's cgroup and of its ancestors, in the hierarchy of `controller`. An
// empty `controller` selects cgroup v2.
Words Folders(const std::string& root, const Words& groups, const Words& mounts,
              std::string_view controller) {
  std::optional<std::string> group;
  for (const std::string& line : groups) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && ListHas(fields[1], controller)) group = fields[2];
  }
  Words folders;
  for (const std::string& line : group ? mounts : Words()) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS
    const Words fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !ListHas(fields.back(), controller)) {
      continue;
    }
    std::string folder = root + absl::StrReplaceAll(fields[4], {{"\\040", " "}});
    folders.push_back(folder);
    std::string_view below = *group;
    if (!absl::ConsumePrefix(&below, fields[3])) continue;
    for (const std::string_view step : absl::StrSplit(below, '/', absl::SkipEmpty())) {
      absl::StrAppend(&folder, "/", step);
      folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  const Words groups = ReadSplit(root + "/proc/self/cgroup", "\n");
  const Words mounts = ReadSplit(root + "/proc/self/mountinfo", "\n");
  CgroupLimits limits;
  for (const std::string& folder : Folders(root, groups, mounts, "")) {
    Tighten(limits.cpus, Cpus(ReadLimit(folder + "/cpu.max"), ReadLimit(folder + "/cpu.max", 1)));
    Tighten(limits.memory_bytes, ReadLimit(folder + "/memory.max"));
  }
  for (const std::string& folder : Folders(root, groups, mounts, "cpu")) {
    Tighten(limits.cpus, Cpus(ReadLimit(folder + "/cpu.cfs_quota_us"),
                              ReadLimit(folder + "/cpu.cfs_period_us")));
  }
  for (const std::string& folder : Folders(root, groups, mounts, "memory")) {
    Tighten(limits.memory_bytes, ReadLimit(folder + "/memory.limit_in_bytes"));
  }
  return limits;
}

int64_t UsableHostBytes() {
  const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(installed, ReadCgroupLimits().memory_bytes.value_or(installed));
}

}  // namespace tessera::internal
