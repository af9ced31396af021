// Detects which launcher started the process, and reads the variables common to all launchers.
#include "tessera/config/cluster.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/config/launchers/launchers.h"
#include "tessera/config/local_job.h"

namespace tessera {
namespace internal {
namespace {

void ReadNone(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.local_rank = variables.Number("LOCAL_RANK", 0);
  cluster.node_rank = variables.Number("NODE_RANK", variables.Number("GROUP_RANK", 0));
  if (variables.Has("MASTER_PORT")) cluster.main_port = variables.Port("MASTER_PORT");
}

// `tessera launch` sets the same variables as torchrun.
void ReadTessera(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.rank = variables.Number("RANK");
  cluster.local_rank = variables.Number("LOCAL_RANK");
  cluster.world_size = variables.Number("WORLD_SIZE", {}, 1);
  cluster.node_rank = variables.Number("GROUP_RANK", 0);
  cluster.main_port = variables.Port("MASTER_PORT", kDefaultMainPort);
  cluster.spans_hosts =
      variables.Number("LOCAL_WORLD_SIZE", cluster.world_size) < cluster.world_size;
}

void ReadTorchElastic(Detection& detection) {
  ReadTessera(detection);
  detection.cluster.job_id = detection.variables.Text("TORCHELASTIC_RUN_ID", "");
}

void ReadKubeflow(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.rank = variables.Number("RANK");
  cluster.world_size = variables.Number("WORLD_SIZE", {}, 1);
  cluster.node_rank = cluster.rank;
  cluster.main_address = variables.Text("MASTER_ADDR");
  cluster.main_port = variables.Port("MASTER_PORT");
  cluster.spans_hosts = cluster.world_size > 1;
}

struct Launcher {
  std::string_view name;
  void (*read)(Detection&);
};

constexpr Launcher kLaunchers[] = {{"tessera", ReadTessera}, {"torchelastic", ReadTorchElastic},
                                   {"openmpi", ReadOpenMpi}, {"mpich", ReadMpich},
                                   {"pals", ReadPals},       {"slurm", ReadSlurm},
                                   {"lsf", ReadLsf},         {"kubeflow", ReadKubeflow},
                                   {"none", ReadNone}};

// The order matters. A launcher that can run inside another's job is tested first. Slurm is tested
// before plain PMI and PALS, because srun can set their variables too.
std::string GuessLauncher(LauncherVariables& variables) {
  if (variables.Has("TORCHELASTIC_RUN_ID")) return "torchelastic";
  const bool lsf = variables.Has("LSB_JOBID") && variables.Has("LSB_DJOB_RANKFILE") &&
                   variables.Has("JSM_NAMESPACE_LOCAL_RANK") && variables.Has("JSM_NAMESPACE_SIZE");
  if (!lsf && variables.Has("OMPI_COMM_WORLD_SIZE")) return "openmpi";
  const bool pmi = variables.Has("PMI_RANK") && variables.Has("PMI_SIZE");
  if (pmi && variables.Has("MPI_LOCALNRANKS")) return "mpich";
  if (IsSlurmTask(variables)) return "slurm";
  if (variables.Has("PALS_RANKID") &&
      variables.Has(variables.FirstOf({"PALS_WORLD_SIZE", "PMI_SIZE"}))) {
    return "pals";
  }
  if (variables.Has("SLURM_NTASKS") && !IsSlurmShell(variables)) return "slurm";
  if (lsf) return "lsf";
  return pmi ? "mpich" : "none";
}

// Returns a warning if no known launcher started this process, but its variables suggest that it is
// part of a job. Otherwise returns "".
std::string DescribeUnjoinedJob(LauncherVariables& variables) {
  constexpr std::string_view kByHand =
      "set TESSERA_LAUNCHER=kubeflow, with RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT";
  struct Sign {
    const char* variable;
    bool is_size;
    std::string_view remedy;
  };
  constexpr Sign kSigns[] = {
      {"WORLD_SIZE", true, kByHand},
      {"SLURM_NTASKS", true, "start the program with srun"},
      {"PALS_RANKID", false, "set PMI_SIZE to the number of ranks"},
      {"JSM_NAMESPACE_SIZE", true, "keep LSB_JOBID and LSB_DJOB_RANKFILE as LSF sets them"},
      {"PMI_SIZE", true, kByHand},
      {"MPI_LOCALNRANKS", true, kByHand},
      {"MV2_COMM_WORLD_SIZE", true, kByHand},
      {"FLUX_JOB_SIZE", true, kByHand},
      {"HOROVOD_SIZE", true, kByHand},
      {"PMIX_RANK", false, kByHand}};
  for (const auto& [name, is_size, remedy] : kSigns) {
    if (is_size ? variables.NumberOrZero(name) < 2 : !variables.Has(name)) continue;
    return absl::StrCat(name, "=", variables.Text(name, ""),
                        " shows a job, but this process runs alone. To join the job, ", remedy,
                        ". To run alone without this warning, set TESSERA_LAUNCHER=none.");
  }
  return "";
}

void ReadCommonVariables(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.main_address = variables.Text("MASTER_ADDR", cluster.main_address);
  // torchrun's own agent listens on the main port.
  if (cluster.main_port && !cluster.rendezvous_port) {
    cluster.rendezvous_port = *cluster.main_port % 65535 + 1;
  }
  if (variables.Has("TESSERA_PORT")) cluster.rendezvous_port = variables.Port("TESSERA_PORT");
  cluster.token = variables.Text("TESSERA_TOKEN", "");
  if (const std::string name = variables.Text("TESSERA_JOB_ID", ""); !name.empty()) {
    absl::StrAppend(&cluster.job_id, cluster.job_id.empty() ? "" : "/", name);
  }
  // If the launcher gives no job id, only the port distinguishes two jobs.
  if (cluster.main_port && cluster.world_size > 1) {
    absl::StrAppend(&cluster.job_id, ":", *cluster.main_port);
  }
}

}  // namespace
}  // namespace internal

absl::StatusOr<Cluster> DetectCluster(const Environment& environment, const std::string& hostname,
                                      std::string_view launcher) {
  using internal::Invalid;
  using internal::kLaunchers;
  internal::Detection detection = {internal::LauncherVariables(environment), hostname};
  internal::LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.launcher = absl::AsciiStrToLower(launcher.empty() ? variables.Text("TESSERA_LAUNCHER", "")
                                                            : std::string(launcher));
  if (cluster.launcher.empty()) {
    cluster.launcher = internal::GuessLauncher(variables);
    if (cluster.launcher == "none") cluster.warning = internal::DescribeUnjoinedJob(variables);
  }
  const auto* chosen = std::ranges::find(kLaunchers, cluster.launcher, &internal::Launcher::name);
  if (chosen == std::end(kLaunchers)) {
    std::vector<std::string> names;
    for (const internal::Launcher& known : kLaunchers) names.emplace_back(known.name);
    return Invalid("unknown launcher ", internal::Quoted(cluster.launcher), ". ",
                   internal::Suggest(cluster.launcher, names));
  }
  chosen->read(detection);
  internal::ReadCommonVariables(detection);
  TESSERA_RETURN_IF_ERROR(internal::At("the launcher is " + cluster.launcher, variables.status()));
  if (cluster.rank >= cluster.world_size) {
    return Invalid("the launcher ", cluster.launcher, " gives rank ", cluster.rank,
                   " in a world of ", cluster.world_size,
                   ". Check for variables left over from another job.");
  }
  cluster.evidence = variables.evidence();
  if (!cluster.token.empty()) cluster.evidence["TESSERA_TOKEN"] = "(set)";
  return cluster;
}

absl::StatusOr<Cluster> DetectCluster(std::string_view launcher) {
  char hostname[256] = "";
  gethostname(hostname, sizeof(hostname) - 1);
  return DetectCluster(internal::ProcessEnvironment(), hostname, launcher);
}

}  // namespace tessera
