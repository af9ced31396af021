// This process's place in a multi-process job, as its launcher's environment variables describe it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#pragma GCC visibility push(default)
namespace tessera {

using Environment = std::map<std::string, std::string>;

struct Cluster {
  // "tessera", "torchelastic", "openmpi", "mpich", "pals", "slurm", "lsf", "kubeflow" or "none".
  std::string launcher = "none";
  int rank = 0;
  int local_rank = 0;
  int node_rank = 0;
  int world_size = 1;
  std::string main_address = "127.0.0.1";
  std::optional<int> main_port{};
  // The port on which rank 0 accepts the other ranks. Rank 0 listens beyond loopback only if the
  // job spans hosts.
  std::optional<int> rendezvous_port{};
  bool spans_hosts = false;
  // If not empty, only processes that have the same token may join.
  std::string token{};
  // The variables that were read, without the token's value.
  Environment evidence{};
  // Distinguishes this job from others. Only processes with the same id may join.
  std::string job_id{};
  // Set if the variables describe peers that this process will not join. Says why, and what to do.
  std::string warning{};
};

// `launcher` selects a launcher explicitly. If it is empty, TESSERA_LAUNCHER does so, or else the
// launcher is detected from the variables.
absl::StatusOr<Cluster> DetectCluster(std::string_view launcher = "");
absl::StatusOr<Cluster> DetectCluster(const Environment& environment, const std::string& hostname,
                                      std::string_view launcher = "");

}  // namespace tessera
#pragma GCC visibility pop
