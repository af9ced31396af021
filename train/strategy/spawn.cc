#include "tessera/train/strategy/spawn.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/awake_clock.h"
#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/local_job.h"

namespace tessera::internal {
namespace {

// At exit, once a rank has failed, the others have this long to end.
constexpr std::chrono::seconds kGraceAfterFailure(5);

// The ranks that this process has spawned. A forked child must leave them alone.
struct Spawned {
  struct Rank {
    int number;
    pid_t pid;
    std::optional<int> wait_status{};  // Set once the process has ended.
  };

  static Spawned& Get() {
    static Spawned spawned;
    return spawned;
  }

  ~Spawned() {
    if (process.forked()) return;
    const std::string failure = WaitForAll();
    if (failure.empty()) return;
    std::fprintf(stderr, "tessera: the spawned %s. Its output is above.\n", failure.c_str());
    std::fflush(nullptr);
    std::_Exit(1);
  }

  void Reap() {
    for (Rank& rank : ranks) {
      int status = 0;
      // waitpid fails if the app has reaped the child itself. That counts as success here.
      if (!rank.wait_status && waitpid(rank.pid, &status, WNOHANG) != 0) rank.wait_status = status;
    }
  }

  void Signal(int number) const {
    for (const Rank& rank : ranks) {
      if (!rank.wait_status) kill(rank.pid, number);
    }
  }

  static std::string Describe(const Rank& rank) {
    return absl::StrCat("rank ", rank.number, " ", DescribeExit(rank.wait_status.value_or(0)));
  }

  // Describes the first failure, if there is one.
  std::string WaitForAll() {
    AwakeClock clock;
    AwakeClock::TimePoint kill_at = AwakeClock::TimePoint::max();
    std::string failure;
    while (true) {
      Reap();
      for (const Rank& rank : ranks) {
        if (!failure.empty() || rank.wait_status.value_or(0) == 0) continue;
        failure = Describe(rank);
        Signal(SIGTERM);
        kill_at = clock.Now() + kGraceAfterFailure;
      }
      const auto has_ended = [](const Rank& rank) { return rank.wait_status.has_value(); };
      if (std::ranges::all_of(ranks, has_ended)) return failure;
      if (clock.Now() > kill_at) Signal(SIGKILL);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  void Stop() {
    Reap();
    Signal(SIGKILL);
    WaitForAll();
    ranks.clear();
    cluster.reset();
  }

  const ProcessStamp process;
  std::mutex mutex;  // Guards the members below.
  std::vector<Rank> ranks;
  std::optional<Cluster> cluster;
};

// While SIGCHLD is ignored, the system discards the exit statuses of children.
void KeepExitStatuses() {
  struct sigaction action = {};
  sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler == SIG_IGN) action.sa_handler = SIG_DFL;
  action.sa_flags &= ~SA_NOCLDWAIT;
  sigaction(SIGCHLD, &action, nullptr);
}

absl::StatusOr<pid_t> StartCopy(const Environment& environment) {
  TESSERA_ASSIGN_OR_RETURN(const std::string command, ReadFile("/proc/self/cmdline"));
  std::vector<std::string> arguments = absl::StrSplit(command, '\0');
  arguments.pop_back();
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(absl::StrCat(name, "=", value));
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", nullptr, nullptr,
                                NullTerminated(arguments).data(), NullTerminated(variables).data());
  if (error == 0) return pid;
  return Exhausted("Cannot start a rank: ", std::strerror(error),
                   ". Use fewer devices, or raise ulimit -u.");
}

absl::StatusOr<Environment> JobEnvironment(int ranks_here, int hosts) {
  Environment environment = ProcessEnvironment();
  TESSERA_ASSIGN_OR_RETURN(Environment job, LocalJobVariables(ranks_here));
  if (hosts > 1) {
    if (!environment.contains("NODE_RANK") || !environment.contains("MASTER_ADDR") ||
        !environment.contains("MASTER_PORT")) {
      return Invalid("num_nodes is ", hosts,
                     ", and no launcher was detected. Start the program on each ",
                     "host with NODE_RANK, MASTER_ADDR and MASTER_PORT set, or use a launcher.");
    }
    job = {{"TESSERA_LAUNCHER", "tessera"},
           {"GROUP_RANK", environment["NODE_RANK"]},
           {"LOCAL_WORLD_SIZE", absl::StrCat(ranks_here)},
           {"WORLD_SIZE", absl::StrCat(int64_t{ranks_here} * hosts)}};
  }
  job[kSpawnerVariable] = absl::StrCat(getpid());
  job.merge(environment);
  return job;
}

}  // namespace

absl::StatusOr<Cluster> OwnCluster() {
  Spawned& spawned = Spawned::Get();
  if (spawned.process.forked()) return DetectCluster();
  const std::lock_guard lock(spawned.mutex);
  return spawned.cluster ? *spawned.cluster : DetectCluster();
}

absl::StatusOr<Cluster> SpawnRanks(int ranks_here, int hosts) {
  TESSERA_ASSIGN_OR_RETURN(const Cluster present, OwnCluster());
  if (present.world_size > 1 || (ranks_here == 1 && hosts == 1)) return present;
  Spawned& spawned = Spawned::Get();
  if (spawned.process.forked()) {
    return Refused("This process was forked from one that has trained, and cannot spawn ranks. ",
                   "Start it with exec, or use a launcher.");
  }
  const std::lock_guard lock(spawned.mutex);
  TESSERA_ASSIGN_OR_RETURN(Environment environment, JobEnvironment(ranks_here, hosts));
  environment["RANK"] = environment["LOCAL_RANK"] = "0";
  TESSERA_ASSIGN_OR_RETURN(const Cluster host, DetectCluster(environment, ""));
  const auto environment_for = [&](int local) -> const Environment& {
    environment["LOCAL_RANK"] = absl::StrCat(local);
    environment["RANK"] = absl::StrCat(int64_t{host.node_rank} * ranks_here + local);
    return environment;
  };
  TESSERA_ASSIGN_OR_RETURN(const Cluster own, DetectCluster(environment_for(0), ""));
  for (int local = 1; local < ranks_here; ++local) {
    const absl::StatusOr<pid_t> pid = StartCopy(environment_for(local));
    if (!pid.ok()) {
      spawned.Stop();
      return pid.status();
    }
    spawned.ranks.push_back({own.rank + local, *pid});
  }
  // Done after spawning, so that the ranks inherit this process's original handling of SIGCHLD.
  KeepExitStatuses();
  return spawned.cluster.emplace(own);
}

absl::Status CheckSpawnedRanks() {
  Spawned& spawned = Spawned::Get();
  if (spawned.process.forked()) return absl::OkStatus();
  const char* spawner = std::getenv(kSpawnerVariable);
  int spawner_pid = 0;
  if (spawner != nullptr && absl::SimpleAtoi(spawner, &spawner_pid) && getppid() != spawner_pid) {
    return absl::AbortedError("the process that spawned it has ended. See that one's output.");
  }
  const std::lock_guard lock(spawned.mutex);
  spawned.Reap();
  for (const Spawned::Rank& rank : spawned.ranks) {
    if (!rank.wait_status) continue;
    return Error(absl::StatusCode::kAborted, "the spawned ", Spawned::Describe(rank),
                 " before it joined. All of main runs in each rank: see its output.");
  }
  return absl::OkStatus();
}

void StopSpawnedRanks() {
  Spawned& spawned = Spawned::Get();
  if (spawned.process.forked()) return;
  const std::lock_guard lock(spawned.mutex);
  spawned.Stop();
}

}  // namespace tessera::internal
