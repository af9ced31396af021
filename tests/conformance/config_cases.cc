// config.jsonl and config_protos/.
#include "tessera/base/status.h"
#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

template <typename Device>
Json Names(const std::vector<Device>& devices) {
  Json names = Json::array();
  for (const Device& device : devices) names.push_back(device.name);
  return names;
}

// The fields that get_config gives.
Json ToJson(const TfConfig& tf) {
  Json splits = Json::array();
  for (const auto& split : tf.virtual_devices) {
    splits.push_back({{"memory_limit_mb", split.memory_limit_mb},
                      {"priority", split.priority},
                      {"device_ordinal", split.device_ordinal}});
  }
  return {{"device_count", tf.device_count},
          {"allow_soft_placement", tf.allow_soft_placement},
          {"intra_op_parallelism_threads", tf.intra_op_parallelism_threads},
          {"inter_op_parallelism_threads", tf.inter_op_parallelism_threads},
          {"allow_growth", tf.allow_growth},
          {"visible_device_list", tf.visible_device_list},
          {"virtual_devices", splits}};
}

Json ToJson(const std::vector<VirtualDevice>& slices) {
  Json list = Json::array();
  for (const VirtualDevice& slice : slices) {
    Json& item = list.emplace_back(Json::object());
    if (slice.memory_limit)
      item["memory_limit"] = static_cast<double>(slice.memory_limit->BytesOf(0)) / MiB(1);
    if (slice.priority) item["experimental_priority"] = *slice.priority;
    if (slice.ordinal) item["experimental_device_ordinal"] = *slice.ordinal;
  }
  return list;
}

std::vector<VirtualDevice> ToSlices(const Json& list) {
  std::vector<VirtualDevice> slices;
  for (const Json& item : list) {
    VirtualDevice& slice = slices.emplace_back();
    if (item.contains("memory_limit")) slice.memory_limit = MiB(item["memory_limit"].get<double>());
    if (item.contains("experimental_priority"))
      slice.priority = item["experimental_priority"].get<int>();
    if (item.contains("experimental_device_ordinal"))
      slice.ordinal = item["experimental_device_ordinal"].get<int>();
  }
  return slices;
}

absl::Status Set(Context& context, const std::string& setting, const std::string& device,
                 Context::Type type, const Json& value) {
  if (setting == "visible_devices") {
    const auto names = value.get<std::vector<std::string>>();
    return context.SetVisibleDevices({names.begin(), names.end()}, type);
  }
  if (setting == "memory_growth") return context.SetMemoryGrowth(device, value);
  if (setting == "logical_device_configuration") {
    return context.SetVirtualDeviceConfiguration(device, ToSlices(value));
  }
  if (setting == "intra_op_parallelism_threads") return context.SetIntraOpThreads(value);
  if (setting == "inter_op_parallelism_threads") return context.SetInterOpThreads(value);
  if (setting == "soft_device_placement") {
    context.SetSoftPlacement(value);
  } else if (setting == "device_policy") {
    // To TensorFlow, None is the default.
    TESSERA_ASSIGN_OR_RETURN(
        const DevicePolicy policy,
        ParseDevicePolicy(value.is_null() ? "silent" : value.get<std::string>()));
    context.SetDevicePolicy(policy);
  } else {
    throw Mismatch("cannot set " + setting);
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> Get(Context& context, const std::string& call, const std::string& device,
                         Context::Type type) {
  if (call == "list_physical_devices") return Names(context.ListPhysicalDevices(type));
  if (call == "get_visible_devices") return Names(context.GetVisibleDevices(type));
  if (call == "get_soft_device_placement") return Json(context.soft_placement());
  if (call == "get_device_policy") return Json(DevicePolicyName(context.device_policy()));
  if (call == "get_intra_op_parallelism_threads") return Json(context.intra_op_threads());
  if (call == "get_inter_op_parallelism_threads") return Json(context.inter_op_threads());
  if (call == "list_logical_devices") {
    TESSERA_ASSIGN_OR_RETURN(const auto devices, context.ListLogicalDevices(type));
    return Names(devices);
  }
  if (call == "get_memory_growth") {
    TESSERA_ASSIGN_OR_RETURN(const auto growth, context.GetMemoryGrowth(device));
    return growth ? Json(*growth) : Json();
  }
  if (call == "get_logical_device_configuration") {
    TESSERA_ASSIGN_OR_RETURN(const auto slices, context.GetVirtualDeviceConfiguration(device));
    return slices ? ToJson(*slices) : Json();
  }
  if (call != "get_config") throw Mismatch("cannot call " + call);
  TESSERA_ASSIGN_OR_RETURN(const TfExport exported, context.GetTfConfig());
  return ToJson(exported.config);
}

}  // namespace

void ReplayConfig(const Json& test) {
  EmulatedGpus gpus;
  for (const Json& size : test.at("machine").at("gpu_memory_mb"))
    gpus.memory_bytes.push_back(MiB(size));
  Context context({.platforms = {MakeEmulatedPlatform(gpus)}});
  context.SetSoftPlacement(true);
  int number = 0;
  for (const Json& step : test.at("steps")) {
    const std::string call = step.at("call");
    const std::string what = absl::StrCat("step ", number++, " (", call, ")");
    const std::string device = step.value("device", "");
    std::optional<std::string> type;
    if (step.contains("type") && !step["type"].is_null()) type = step["type"].get<std::string>();
    if (call == "ensure_initialized") {
      CompareStatus(context.Initialize(), step, what);
    } else if (call.starts_with("set_")) {
      CompareStatus(Set(context, call.substr(4), device, type, step.at("value")), step, what);
    } else {
      Compare(Get(context, call, device, type), step, what);
    }
  }
}

void ReplayConfigProto(const Json& test, const Settings& settings) {
  const auto tf = TfConfig::Load(settings.folder + "/" + test.at("file").get<std::string>());
  if (absl::IsNotFound(tf.status())) Require(tf.status());
  if (CompareStatus(tf.status(), test, "parsing")) return;
  Json fields = ToJson(*tf);
  fields["log_device_placement"] = tf->log_device_placement;
  fields["per_process_gpu_memory_fraction"] = tf->per_process_gpu_memory_fraction;
  if (test.at("result").contains("num_virtual_devices_per_gpu")) {
    fields["num_virtual_devices_per_gpu"] = tf->num_virtual_devices_per_gpu;
  }
  Compare(fields, test, "parsing");
}

}  // namespace tessera::conformance
