#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/conformance/replay.h"

namespace tessera::conformance {

void ReplayCluster(const Json& test) {
  auto environment = test.at("env").get<Environment>();
  const auto rank_file =
      std::filesystem::temp_directory_path() / ("tessera-ranks-" + std::to_string(getpid()));
  if (test.contains("rank_file")) {
    std::ofstream(rank_file) << test["rank_file"].get<std::string>();
    const auto named = environment.find("LSB_DJOB_RANKFILE");
    if (named != environment.end() && !named->second.empty()) named->second = rank_file;
  }
  const absl::StatusOr<Cluster> cluster =
      DetectCluster(environment, test.at("hostname"), test.value("chosen", ""));
  std::filesystem::remove(rank_file);
  if (CompareStatus(cluster.status(), test, "detection")) return;
  Compare(Json{{"environment", cluster->launcher},
               {"rank", cluster->rank},
               {"local_rank", cluster->local_rank},
               {"node_rank", cluster->node_rank},
               {"world_size", cluster->world_size},
               {"main_address", cluster->main_address},
               {"main_port", cluster->main_port ? Json(*cluster->main_port) : Json()}},
          test, "detection");
}

}  // namespace tessera::conformance
