#include "tessera/device/cpu/host_load.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/text_file.h"

namespace tessera::internal {
namespace {

double Percent(int64_t part, int64_t whole) {
  if (whole <= 0) return 0;
  const double share = static_cast<double>(part) / static_cast<double>(whole);
  return std::round(std::clamp(share, 0.0, 1.0) * 1000) / 10;
}

// The numbers on each line of a /proc file, by the line's first word.
std::map<std::string, std::vector<int64_t>> ReadTable(const std::string& path) {
  std::map<std::string, std::vector<int64_t>> table;
  const std::string text = ReadFile(path).value_or("");
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    int64_t number = 0;
    for (size_t i = 1; i < words.size() && absl::SimpleAtoi(words[i], &number); ++i) {
      table[words[0]].push_back(number);
    }
  }
  return table;
}

}  // namespace

std::optional<HostLoad::Ticks> HostLoad::ReadTicks() const {
  // user, nice, system, idle, iowait, irq, softirq, steal
  const std::vector<int64_t> times = ReadTable(proc_ + "/stat")["cpu"];
  if (times.size() < 8) return {};
  Ticks ticks;
  for (int i = 0; i < 8; ++i) ticks.total += times[i];
  ticks.busy = ticks.total - times[3] - times[4];
  return ticks;
}

DeviceStats HostLoad::Read() {
  const std::lock_guard lock(mutex_);
  if (!last_) {
    last_ = ReadTicks();
    if (last_) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (const std::optional<Ticks> now = ReadTicks(); now && last_ && now->total > last_->total) {
    cpu_percent_ = Percent(now->busy - last_->busy, now->total - last_->total);
    last_ = now;
  }
  DeviceStats stats;
  if (cpu_percent_) stats["cpu_percent"] = *cpu_percent_;
  auto memory = ReadTable(proc_ + "/meminfo");
  const auto put = [&](const char* key, const char* total, const char* free) {
    if (!memory.contains(total) || !memory.contains(free)) return;
    stats[key] = Percent(memory[total][0] - memory[free][0], memory[total][0]);
  };
  put("cpu_vm_percent", "MemTotal:", "MemAvailable:");
  put("cpu_swap_percent", "SwapTotal:", "SwapFree:");
  return stats;
}

}  // namespace tessera::internal
