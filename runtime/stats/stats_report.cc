#include "tessera/runtime/stats_report.h"

#include <charconv>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tessera/runtime/stats/device_json.h"
#include "tessera/runtime/stats/stats_formats.h"

namespace tessera {
namespace internal {
namespace {

std::string CsvText(const std::string& text) {
  // A spreadsheet would run a cell that starts like a formula.
  const std::string safe = text.find_first_of("=+-@\t\r") == 0 ? "'" + text : text;
  if (safe.find_first_of(",\"\r\n") == std::string::npos) return safe;
  return absl::StrCat("\"", absl::StrReplaceAll(safe, {{"\"", "\"\""}}), "\"");
}

// Labels may be missing, so this tells the registered slices of one process apart.
size_t SliceIndexInProcess(const StatsReport& report, size_t position) {
  const int pid = report.registered[position].pid;
  size_t first = position;
  while (first > 0 && report.registered[first - 1].pid == pid) --first;
  return position - first;
}

std::string CsvRows(const StatsReport& report) {
  const std::string time = FormatNumber(UnixSeconds(report));
  std::string text;
  for (const auto& entry : report.logical) {
    const LogicalDevice& device = entry.device;
    for (const auto& [key, value] : WithTelemetry(report, entry)) {
      absl::StrAppend(&text, time, ",", device.name, ",", CsvText(device.label), ",",
                      device.physical_device, device.emulated ? ",true," : ",false,", CsvText(key),
                      ",", FormatNumber(value), "\n");
    }
  }
  for (size_t i = 0; i < report.registered.size(); ++i) {
    const StatsReport::Registered& slice = report.registered[i];
    // The columns are those of the rows above, so the process is named in the device column.
    const std::string name = absl::StrCat("/pid:", slice.pid, "/process:", slice.process,
                                          "/slice:", SliceIndexInProcess(report, i));
    for (const auto& [key, value] : slice.stats) {
      absl::StrAppend(&text, time, ",", CsvText(name), ",", CsvText(slice.label), ",",
                      CsvText(slice.physical_device), slice.emulated ? ",true," : ",false,",
                      CsvText(key), ",", FormatNumber(value), "\n");
    }
  }
  return text;
}

// "temperature.gpu (°C)" becomes "tessera_temperature_gpu_celsius".
std::string MetricName(const std::string& key) {
  std::string name = absl::StrReplaceAll(key, {{"%", "percent"}, {"°C", "celsius"}});
  for (char& c : name) c = absl::ascii_isalnum(c) ? absl::ascii_tolower(c) : '_';
  return "tessera_" + absl::StrJoin(absl::StrSplit(name, '_', absl::SkipEmpty()), "_");
}

std::string Label(std::string_view name, std::string_view value) {
  return absl::StrCat(name, "=\"",
                      absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
                      "\"");
}

std::string Prometheus(const StatsReport& report) {
  // Prometheus needs a metric's samples to be adjacent.
  std::map<std::string, std::string> families;
  const auto add = [&](const DeviceStats& stats, const std::string& labels) {
    for (const auto& [key, value] : stats) {
      const std::string name = MetricName(key);
      std::string& family = families[name];
      const bool rises = key.ends_with(".allocated") || key.ends_with(".freed") ||
                         key.starts_with("num_") || key == "slice_failed_allocations" ||
                         key == "slice_busy_seconds";
      if (family.empty()) family = absl::StrCat("# TYPE ", name, rises ? " counter\n" : " gauge\n");
      absl::StrAppend(&family, name, "{", labels, "} ", FormatNumber(value), "\n");
    }
  };
  const auto emulated = [](bool is) { return is ? ",emulated=\"true\"" : ""; };
  for (const auto& [device, telemetry, processes] : report.physical) {
    const std::string labels = absl::StrCat(Label("physical_device", device.name), ",",
                                            Label("uuid", device.uuid), emulated(device.emulated));
    add(telemetry, labels);
    for (const DeviceProcess& process : processes) {
      if (!process.memory_bytes) continue;
      add({{"process_memory_bytes", *process.memory_bytes}},
          absl::StrCat(labels, ",pid=\"", process.pid, "\",", Label("process", process.name)));
    }
  }
  for (const auto& [device, pool] : report.logical) {
    const std::string labels =
        absl::StrCat(Label("device", device.name), ",", Label("label", device.label), ",",
                     Label("physical_device", device.physical_device), emulated(device.emulated));
    add(pool, labels);
    if (device.memory_limit_bytes)
      add({{"memory_limit_bytes", *device.memory_limit_bytes}}, labels);
  }
  for (size_t i = 0; i < report.registered.size(); ++i) {
    const StatsReport::Registered& slice = report.registered[i];
    DeviceStats stats;
    for (const auto& [key, value] : slice.stats) stats["slice_" + key] = value;
    add(stats,
        absl::StrCat(Label("label", slice.label), ",pid=\"", slice.pid, "\",",
                     Label("process", slice.process), ",slice=\"", SliceIndexInProcess(report, i),
                     "\",", Label("physical_device", slice.physical_device), ",",
                     Label("uuid", slice.uuid), emulated(slice.emulated)));
  }
  std::string text;
  for (const auto& [name, family] : families) text += family;
  return text;
}

// Replaces invalid UTF-8 in names, because one invalid byte makes Prometheus refuse the whole page.
// Linux truncates a process's name to 15 bytes, perhaps within a character, and an app's labels can
// hold any bytes.
StatsReport WithValidNames(StatsReport report) {
  const auto repair = [](std::string& text) {
    text = Json::parse(Dump(text, -1)).get<std::string>();
  };
  for (StatsReport::Physical& entry : report.physical) {
    repair(entry.device.model);
    repair(entry.device.uuid);
    for (DeviceProcess& process : entry.processes) repair(process.name);
  }
  for (StatsReport::Logical& entry : report.logical) repair(entry.device.label);
  for (StatsReport::Registered& slice : report.registered) {
    repair(slice.label);
    repair(slice.process);
  }
  return report;
}

}  // namespace

double UnixSeconds(const StatsReport& report) {
  const auto since = std::chrono::floor<std::chrono::milliseconds>(report.time.time_since_epoch());
  return static_cast<double>(since.count()) / 1000;
}

DeviceStats WithTelemetry(const StatsReport& report, const StatsReport::Logical& entry) {
  DeviceStats stats = entry.pool;
  for (const auto& physical : report.physical) {
    if (physical.device.name != entry.device.physical_device) continue;
    stats.insert(physical.telemetry.begin(), physical.telemetry.end());
  }
  return stats;
}

std::string FormatNumber(double value) {
  char digits[400];
  return {digits, std::to_chars(digits, std::end(digits), value, std::chars_format::fixed).ptr};
}

}  // namespace internal

std::string FormatStats(const StatsReport& report, StatsFormat format) {
  const StatsReport valid = internal::WithValidNames(report);
  switch (format) {
    case StatsFormat::kJson:
      return internal::StatsAsJson(valid);
    case StatsFormat::kCsv:
      return "time,device,label,physical_device,emulated,key,value\n" + internal::CsvRows(valid);
    case StatsFormat::kCsvRows:
      return internal::CsvRows(valid);
    case StatsFormat::kPrometheus:
      return internal::Prometheus(valid);
    default:
      return internal::StatsAsTable(valid, format == StatsFormat::kBars);
  }
}

}  // namespace tessera
