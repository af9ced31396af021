#include "cli/setup.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/table.h"
#include "tessera/base/text_file.h"
#include "tessera/config/any_config.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"

namespace tessera::cli {
namespace {

using internal::At;
using internal::Invalid;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::vector<VirtualDevice>> ParseSlices(std::string_view type,
                                                       std::string_view text) {
  if (int count = 0; absl::SimpleAtoi(text, &count)) {
    // A plug-in's device cannot be split, which the plan reports with the reason.
    const bool needs_sizes = type == "GPU";
    if (!needs_sizes && (count < 1 || count > kMaxVirtualDevices)) {
      return Invalid("cannot make ", count, " virtual devices. Give 1 to ", kMaxVirtualDevices,
                     ".");
    }
    if (!needs_sizes) return std::vector<VirtualDevice>(count);
    if (count >= 1 && count <= 8) {
      return Invalid("a virtual GPU needs a memory limit. Write ", count, "x1GiB for ", count,
                     " of 1 GiB each, or ", count, "MiB for one small one.");
    }
  }
  TESSERA_ASSIGN_OR_RETURN(const std::vector<std::string> sizes, internal::ExpandSizeList(text));
  std::vector<VirtualDevice> slices;
  for (const std::string& size : sizes) {
    TESSERA_ASSIGN_OR_RETURN(slices.emplace_back().memory_limit, MemorySize::Parse(size));
  }
  return slices;
}

absl::StatusOr<DeviceConfig> ParseSplit(const std::string& flag) {
  const std::vector<std::string> sides = absl::StrSplit(flag, absl::MaxSplits('=', 1));
  if (sides.size() != 2) return Invalid("it has no \"=\". Write CPU:0=4 or GPU:0=2GiB,8GiB.");
  TESSERA_ASSIGN_OR_RETURN(const auto selection, internal::DeviceSelection::Parse(sides[0]));
  DeviceConfig entry = {.name = sides[0]};
  TESSERA_ASSIGN_OR_RETURN(entry.virtual_devices, ParseSlices(selection.type, sides[1]));
  return entry;
}

// Hides every accelerator but those listed. The CPU stays.
void AddVisible(const std::string& list, Config& config) {
  const std::string origin = "--visible " + list;
  config.devices.push_back({.name = "GPU:*", .visible = false, .origin = origin});
  for (const Plugin& plugin : config.plugins) {
    config.devices.push_back({.name = plugin.type + ":*", .visible = false, .origin = origin});
  }
  for (const std::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const bool bare = absl::ascii_isdigit(absl::StripAsciiWhitespace(item).front());
    config.devices.push_back(
        {.name = absl::StrCat(bare ? "GPU:" : "", item), .visible = true, .origin = origin});
  }
}

// The file, if there is one, and the plug-ins of the flags.
absl::StatusOr<Config> ReadConfig(const Flags& flags, const Machine& machine) {
  Config config;
  const bool given = !flags.config_path.empty();
  if (const std::string path = given ? flags.config_path : Variable("TESSERA_CONFIG");
      !path.empty()) {
    TESSERA_ASSIGN_OR_RETURN(config,
                             At(given ? "" : "TESSERA_CONFIG",
                                internal::LoadAnyConfig(internal::UserPath(path), machine)));
  }
  for (const std::string& flag : flags.plugins) {
    TESSERA_ASSIGN_OR_RETURN(Plugin plugin, At("--plugin", internal::ParsePluginFlag(flag)));
    std::erase_if(config.plugins, [&](const Plugin& old) { return old.type == plugin.type; });
    config.plugins.push_back(std::move(plugin));
  }
  return config;
}

absl::StatusOr<Config> AddDeviceFlags(Config config, const Flags& flags, const Machine& machine) {
  for (const std::string& split : flags.splits) {
    const std::string origin = "--split " + split;
    TESSERA_ASSIGN_OR_RETURN(config.devices.emplace_back(), At(origin, ParseSplit(split)));
    config.devices.back().origin = origin;
  }
  if (flags.visible) AddVisible(*flags.visible, config);
  TESSERA_ASSIGN_OR_RETURN(const Config resolved, internal::ResolveConfig(config, machine));
  for (const int gpu : internal::VisibleInOrder(resolved, machine, "GPU")) {
    if (!flags.growth || !resolved.devices[gpu].virtual_devices.empty()) continue;
    config.devices.push_back({.name = resolved.devices[gpu].name, .memory_growth = true});
  }
  return config;
}

absl::StatusOr<Setup> MakeSetup(const Flags& flags) {
  ContextOptions options;
  const std::string gpus = flags.emulate_gpus.value_or(Variable("TESSERA_EMULATE_GPUS"));
  if (flags.emulate_gpus || !gpus.empty()) {
    TESSERA_ASSIGN_OR_RETURN(std::vector<int64_t> memory,
                             At(flags.emulate_gpus ? "--emulate-gpus" : "TESSERA_EMULATE_GPUS",
                                internal::ParseEmulatedGpus(gpus)));
    options.platforms.push_back(MakeEmulatedPlatform({.memory_bytes = std::move(memory)}));
  }
  Setup setup = {std::make_unique<Context>(std::move(options)), {}, {}, {}};
  TESSERA_ASSIGN_OR_RETURN(setup.machine, flags.machine_path
                                              ? LoadMachine(internal::UserPath(*flags.machine_path))
                                              : setup.context->DescribeMachine());
  TESSERA_ASSIGN_OR_RETURN(Config config, ReadConfig(flags, setup.machine));
  // A machine file lists its plug-ins' devices itself.
  if (!flags.machine_path && !config.plugins.empty()) {
    TESSERA_RETURN_IF_ERROR(setup.context->Configure(Config{.plugins = config.plugins}));
    setup.machine = setup.context->DescribeMachine();
  }
  TESSERA_ASSIGN_OR_RETURN(setup.config, AddDeviceFlags(std::move(config), flags, setup.machine));
  TESSERA_ASSIGN_OR_RETURN(setup.plan, Plan(setup.config, setup.machine));
  return setup;
}

std::string ComputeOf(const LogicalDevice& device) {
  if (device.type == "CPU") {
    return absl::StrCat(device.threads, device.threads == 1 ? " thread" : " threads",
                        device.pinned ? " pinned to " : " on cores ",
                        internal::FormatNumberList(device.cores));
  }
  if (device.sm_count == 0) return "";
  return absl::StrCat(device.sm_count, " SMs",
                      device.sm_count_asked > 0
                          ? absl::StrCat(" granted (", device.sm_count_asked, " asked)")
                          : ", shared");
}

}  // namespace

absl::StatusOr<Setup> Prepare(const Flags& flags) {
  absl::StatusOr<Setup> setup = MakeSetup(flags);
  if (!setup.ok()) return Invalid(setup.status().message());
  return setup;
}

absl::StatusOr<std::unique_ptr<Context>> Start(const Flags& flags) {
  TESSERA_ASSIGN_OR_RETURN(Setup setup, Prepare(flags));
  TESSERA_RETURN_IF_ERROR(setup.context->Configure(setup.config));
  TESSERA_RETURN_IF_ERROR(setup.context->Initialize());
  return std::move(setup.context);
}

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  return internal::Error(absl::StatusCode::kUnavailable,
                         "cannot write the output: ", std::strerror(errno),
                         ". Check where it is redirected to.");
}

void Note(std::string_view text) { std::fputs(absl::StrCat("note: ", text, "\n").c_str(), stderr); }

std::string DeviceTable(const std::vector<LogicalDevice>& devices) {
  std::vector<internal::TableRow> rows = {
      {"LOGICAL DEVICE", "LABEL", "ON", "MEMORY LIMIT", "RESERVE", "COMPUTE", "PRIORITY"}};
  for (const LogicalDevice& device : devices) {
    rows.push_back({device.name, device.label,
                    device.physical_device + (device.emulated ? " (emulated)" : ""),
                    device.memory_limit_bytes ? FormatBytes(*device.memory_limit_bytes) : "none",
                    device.memory_reserve_bytes > 0 ? FormatBytes(device.memory_reserve_bytes) : "",
                    ComputeOf(device), device.priority != 0 ? absl::StrCat(device.priority) : ""});
  }
  return internal::FormatTable(rows);
}

}  // namespace tessera::cli
