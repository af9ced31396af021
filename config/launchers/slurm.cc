// A Slurm step may use only part of its allocation, so the step's variables override the job's.
#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/config/launchers/launchers.h"

namespace tessera::internal {
namespace {

// Step ids from this value up are reserved for the batch script, salloc's shell and the like.
constexpr int64_t kFirstSpecialStep = 0xFFFFFFF0;
// Steps after the first get ports above the jobs' main ports and below the kernel's ephemeral ones.
constexpr int kFirstStepPort = 25001;
constexpr int kStepPorts = 7000;

std::optional<int64_t> StepOf(LauncherVariables& variables) {
  const char* name = variables.FirstOf({"SLURM_STEP_ID", "SLURM_STEPID"});
  const int64_t step = variables.NumberOrZero(name);
  if (!variables.Has(name) || step < 0 || step >= kFirstSpecialStep) return std::nullopt;
  return step;
}

// Sets `main_address` to the first host of a node list, and `spans_hosts` if there are more. The
// first host of "r[1-2]n[03,07],other" is r1n03: the first number of each bracket.
void ReadNodeList(const std::string& nodes, Cluster& cluster) {
  cluster.main_address.clear();
  size_t i = nodes.find_first_not_of(' ');
  for (; i < nodes.size() && nodes[i] != ',' && nodes[i] != ' '; ++i) {
    if (nodes[i] != '[') {
      cluster.main_address += nodes[i];
      continue;
    }
    const size_t close = std::min(nodes.find(']', i), nodes.size() - 1);
    const size_t end = std::min(nodes.find_first_of(",-]", i), nodes.size());
    cluster.main_address += nodes.substr(i + 1, end - i - 1);
    cluster.spans_hosts |= end < close;
    i = close;
  }
  cluster.spans_hosts |= i < nodes.size();
}

}  // namespace

bool IsSlurmShell(LauncherVariables& variables) {
  const std::string job = variables.Text("SLURM_JOB_NAME", "");
  if (job != "bash" && job != "interactive") return false;
  // `srun --pty bash` is a step too. Steps that are started from that shell inherit its variables,
  // but have higher step ids.
  const std::optional<int64_t> step = StepOf(variables);
  return !step || (*step == 0 && variables.Has("SLURM_PTY_PORT"));
}

bool IsSlurmTask(LauncherVariables& variables) {
  return StepOf(variables).has_value() && !IsSlurmShell(variables) &&
         variables.Has(variables.FirstOf({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}));
}

void ReadSlurm(Detection& detection) {
  LauncherVariables& variables = detection.variables;
  Cluster& cluster = detection.cluster;
  cluster.rank = variables.Number("SLURM_PROCID");
  cluster.local_rank = variables.Number("SLURM_LOCALID");
  cluster.node_rank = variables.Number("SLURM_NODEID");
  cluster.world_size =
      variables.Number(variables.FirstOf({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}), {}, 1);

  const char* nodes =
      variables.FirstOf({"SLURM_STEP_NODELIST", "SLURM_NODELIST", "SLURM_JOB_NODELIST"});
  ReadNodeList(variables.Text(nodes, cluster.main_address), cluster);
  if (!variables.Has("SLURM_STEP_NODELIST")) {
    const char* count = variables.FirstOf({"SLURM_STEP_NUM_NODES", "SLURM_NNODES"});
    cluster.spans_hosts |= variables.Number(count, 1) > 1;
  }
  cluster.spans_hosts |= cluster.node_rank > 0;

  const std::optional<int64_t> step = StepOf(variables);
  cluster.job_id = variables.Text("SLURM_JOB_ID", "");
  if (step) absl::StrAppend(&cluster.job_id, ".", *step);
  if (variables.Has("MASTER_PORT") || !variables.Has("SLURM_JOB_ID")) {
    cluster.main_port = variables.Port("MASTER_PORT", kDefaultMainPort);
  } else {
    const int job = variables.LastDigits("SLURM_JOB_ID", 4);
    cluster.main_port = 15000 + job;
    // The factor keeps the steps of neighbouring jobs apart.
    if (step > 0) cluster.rendezvous_port = kFirstStepPort + (job * 1009 + *step) % kStepPorts;
  }

  if (!step && cluster.rank == 0 && cluster.world_size > 1) {
    cluster.warning = absl::StrCat(
        "Slurm has allocated ", cluster.world_size, " tasks, but has started only this process, ",
        "as sbatch does. Start the program with srun, or set TESSERA_LAUNCHER=none to run alone.");
  }
}

}  // namespace tessera::internal
