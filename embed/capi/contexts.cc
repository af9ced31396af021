#include "tessera/base/suggest.h"
#include "tessera/config/selection.h"
#include "tessera/embed/capi/handles.h"

namespace tessera::capi {
namespace {

absl::StatusOr<std::unique_ptr<Context>> NewContext(const tessera_context_options& options) {
  ContextOptions platforms;
  if (options.emulated_gpus != nullptr) {
    if (options.max_delay_us < 0)
      return internal::Invalid("max_delay_us is negative. Give 0 or more.");
    TESSERA_ASSIGN_OR_RETURN(
        auto sizes,
        internal::At("emulated_gpus", internal::ParseEmulatedGpus(options.emulated_gpus)));
    platforms = {{MakeEmulatedPlatform(
        {std::move(sizes), std::chrono::microseconds(options.max_delay_us), options.seed})}};
  }
  auto context = std::make_unique<Context>(platforms);
  if (options.config != nullptr) {
    TESSERA_ASSIGN_OR_RETURN(const Config config, ParseConfig(options.config));
    TESSERA_RETURN_IF_ERROR(context->Configure(config));
  }
  return context;
}

absl::StatusOr<std::vector<LogicalDevice>> List(tessera_context& context, const char* type) {
  return type == nullptr ? context.value->ListLogicalDevices()
                         : context.value->ListLogicalDevices(type);
}

absl::StatusOr<StatsFormat> FormatNamed(std::string_view name) {
  if (name == "table") return StatsFormat::kTable;
  if (name == "json") return StatsFormat::kJson;
  if (name == "csv") return StatsFormat::kCsv;
  if (name == "prometheus") return StatsFormat::kPrometheus;
  return internal::Invalid("unknown format ", internal::Quoted(name), ". ",
                           internal::Suggest(name, {"table", "json", "csv", "prometheus"}));
}

}  // namespace

// A definition inside a namespace does not inherit the visibility that the header gives it.
#pragma GCC visibility push(default)
extern "C" {

tessera_status* tessera_context_create(const tessera_context_options* options,
                                       tessera_context** context) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context);
    if (options != nullptr) TESSERA_RETURN_IF_ERROR(CheckOptions(options));
    return Give(NewContext(options != nullptr ? *options : tessera_context_options{}), context);
  });
}

void tessera_context_free(tessera_context* context) { Free(context); }

tessera_status* tessera_reconfigure(tessera_context* context, const char* config) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, config);
    TESSERA_ASSIGN_OR_RETURN(const Config parsed, ParseConfig(config));
    return context->value->Reconfigure(parsed);
  });
}

tessera_status* tessera_sync(tessera_context* context, const char* device) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context);
    return device == nullptr ? context->value->Sync() : context->value->Sync(device);
  });
}

tessera_status* tessera_trim(tessera_context* context, const char* device) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context);
    return device == nullptr ? context->value->Trim() : context->value->Trim(device);
  });
}

tessera_status* tessera_describe_machine(tessera_context* context, char** json) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, json);
    return CopyTextToCaller(MachineToJson(context->value->DescribeMachine()), json);
  });
}

tessera_status* tessera_device_count(tessera_context* context, const char* type, size_t* count) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, count);
    TESSERA_ASSIGN_OR_RETURN(const auto devices, List(*context, type));
    *count = devices.size();
    return absl::OkStatus();
  });
}

tessera_status* tessera_device_get(tessera_context* context, const char* type, size_t index,
                                   tessera_device_info* info) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, info);
    TESSERA_ASSIGN_OR_RETURN(const auto devices, List(*context, type));
    if (index >= devices.size())
      return internal::Invalid("the index is ", index, ". Give one below ", devices.size(), ".");
    const LogicalDevice& device = devices[index];
    const std::lock_guard lock(context->mutex);
    const auto keep = [&](const std::string& text) {
      return context->strings.insert(text).first->c_str();
    };
    return Fill(info, {0, keep(device.name), keep(device.label), keep(device.physical_device),
                       device.memory_limit_bytes.value_or(-1), device.sm_count, device.emulated});
  });
}

tessera_status* tessera_device_stat(tessera_context* context, const char* device, const char* key,
                                    double* value) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, device, key, value);
    TESSERA_ASSIGN_OR_RETURN(const DeviceStats stats, context->value->GetDeviceStats(device));
    if (!stats.contains(key)) {
      return internal::Error(absl::StatusCode::kNotFound, device, " has no figure ",
                             internal::Quoted(key), ". Use one that tessera_stats_report lists.");
    }
    *value = stats.at(key);
    return absl::OkStatus();
  });
}

tessera_status* tessera_stats_report(tessera_context* context, const char* format, char** text) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, format, text);
    TESSERA_ASSIGN_OR_RETURN(const StatsFormat chosen, FormatNamed(format));
    TESSERA_ASSIGN_OR_RETURN(const StatsReport report, context->value->GetStatsReport());
    return CopyTextToCaller(FormatStats(report, chosen), text);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace tessera::capi
