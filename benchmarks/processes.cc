// All-reduce between the ranks of a job, each waited for. With an argument, it repeats for ever.
#include <iostream>

#include "benchmarks/timing.h"
#include "tessera/tessera.h"

namespace tessera {
namespace {

absl::Status Run(bool endless) {
  const absl::StatusOr<Cluster> cluster = DetectCluster();
  if (!cluster.ok()) return cluster.status();
  Context context;
  absl::Status status = context.SetVisibleDevices({}, "GPU");
  if (status.ok()) status = JoinJob(context, *cluster, {.silence = std::chrono::seconds(4)});
  const DeviceScope on(context, "CPU:0");
  for (bool again = true; status.ok() && again; again = endless) {
    for (const int64_t bytes : {KiB(1), MiB(64)}) {
      const Tensor x = Fill({bytes / 4}, cluster->rank + 1);
      const auto reduce = [&] {
        if (status.ok()) status = AllReduce(x, {.group_size = cluster->world_size}).Wait();
      };
      timing::Race({{"tessera/processes " + std::to_string(bytes), reduce}},
                   bytes > KiB(1) ? 3 : 300, [] {});
    }
  }
  return status;
}

}  // namespace
}  // namespace tessera

int main(int argc, char**) {
  const absl::Status status = tessera::Run(argc > 1);
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
