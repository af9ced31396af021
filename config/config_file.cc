// Converts between the config file's Protobuf schema and the plain Config structs.
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/config.h"
#include "tessera/config/proto/config.pb.h"
#include "tessera/config/proto/reader.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"

namespace tessera {
namespace internal {
namespace {

constexpr int kVersion = 1;

absl::StatusOr<VirtualDevice> FromProto(const proto::VirtualDevice& in, const std::string& path,
                                        const Places& places) {
  const auto at = [&](std::string_view field) { return places.Of(ChildPath(path, field)); };
  VirtualDevice slice = {.label = in.label()};
  if (in.has_memory_limit()) {
    TESSERA_ASSIGN_OR_RETURN(slice.memory_limit,
                             At(at("memory_limit"), MemorySize::Parse(in.memory_limit())));
  }
  if (in.has_memory_reserve()) {
    TESSERA_ASSIGN_OR_RETURN(slice.memory_reserve,
                             At(at("memory_reserve"), MemorySize::Parse(in.memory_reserve())));
  }
  if (in.has_cores()) {
    TESSERA_ASSIGN_OR_RETURN(slice.cores, At(at("cores"), ParseNumberList(in.cores())));
  }
  if (in.has_sm_count()) slice.sm_count = in.sm_count();
  if (in.has_priority()) slice.priority = in.priority();
  if (in.has_ordinal()) slice.ordinal = in.ordinal();
  return slice;
}

absl::StatusOr<DeviceConfig> FromProto(const proto::Device& in, const std::string& path,
                                       const Places& places) {
  DeviceConfig entry = {.name = in.name(), .origin = places.Of(path)};
  if (!in.has_name()) return Invalid(entry.origin, ": it has no name. Add one, such as GPU:0.");
  TESSERA_RETURN_IF_ERROR(
      At(places.Of(ChildPath(path, "name")), DeviceSelection::Parse(in.name()).status()));
  if (in.has_visible()) entry.visible = in.visible();
  if (in.has_memory_growth()) entry.memory_growth = in.memory_growth();
  if (in.has_order()) entry.order = in.order();
  const std::string list = ChildPath(path, "virtual_devices");
  if (in.virtual_devices().empty() && places.Has(list)) {
    return Invalid(places.Of(list), ": the list is empty. Add a virtual device, remove the key ",
                   "to use the device whole, or set visible to false.");
  }
  for (int i = 0; i < in.virtual_devices_size(); ++i) {
    TESSERA_ASSIGN_OR_RETURN(entry.virtual_devices.emplace_back(),
                             FromProto(in.virtual_devices(i), ElementPath(list, i), places));
  }
  return entry;
}

absl::StatusOr<Config> FromProto(const proto::Config& in, const Places& places) {
  if (in.has_version() && in.version() != kVersion) {
    return Invalid(places.Of("version"), ": this tessera reads version ", kVersion, ", not ",
                   in.version(), ". Correct the number, or upgrade tessera.");
  }
  Config config = {.soft_placement = in.soft_placement(),
                   .log_placement = in.log_placement(),
                   .intra_op_threads = in.intra_op_threads(),
                   .inter_op_threads = in.inter_op_threads(),
                   .machine_wide = in.machine_wide()};
  TESSERA_RETURN_IF_ERROR(CheckThreadCount(places.Of("intra_op_threads"), in.intra_op_threads()));
  TESSERA_RETURN_IF_ERROR(CheckThreadCount(places.Of("inter_op_threads"), in.inter_op_threads()));
  if (in.has_device_policy()) {
    TESSERA_ASSIGN_OR_RETURN(config.device_policy,
                             At(places.Of("device_policy"), ParseDevicePolicy(in.device_policy())));
  }
  size_t slices = 0;
  for (const proto::Device& entry : in.devices()) slices += entry.virtual_devices_size();
  TESSERA_RETURN_IF_ERROR(At(places.Of(""), CheckDeviceCount("virtual devices", slices)));
  TESSERA_RETURN_IF_ERROR(
      At(places.Of(""), CheckDeviceCount("entries for devices", in.devices_size())));
  for (int i = 0; i < in.devices_size(); ++i) {
    TESSERA_ASSIGN_OR_RETURN(config.devices.emplace_back(),
                             FromProto(in.devices(i), ElementPath("devices", i), places));
  }
  for (int i = 0; i < in.plugins_size(); ++i) {
    const proto::Plugin& plugin = in.plugins(i);
    if (!plugin.has_type() || !plugin.has_path()) {
      return Invalid(places.Of(ElementPath("plugins", i)), ": a plug-in needs a type, such as ",
                     "XLA_GPU, and the path of its shared library. Give both.");
    }
    config.plugins.push_back(
        {plugin.type(), plugin.path(), {plugin.options().begin(), plugin.options().end()}});
  }
  return config;
}

void ToProto(const VirtualDevice& slice, proto::VirtualDevice& out) {
  if (!slice.label.empty()) out.set_label(slice.label);
  if (slice.memory_limit) out.set_memory_limit(slice.memory_limit->ToString());
  if (slice.memory_reserve) out.set_memory_reserve(slice.memory_reserve->ToString());
  if (slice.sm_count) out.set_sm_count(*slice.sm_count);
  if (!slice.cores.empty()) out.set_cores(FormatNumberList(slice.cores));
  if (slice.priority) out.set_priority(*slice.priority);
  if (slice.ordinal) out.set_ordinal(*slice.ordinal);
}

void ToProto(const DeviceConfig& entry, proto::Device& out) {
  out.set_name(entry.name);
  if (entry.visible) out.set_visible(*entry.visible);
  if (entry.memory_growth) out.set_memory_growth(*entry.memory_growth);
  if (entry.order) out.set_order(*entry.order);
  for (const VirtualDevice& slice : entry.virtual_devices)
    ToProto(slice, *out.add_virtual_devices());
}

}  // namespace
}  // namespace internal

absl::StatusOr<Config> ParseConfig(std::string_view text, std::string_view source) {
  internal::proto::Config message;
  TESSERA_ASSIGN_OR_RETURN(const internal::Places places,
                           internal::ReadMessage(text, source, message));
  return internal::FromProto(message, places);
}

absl::StatusOr<Config> LoadConfig(const std::string& path) {
  TESSERA_ASSIGN_OR_RETURN(const std::string bytes, internal::ReadFile(path));
  return ParseConfig(bytes, path);
}

std::string ConfigToJson(const Config& config) {
  internal::proto::Config out;
  out.set_version(internal::kVersion);
  for (const DeviceConfig& entry : config.devices) internal::ToProto(entry, *out.add_devices());
  if (config.soft_placement) out.set_soft_placement(true);
  if (config.log_placement) out.set_log_placement(true);
  if (config.device_policy != DevicePolicy::kSilent) {
    out.set_device_policy(DevicePolicyName(config.device_policy));
  }
  if (config.intra_op_threads != 0) out.set_intra_op_threads(config.intra_op_threads);
  if (config.inter_op_threads != 0) out.set_inter_op_threads(config.inter_op_threads);
  if (config.machine_wide) out.set_machine_wide(true);
  for (const Plugin& plugin : config.plugins) {
    internal::proto::Plugin& entry = *out.add_plugins();
    entry.set_type(plugin.type);
    entry.set_path(plugin.path);
    entry.mutable_options()->insert(plugin.options.begin(), plugin.options.end());
  }
  return internal::WriteJson(out);
}

}  // namespace tessera
