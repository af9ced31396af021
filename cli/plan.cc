#include <filesystem>

#include "absl/strings/match.h"
#include "cli/setup.h"
#include "tessera/base/atomic_file.h"
#include "tessera/base/status.h"
#include "tessera/base/table.h"
#include "tessera/base/text_file.h"
#include "tessera/config/any_config.h"
#include "tessera/device/registry/admission.h"
#include "tessera/device/registry/enclosing_run.h"
#include "tessera/device/registry/registry.h"
#include "tessera/runtime/stats/device_json.h"

namespace tessera::cli {
namespace {

using internal::Invalid;
using internal::Json;

absl::Status WriteTfProto(const Setup& setup, const std::string& given) {
  TESSERA_ASSIGN_OR_RETURN(const TfExport exported, ExportTfConfig(setup.config, setup.machine));
  for (const std::string& note : exported.notes) Note(note);
  if (given.empty() || given == "-")
    return Print(exported.config.Serialize(TfConfig::Format::kText));
  const std::string path = internal::UserPath(given);
  if (std::error_code unused; std::filesystem::is_regular_file(path, unused)) {
    const std::string old = internal::ReadFile(path).value_or("unreadable");
    if (!old.empty() && !internal::IsTfConfigFile(path, old)) {
      return Invalid("--tf-proto would overwrite ", path,
                     ", which is no ConfigProto. Name another ",
                     "file, or put a config before the flag.");
    }
  }
  internal::AtomicFile file(path);
  file.Write(exported.config.Serialize(TfConfig::FormatOf(path)));
  return internal::At(path, file.Commit());
}

// Adjusts the plan for the memory and SMs that other processes hold at this moment.
absl::Status PlanBesideOthers(Setup& setup) {
  namespace registry = internal::registry;
  const absl::StatusOr<std::vector<registry::Entry>> others = registry::ReadRegistry();
  if (!others.ok()) {
    Note(absl::StrCat("other processes' slices are left out. ", others.status().message()));
  }
  if (!others.ok() || others->empty()) return absl::OkStatus();
  std::vector<LogicalDevice>& devices = setup.plan.logical_devices;
  std::vector<registry::Slice> slices = registry::ToSlices(devices, setup.machine);
  TESSERA_RETURN_IF_ERROR(registry::Admit(slices, *others));
  for (Unclaimed& left : setup.plan.unclaimed) {
    const auto is_on_it = [&](const auto& each) {
      return each.physical_device == left.physical_device;
    };
    const registry::Slice& first = *std::ranges::find_if(slices, is_on_it);
    left.memory_bytes =
        std::max<int64_t>(0, left.memory_bytes - registry::HeldMemory(first, *others));
    left.sm_count =
        first.device_sm_count - registry::CountSms(first, registry::HeldSms(first, *others));
    for (size_t i = 0; i < slices.size(); ++i) {
      if (!is_on_it(slices[i]) || slices[i].sm_count_asked == 0) continue;
      devices[i].sm_count = slices[i].sm_count;
      left.sm_count -= slices[i].sm_count;
    }
    left.sm_count = std::max(left.sm_count, 0);
    for (LogicalDevice& device : devices) {
      const bool shares = is_on_it(device) && device.sm_count_asked == 0;
      if (shares && setup.config.machine_wide && left.sm_count > 0) device.sm_count = left.sm_count;
    }
  }
  Note("this plan counts what other processes hold now. tessera stats lists their slices.");
  return absl::OkStatus();
}

std::string AsJson(const DevicePlan& plan) {
  Json json = {{"logical_devices", Json::array()}, {"unclaimed", Json::array()}};
  for (const LogicalDevice& device : plan.logical_devices) {
    json["logical_devices"].push_back(internal::ToJson(device));
  }
  for (const Unclaimed& left : plan.unclaimed) {
    json["unclaimed"].push_back({{"physical_device", left.physical_device},
                                 {"memory_bytes", left.memory_bytes},
                                 {"sm_count", left.sm_count}});
  }
  return internal::Dump(json, 2);
}

std::string AsTable(const DevicePlan& plan) {
  std::vector<internal::TableRow> rows = {{"LEFT ON", "UNRESERVED MEMORY", "UNGRANTED SMS"}};
  for (const Unclaimed& left : plan.unclaimed) {
    if (absl::StrContains(left.physical_device, ":CPU:")) continue;
    rows.push_back(
        {left.physical_device, FormatBytes(left.memory_bytes), absl::StrCat(left.sm_count)});
  }
  return DeviceTable(plan.logical_devices) +
         (rows.size() > 1 ? "\n" + internal::FormatTable(rows) : "");
}

}  // namespace

absl::Status ShowPlan(const Flags& given) {
  Flags flags = given;
  // In `--tf-proto config.json`, the file can only be the config.
  if (flags.tf_proto && flags.config_path.empty() &&
      absl::EndsWithIgnoreCase(*flags.tf_proto, ".json")) {
    flags.config_path = std::exchange(*flags.tf_proto, "");
  }
  const bool proto_is_output = flags.tf_proto == "" || flags.tf_proto == "-";
  if (proto_is_output && flags.json) {
    return Invalid("--json and --tf-proto both want standard output. Give --tf-proto a file.");
  }
  TESSERA_ASSIGN_OR_RETURN(Setup setup, Prepare(flags));
  const bool is_for_here =
      !flags.machine_path && !flags.tf_proto && !internal::registry::IsInsideRun();
  if (is_for_here) TESSERA_RETURN_IF_ERROR(PlanBesideOthers(setup));
  if (flags.tf_proto) TESSERA_RETURN_IF_ERROR(WriteTfProto(setup, *flags.tf_proto));
  return proto_is_output ? absl::OkStatus()
                         : Print(flags.json ? AsJson(setup.plan) : AsTable(setup.plan));
}

}  // namespace tessera::cli
