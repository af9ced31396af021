// What a user asks for, as plain values. docs/configuration.md describes each field.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/config/units.h"

#pragma GCC visibility push(default)
namespace tessera {

inline constexpr int kMaxVirtualDevices = 1024;  // For each physical device.
inline constexpr int kMaxDevices = 4096;         // Of any kind, in a config or a machine.
inline constexpr int kMaxThreads = 4096;

// One slice of a physical device.
struct VirtualDevice {
  bool operator==(const VirtualDevice&) const = default;

  // Required on a GPU.
  std::optional<MemorySize> memory_limit{};
  // GPUs: memory held from initialization on. By default the whole limit.
  std::optional<MemorySize> memory_reserve{};
  // GPUs: SMs for this slice alone. By default the slice shares the SMs that no other slice owns.
  std::optional<int> sm_count{};
  // CPUs: cores for this slice alone. By default the slice shares the cores that no other slice
  // owns.
  std::vector<int> cores{};
  // GPUs: stream priority; lower is more urgent.
  std::optional<int> priority{};
  // GPUs: a lower ordinal gets a lower logical number.
  std::optional<int> ordinal{};
  // A name that scopes accept and that stats and errors show.
  std::string label{};
};

// Settings for one or more physical devices. A later entry overrides the fields that it sets.
struct DeviceConfig {
  bool operator==(const DeviceConfig&) const = default;

  std::string name{};  // "GPU:0", "GPU:0-7" or "GPU:*"
  std::optional<bool> visible{};
  std::optional<bool> memory_growth{};
  // Among devices of one type, a lower order is numbered first.
  std::optional<int> order{};
  std::vector<VirtualDevice> virtual_devices{};
  // Where this entry was written, for error messages.
  std::string origin{};
};

// A PJRT plug-in, whose devices become a type of their own. See docs/plugins.md.
struct Plugin {
  bool operator==(const Plugin&) const = default;

  std::string type{};  // In capitals: "XLA_GPU" or "TPU".
  std::string path{};  // The plug-in's shared library.
  // A value that parses as "true", "false" or a number reaches the plug-in as a bool or a number.
  std::map<std::string, std::string> options{};
};

// What happens when an op's operand is on another device.
enum class DevicePolicy {
  kSilent,          // It is copied.
  kWarn,            // It is copied, and the copy is logged.
  kSilentForInt32,  // An int32 operand is copied; any other fails the op.
  kExplicit,        // The op fails.
};

// The names are "silent", "warn", "silent_for_int32" and "explicit".
absl::StatusOr<DevicePolicy> ParseDevicePolicy(std::string_view name);
std::string_view DevicePolicyName(DevicePolicy policy);

struct Config {
  bool operator==(const Config&) const = default;

  std::vector<DeviceConfig> devices{};
  bool soft_placement = false;
  DevicePolicy device_policy = DevicePolicy::kSilent;
  bool log_placement = false;
  // Threads for one CPU op, and for deferred CPU ops side by side. 0 picks a default.
  int intra_op_threads = 0;
  int inter_op_threads = 0;
  // Records the slices in the machine's registry. Other processes that use the registry are then
  // not granted the slices' SMs, cores or reserves. `tessera stats` shows registered slices, and
  // `tessera resize` can change them.
  bool machine_wide = false;
  // Plug-ins are loaded when a context is configured. Loading starts their threads, which do not
  // survive a fork.
  std::vector<Plugin> plugins{};
};

// Reads JSON or text proto. `source` names the text in error messages.
absl::StatusOr<Config> ParseConfig(std::string_view text, std::string_view source = "config");
absl::StatusOr<Config> LoadConfig(const std::string& path);
std::string ConfigToJson(const Config& config);

}  // namespace tessera
#pragma GCC visibility pop
