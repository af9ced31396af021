// The launchers of MPI programs. None of them says where rank 0 is, or offers a port.
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/launchers/launchers.h"

namespace tessera::internal {
namespace {

// Returns the parent's process id, or 0 if it is unknown.
int ParentOf(int process) {
  const std::string stat = ReadFile(absl::StrCat("/proc/", process, "/stat")).value_or("");
  // The command's name, in parentheses, may hold anything. The state and the parent follow it.
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ');
  int parent = 0;
  return fields.size() > 2 && absl::SimpleAtoi(fields[2], &parent) ? parent : 0;
}

// MPICH puts no job id into the environment. But each of its ranks descends from a proxy that was
// given the address of the job's mpiexec.
std::string MpiexecAddress() {
  for (int process = getppid(); process > 0; process = ParentOf(process)) {
    const std::vector<std::string> words =
        absl::StrSplit(ReadFile(absl::StrCat("/proc/", process, "/cmdline")).value_or(""), '\0');
    const auto flag = std::ranges::find(words, "--control-port");
    if (words.end() - flag > 1 && words[0].ends_with("hydra_pmi_proxy")) return flag[1];
  }
  return "";
}

void Complete(Detection& detection, int local_size, std::string_view address_flag) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  // This is the host's index, assuming that each host gets an equal block of consecutive ranks.
  cluster.node_rank = cluster.rank / local_size;
  cluster.spans_hosts = local_size < cluster.world_size;
  if (cluster.spans_hosts && !variables.Has("MASTER_ADDR")) {
    variables.Fail(Invalid("the job spans hosts, and the launcher does not say where rank 0 is. ",
                           "Add ", address_flag, "."));
  }
  uint32_t hash = 0;
  for (const char letter : cluster.job_id) hash = hash * 31 + static_cast<uint8_t>(letter);
  cluster.main_port = variables.Port("MASTER_PORT", 20000 + static_cast<int>(hash % 10000));
}

}  // namespace

void ReadOpenMpi(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.rank = variables.Number("OMPI_COMM_WORLD_RANK");
  cluster.local_rank = variables.Number("OMPI_COMM_WORLD_LOCAL_RANK");
  cluster.world_size = variables.Number("OMPI_COMM_WORLD_SIZE", {}, 1);
  cluster.job_id =
      variables.Text(variables.FirstOf({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}), "");
  Complete(detection, variables.Number("OMPI_COMM_WORLD_LOCAL_SIZE", cluster.world_size, 1),
           "-x MASTER_ADDR=HOST");
}

void ReadMpich(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.rank = variables.Number("PMI_RANK");
  cluster.local_rank = variables.Number("MPI_LOCALRANKID", cluster.rank);
  cluster.world_size = variables.Number("PMI_SIZE", {}, 1);
  cluster.job_id = variables.Text("I_MPI_HYDRA_UUID", MpiexecAddress());
  Complete(detection, variables.Number("MPI_LOCALNRANKS", cluster.world_size, 1),
           "-genv MASTER_ADDR HOST");
}

void ReadPals(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.rank = variables.Number("PALS_RANKID");
  cluster.local_rank = variables.Number("PALS_LOCAL_RANKID");
  cluster.world_size = variables.Number(variables.FirstOf({"PALS_WORLD_SIZE", "PMI_SIZE"}), {}, 1);
  cluster.job_id = variables.Text("PALS_APID", "");
  const char* local_size = variables.FirstOf({"PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"});
  Complete(detection, variables.Number(local_size, cluster.world_size, 1),
           "--env MASTER_ADDR=HOST");
  cluster.node_rank = variables.Number("PALS_NODEID", cluster.node_rank);
}

}  // namespace tessera::internal
