// Puts a constant on each logical device, and all-reduces across each type.
#include <algorithm>
#include <chrono>
#include <map>

#include "absl/strings/str_format.h"
#include "cli/setup.h"
#include "tessera/base/status.h"
#include "tessera/base/table.h"
#include "tessera/config/local_job.h"
#include "tessera/runtime/stats/device_json.h"

namespace tessera::cli {
namespace {

using internal::Json;
using DeviceList = std::vector<LogicalDevice>;

constexpr int kTimedRounds = 5;

struct Outcome {
  std::string type;
  int members = 0;
  int64_t bytes = 0;
  std::string transport;
  double gigabytes_per_second = 0;
};

absl::Status Verify(const Tensor& tensor, const std::vector<float>& want, std::string_view what) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<float> got, tensor.ToVector<float>());
  const auto [bad, expected] = std::ranges::mismatch(got, want);
  if (bad == got.end()) return absl::OkStatus();
  return internal::Error(absl::StatusCode::kDataLoss, what, " on ", tensor.device(), " gave ", *bad,
                         " in place of ", *expected, " at element ", bad - got.begin(),
                         ". Check the device's memory, and report this if that is sound.");
}

// Small whole numbers, so that every sum is exact.
std::vector<float> Pattern(int64_t count, int factor, int offset) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % 251 * factor + offset);
  return values;
}

// The size of each member's input: large enough to measure bandwidth, and small enough to fit every
// slice and the host.
int64_t BytesForEach(const DeviceList& devices) {
  const bool on_host = devices[0].type == "CPU" || devices[0].emulated;
  int64_t bytes = std::min(MiB(64), (on_host ? MiB(32) : MiB(256)) / std::ssize(devices));
  // The first member may also hold a copy of every other member's input.
  const int64_t copies = 6 + std::ssize(devices);
  for (const LogicalDevice& device : devices) {
    bytes = std::min(bytes, device.memory_limit_bytes.value_or(INT64_MAX) / copies);
  }
  return std::max<int64_t>(4, bytes / 256 * 256);
}

absl::StatusOr<Outcome> CheckAllReduce(Context& context, const DeviceList& devices) {
  std::vector<std::string> names;
  for (const LogicalDevice& device : devices) names.push_back(device.name);
  TESSERA_ASSIGN_OR_RETURN(const Group group, Group::World(context, names));
  Outcome outcome = {devices[0].type, group.size(), BytesForEach(devices),
                     std::string(group.transport())};
  const int64_t count = outcome.bytes / 4;
  std::vector<Tensor> inputs;
  for (const std::string& name : names) {
    const DeviceScope on(context, name);
    const std::vector<float> values =
        Pattern(count, 1, group.first_rank() + static_cast<int>(inputs.size()));
    TESSERA_RETURN_IF_ERROR(Verify(inputs.emplace_back(Constant(values)), values, "A constant"));
  }
  std::vector<Tensor> results(inputs.size());
  std::chrono::duration<double> fastest = std::chrono::hours(1);
  for (int round = 0; round <= kTimedRounds; ++round) {
    std::ranges::fill(results, Tensor());
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < inputs.size(); ++i) results[i] = group.AllReduce(inputs[i]);
    for (const Tensor& result : results) TESSERA_RETURN_IF_ERROR(result.Wait());
    fastest =
        std::min<std::chrono::duration<double>>(fastest, std::chrono::steady_clock::now() - start);
  }
  const std::vector<float> sums =
      Pattern(count, group.size(), group.size() * (group.size() - 1) / 2);
  for (const Tensor& result : results) TESSERA_RETURN_IF_ERROR(Verify(result, sums, "AllReduce"));
  // No rank reports success before all have verified their values.
  for (size_t i = 0; i < names.size(); ++i) {
    const DeviceScope on(context, names[i]);
    results[i] = group.Barrier();
  }
  for (const Tensor& result : results) TESSERA_RETURN_IF_ERROR(result.Wait());
  outcome.gigabytes_per_second =
      2e-9 * static_cast<double>(outcome.bytes) * group.size() / fastest.count();
  return outcome;
}

std::string AsJson(int world_size, const DeviceList& devices,
                   const std::vector<Outcome>& outcomes) {
  Json json = {{"ok", true},
               {"world_size", world_size},
               {"logical_devices", Json::array()},
               {"all_reduce", Json::array()}};
  for (const LogicalDevice& device : devices)
    json["logical_devices"].push_back(internal::ToJson(device));
  for (const Outcome& outcome : outcomes) {
    json["all_reduce"].push_back({{"type", outcome.type},
                                  {"members", outcome.members},
                                  {"bytes", outcome.bytes},
                                  {"transport", outcome.transport},
                                  {"gigabytes_per_second", outcome.gigabytes_per_second}});
  }
  return internal::Dump(json, 2);
}

std::string AsTable(const DeviceList& devices, const std::vector<Outcome>& outcomes) {
  std::vector<internal::TableRow> rows = {
      {"ALL-REDUCE", "MEMBERS", "EACH", "TRANSPORT", "READ + WRITTEN"}};
  for (const Outcome& outcome : outcomes) {
    rows.push_back({outcome.type, absl::StrCat(outcome.members), FormatBytes(outcome.bytes),
                    outcome.transport, absl::StrFormat("%.1f GB/s", outcome.gigabytes_per_second)});
  }
  return absl::StrCat(DeviceTable(devices), "\n", internal::FormatTable(rows),
                      "\nOK: every value is right on every logical device.\n");
}

}  // namespace

absl::Status Check(const Flags& flags) {
  const absl::StatusOr<Cluster> cluster = DetectCluster(flags.launcher);
  if (!cluster.ok()) return internal::Invalid(cluster.status().message());
  internal::WarnOfUnjoinedJob(*cluster);
  TESSERA_ASSIGN_OR_RETURN(const std::unique_ptr<Context> context, Start(flags));
  TESSERA_ASSIGN_OR_RETURN(const DeviceList devices, context->ListLogicalDevices());
  TESSERA_RETURN_IF_ERROR(JoinJob(*context, *cluster));
  std::map<std::string, DeviceList> by_type;
  for (const LogicalDevice& device : devices) by_type[device.type].push_back(device);
  std::vector<Outcome> outcomes;
  for (const auto& [type, members] : by_type) {
    TESSERA_ASSIGN_OR_RETURN(outcomes.emplace_back(), CheckAllReduce(*context, members));
  }
  if (cluster->rank != 0) return absl::OkStatus();
  return Print(flags.json ? AsJson(cluster->world_size, devices, outcomes)
                          : AsTable(devices, outcomes));
}

}  // namespace tessera::cli
