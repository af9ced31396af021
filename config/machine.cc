#include "tessera/config/machine.h"

#include <set>

#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/proto/machine.pb.h"
#include "tessera/config/proto/reader.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"

namespace tessera {
namespace internal {
namespace {

constexpr int kMachineVersion = 1;
constexpr std::string_view kRemedy = " Write the file with `tessera devices --json`.";

absl::StatusOr<PhysicalDevice> FromProto(const proto::PhysicalDevice& in) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceSelection named, DeviceSelection::Parse(in.name()));
  if (named.indices.size() != 1 || (in.has_type() && in.type() != named.type)) {
    return Invalid("its name must be one device of its type.", kRemedy);
  }
  PhysicalDevice device = {.name = PhysicalDeviceName(named.type, named.indices[0]),
                           .type = named.type,
                           .index = named.indices[0],
                           .model = in.model(),
                           .uuid = in.uuid(),
                           .memory_bytes = in.memory_bytes(),
                           .driver_overhead_bytes = in.driver_overhead_bytes(),
                           .page_bytes = in.page_bytes(),
                           .sm_count = in.sm_count(),
                           .sm_granularity = in.sm_granularity(),
                           .sm_groups = in.sm_groups(),
                           .threads = in.threads(),
                           .emulated = in.emulated(),
                           .splittable = in.splittable(),
                           .from_plugin = in.from_plugin()};
  if (device.type == "CPU") {
    TESSERA_ASSIGN_OR_RETURN(device.cores, At("cores", ParseNumberList(in.cores())));
  }
  if (device.driver_overhead_bytes < 0 || device.memory_bytes <= device.driver_overhead_bytes ||
      device.page_bytes <= 0) {
    return Invalid("memory_bytes must be above driver_overhead_bytes, and page_bytes above 0.",
                   kRemedy);
  }
  if (device.sm_groups < 0 || device.sm_granularity < (device.sm_groups > 0) ||
      int64_t{device.sm_groups} * device.sm_granularity > device.sm_count) {
    return Invalid("sm_groups groups of sm_granularity must fit in sm_count.", kRemedy);
  }
  return device;
}

void ToProto(const PhysicalDevice& device, proto::PhysicalDevice& out) {
  out.set_name(device.name);
  out.set_type(device.type);
  out.set_model(device.model);
  if (!device.uuid.empty()) out.set_uuid(device.uuid);
  out.set_memory_bytes(device.memory_bytes);
  out.set_driver_overhead_bytes(device.driver_overhead_bytes);
  out.set_page_bytes(device.page_bytes);
  if (device.sm_count > 0) {
    out.set_sm_count(device.sm_count);
    out.set_sm_granularity(device.sm_granularity);
    out.set_sm_groups(device.sm_groups);
  }
  if (!device.cores.empty()) {
    out.set_cores(FormatNumberList(device.cores));
    out.set_threads(device.threads);
  }
  out.set_emulated(device.emulated);
  out.set_splittable(device.splittable);
  if (device.from_plugin) out.set_from_plugin(true);
}

absl::StatusOr<Machine> FromProto(const proto::Machine& in, const Places& places) {
  if (in.has_version() && in.version() != kMachineVersion) {
    return Invalid(places.Of("version"), ": this tessera reads version ", kMachineVersion, ", not ",
                   in.version(), ". Upgrade tessera.");
  }
  if (in.physical_devices().empty())
    return Invalid(places.Of(""), ": it lists no device.", kRemedy);
  TESSERA_RETURN_IF_ERROR(
      At(places.Of(""), CheckDeviceCount("physical devices", in.physical_devices_size())));
  Machine machine = {.notes = {in.notes().begin(), in.notes().end()}};
  std::set<std::string> names;
  for (int i = 0; i < in.physical_devices_size(); ++i) {
    const std::string place = places.Of(ElementPath("physical_devices", i));
    TESSERA_ASSIGN_OR_RETURN(PhysicalDevice device, At(place, FromProto(in.physical_devices(i))));
    if (!names.insert(device.name).second) {
      return Invalid(place, ": ", device.name, " is listed twice. Keep one.");
    }
    machine.devices.push_back(std::move(device));
  }
  return machine;
}

}  // namespace
}  // namespace internal

std::string MachineToJson(const Machine& machine) {
  internal::proto::Machine out;
  out.set_version(internal::kMachineVersion);
  for (const PhysicalDevice& device : machine.devices) {
    internal::ToProto(device, *out.add_physical_devices());
  }
  for (const std::string& note : machine.notes) out.add_notes(note);
  return internal::WriteJson(out);
}

absl::StatusOr<Machine> LoadMachine(const std::string& path) {
  TESSERA_ASSIGN_OR_RETURN(const std::string bytes, internal::ReadFile(path));
  internal::proto::Machine message;
  TESSERA_ASSIGN_OR_RETURN(const internal::Places places,
                           internal::ReadMessage(bytes, path, message));
  return internal::FromProto(message, places);
}

}  // namespace tessera
