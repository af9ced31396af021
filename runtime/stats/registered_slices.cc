#include "tessera/runtime/stats/registered_slices.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/device/registry/registry.h"

namespace tessera::internal {
namespace {

// A `tessera run` on the CPU has no pool, so its stats are what /proc reports for its first
// process.
void ReadStatsFromProc(int pid, DeviceStats& stats) {
  const std::string status = ReadFile(absl::StrCat("/proc/", pid, "/status")).value_or("");
  for (const std::string_view line : absl::StrSplit(status, '\n')) {
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    double kibibytes = 0;
    if (words.size() < 2 || !absl::SimpleAtod(words[1], &kibibytes)) continue;
    if (words[0] == "VmRSS:") stats["memory_used_bytes"] = kibibytes * 1024;
    if (words[0] == "VmHWM:") stats["memory_peak_bytes"] = kibibytes * 1024;
  }
  // After the process name come 11 other fields, and then four counts of CPU ticks: user and system
  // time of the process, and of its children that have ended.
  const std::string stat = ReadFile(absl::StrCat("/proc/", pid, "/stat")).value_or("");
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  double all_ticks = 0;
  for (size_t i = 11; i < std::min<size_t>(15, fields.size()); ++i) {
    if (double ticks = 0; absl::SimpleAtod(fields[i], &ticks)) all_ticks += ticks;
  }
  stats["busy_seconds"] = all_ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

DeviceStats RegisteredSliceStats(const registry::Entry& entry, const registry::Slice& slice) {
  DeviceStats stats = {{"memory_used_bytes", slice.used_bytes},
                       {"memory_peak_bytes", slice.peak_bytes},
                       {"memory_reserve_bytes", slice.reserve_bytes},
                       {"failed_allocations", slice.failed_allocations},
                       {"busy_seconds", static_cast<double>(slice.busy_microseconds) / 1e6}};
  if (slice.limit_bytes > 0) stats["memory_limit_bytes"] = static_cast<double>(slice.limit_bytes);
  if (slice.sm_count > 0) stats["sm_count"] = slice.sm_count;
  if (!slice.cores.empty()) stats["core_count"] = static_cast<double>(slice.cores.size());
  if (entry.is_run && slice.is_cpu()) ReadStatsFromProc(entry.pid, stats);
  return stats;
}

// Replaces control characters, which another user's entry could use to send commands to a terminal.
std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text;
}

}  // namespace

absl::StatusOr<std::vector<StatsReport::Registered>> ListRegisteredSlices() {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<registry::Entry> entries, registry::ReadRegistry());
  std::vector<StatsReport::Registered> slices;
  for (const registry::Entry& entry : entries) {
    for (const registry::Slice& slice : entry.slices) {
      if (slice.pending) continue;
      slices.push_back({.label = Printable(slice.label),
                        .physical_device = Printable(slice.physical_device),
                        .uuid = Printable(slice.uuid),
                        .emulated = slice.emulated,
                        .pid = entry.pid,
                        .process = Printable(entry.process),
                        .cores = slice.cores,
                        .stats = RegisteredSliceStats(entry, slice)});
    }
  }
  return slices;
}

}  // namespace tessera::internal
