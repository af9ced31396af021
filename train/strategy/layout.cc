// From a strategy's options to devices and processes.
#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/collective/job/join.h"
#include "tessera/collective/rendezvous.h"
#include "tessera/config/local_job.h"
#include "tessera/config/selection.h"
#include "tessera/train/strategy/spawn.h"
#include "tessera/train/strategy/strategy_state.h"

namespace tessera::internal {
namespace {

absl::Status SplitCpu(Context& context, int count) {
  if (context.EnsureVirtualCpus(count).ok()) return absl::OkStatus();
  TESSERA_ASSIGN_OR_RETURN(const auto slices, context.GetVirtualDeviceConfiguration("CPU:0"));
  if (slices) return context.EnsureVirtualCpus(count);
  // The context is initialized already, most likely because the data was loaded into it.
  TESSERA_ASSIGN_OR_RETURN(Config config, context.GetConfig());
  config.devices.push_back({.name = "CPU:0", .virtual_devices = std::vector<VirtualDevice>(count)});
  return context.Reconfigure(config);
}

absl::StatusOr<std::string> ChooseName(const StrategyOptions& options, const Cluster& cluster,
                                       int count) {
  const std::vector<std::string> names = {"auto", "single_device", "data_parallel", "ddp",
                                          "ddp_spawn"};
  const std::string& name = options.name;
  if (std::ranges::count(names, name) == 0)
    return Invalid("There is no strategy ", Quoted(name), ". ", Suggest(name, names));
  const int hosts = options.num_nodes.value_or(1);
  if (hosts < 1) return Invalid("num_nodes is ", hosts, ". Give 1 or more.");
  const bool launched = cluster.world_size > 1;
  if (name == "ddp_spawn" || (launched && (name == "auto" || name == "ddp")))
    return name == "auto" ? "ddp" : name;
  if (launched) {
    return Invalid("The strategy ", name, " is for one process, but ", cluster.launcher,
                   " has started ", cluster.world_size,
                   ". Use \"ddp\", or set TESSERA_LAUNCHER=none.");
  }
  if (hosts > 1 || (name == "ddp" && count > 1)) {
    return Invalid("The options ask for several processes, but no launcher has started any. Use ",
                   "`tessera launch`, torchrun, mpirun or srun, or the strategy \"ddp_spawn\".");
  }
  if (name == "single_device" && count > 1)
    return Invalid("The strategy single_device got ", count, " devices. Give it one.");
  return name != "auto" ? name : count > 1 ? "data_parallel" : "single_device";
}

absl::Status CheckJobSize(const StrategyOptions& options, const Cluster& cluster, int count) {
  const auto* text = std::get_if<std::string>(&options.devices.value);
  const int* number = std::get_if<int>(&options.devices.value);
  const bool all = (text != nullptr && (*text == "auto" || *text == "-1")) ||
                   (number != nullptr && *number == -1);
  const int each = all ? 1 : count;
  const int hosts = options.num_nodes.value_or(std::max(1, cluster.world_size / each));
  if (cluster.node_rank < hosts && cluster.world_size % hosts == 0 &&
      (each == 1 || each * hosts == cluster.world_size)) {
    return absl::OkStatus();
  }
  return Invalid("devices is ", count, " and num_nodes is ", hosts, ", but this is host ",
                 cluster.node_rank, " of a job of ", cluster.world_size,
                 " processes. Start one process for each device on each host.");
}

absl::Status JoinOnce(Context& context, const Cluster& cluster, std::chrono::milliseconds timeout) {
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, RuntimeOf(context));
  return runtime->Get<Rendezvous>().job() != nullptr
             ? absl::OkStatus()
             : JoinJobWhile(context, cluster, {.timeout = timeout}, CheckSpawnedRanks);
}

}  // namespace

absl::StatusOr<Layout> ChooseLayout(Context& context, const StrategyOptions& options) {
  TESSERA_ASSIGN_OR_RETURN(Cluster cluster, options.cluster ? *options.cluster : OwnCluster());
  TESSERA_ASSIGN_OR_RETURN(DeviceChoice choice,
                           ChooseDevices(context, options.accelerator, options.devices, cluster));
  if (cluster.world_size > 1 && !cluster.warning.empty()) return Refused(cluster.warning);
  const auto count = static_cast<int>(choice.numbers.size());
  Layout layout;
  TESSERA_ASSIGN_OR_RETURN(layout.name, ChooseName(options, cluster, count));
  if (const int hosts = options.num_nodes.value_or(1);
      layout.name == "ddp_spawn" && cluster.world_size == 1) {
    TESSERA_ASSIGN_OR_RETURN(cluster, SpawnRanks(count, hosts));
    TESSERA_ASSIGN_OR_RETURN(choice,
                             ChooseDevices(context, options.accelerator, options.devices, cluster));
  }
  WarnOfUnjoinedJob(cluster);
  if (cluster.world_size > 1) {
    absl::Status status = CheckJobSize(options, cluster, count);
    if (status.ok()) status = JoinOnce(context, cluster, options.timeout);
    if (!status.ok()) {
      StopSpawnedRanks();
      return status;
    }
    // Each process uses its own CPU:0. A process that sees a single GPU uses it, whatever number
    // `devices` gave for this rank.
    TESSERA_ASSIGN_OR_RETURN(const auto present, context.ListLogicalDevices(choice.type));
    if (!choice.are_named && (choice.type == "CPU" || present.size() == 1)) choice.root = 0;
    choice.numbers = {choice.root};
    layout.processes = cluster.world_size;
    layout.process = cluster.rank;
  } else if (choice.type == "CPU" && count > 1 && !choice.are_named) {
    TESSERA_RETURN_IF_ERROR(SplitCpu(context, count));
  }
  layout.root_device = LogicalDeviceName(choice.type, choice.root);
  layout.home = choice.are_named ? layout.root_device : "CPU:0";
  if (!options.home_device.empty()) {
    TESSERA_ASSIGN_OR_RETURN(const DeviceRef home,
                             At("home_device", FindDevice(context, options.home_device)));
    layout.home = home->name();
  }
  std::ranges::sort(choice.numbers);
  for (const int number : choice.numbers)
    layout.devices.push_back(LogicalDeviceName(choice.type, number));
  return layout;
}

}  // namespace tessera::internal
