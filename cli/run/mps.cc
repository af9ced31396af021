#include "cli/run/mps.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <thread>

#include "cli/run/card.h"
#include "cli/run/exec.h"
#include "tessera/base/status.h"
#include "tessera/device/registry/entry_file.h"

namespace tessera::cli {
namespace {

namespace registry = internal::registry;
using registry::FileLock;

constexpr std::chrono::seconds kLongestStartOrStop(30);
constexpr std::chrono::milliseconds kKeeperPeriod(50);
constexpr int kCommandNotFound = 127;

// Returns the command's exit status. Call this only in a child, because it changes the environment.
int Shell(const std::string& folder, const char* command) {
  setenv("CUDA_MPS_PIPE_DIRECTORY", folder.c_str(), 1);
  setenv("CUDA_MPS_LOG_DIRECTORY", folder.c_str(), 1);
  const int outcome = std::system(command);
  return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : -1;
}

bool IsDaemonUp(const std::string& folder) {
  return Shell(folder, "echo get_server_list | timeout 10 nvidia-cuda-mps-control") == 0;
}

// The daemon waits for its clients to end, and never ends one.
void StopDaemon(const std::string& folder) {
  Shell(folder, "echo quit | timeout 20 nvidia-cuda-mps-control");
}

bool IsNeeded(const std::string& folder) {
  const std::vector<registry::Entry> entries =
      registry::ListEntries(std::filesystem::path(folder).parent_path());
  return std::ranges::count(entries, folder, &registry::Entry::mps_folder) > 0;
}

// The keeper's main loop. The folder is locked while the daemon starts or stops. `alive` holds the
// lock that shows that a keeper is running.
[[noreturn]] void Keep(const std::string& folder, int alive) {
  // Leave the first run's working directory, so that the keeper does not prevent unmounting it. The
  // daemon is started in / for the same reason.
  std::error_code unused;
  std::filesystem::current_path("/", unused);
  for (;; std::this_thread::sleep_for(kKeeperPeriod)) {
    if (IsNeeded(folder)) continue;
    const FileLock lock(folder, kLongestStartOrStop);
    if (IsNeeded(folder)) continue;
    StopDaemon(folder);
    close(alive);
    break;
  }
  _exit(0);
}

// StartKeeper and StartDaemon run in a child. They return an error message, or "" on success.

std::string StartKeeper(const std::string& folder) {
  const std::string path = folder + "/keeper";
  close(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  FileLock lock(path, std::chrono::milliseconds(0));
  if (!lock.is_held() && errno == EAGAIN) return "";
  const pid_t keeper = lock.is_held() ? fork() : -1;
  if (keeper < 0) return absl::StrCat("nothing could stop it later: ", std::strerror(errno), ".");
  const int alive = lock.Release();
  if (keeper == 0) Keep(folder, alive);
  return "";
}

std::string StartDaemon(const std::string& folder, PhysicalDevice card) {
  if (std::string problem = StartKeeper(folder); !problem.empty()) return problem;
  if (IsDaemonUp(folder)) return "";
  setenv("CUDA_VISIBLE_DEVICES", card.uuid.c_str(), 1);
  unsetenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  const int exit_status = Shell(folder, "cd / && nvidia-cuda-mps-control -d");
  if (exit_status == kCommandNotFound) {
    return "nvidia-cuda-mps-control is not on the PATH. It comes with the driver's compute tools.";
  }
  if (exit_status != 0)
    return absl::StrCat("its daemon does not start. See the logs in ", folder, ".");
  // The daemon starts its server only when the first client connects, so connect once to learn
  // whether the card allows MPS.
  const absl::Status status = ProbeCard(card, folder);
  if (status.ok()) return "";
  StopDaemon(folder);
  return absl::StrCat("its server refuses clients. See the logs in ", folder, ". ",
                      status.message());
}

absl::Status MakePrivateFolder(const std::string& folder) {
  constexpr std::string_view kLongestSocket = "/control_privileged";
  if (folder.size() + kLongestSocket.size() >= sizeof(sockaddr_un::sun_path)) {
    return internal::Refused(folder, " is too long for a socket. Shorten TESSERA_REGISTRY.");
  }
  mkdir(folder.c_str(), 0700);
  struct stat status = {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid()) {
    return internal::Refused(folder, " is not a folder of this user's. Remove it.");
  }
  return absl::OkStatus();
}

}  // namespace

std::string MpsFolder(const std::string& registry_folder, const PhysicalDevice& card) {
  return absl::StrCat(registry_folder, "/mps-", geteuid(), "-", card.uuid.substr(0, 12));
}

absl::Status EnsureMps(const std::string& folder, const PhysicalDevice& card) {
  TESSERA_RETURN_IF_ERROR(MakePrivateFolder(folder));
  const FileLock lock(folder, kLongestStartOrStop);
  if (!lock.is_held()) {
    return internal::Refused("another process keeps the lock on ", folder, ". lslocks shows it.");
  }
  const std::string problem = CallInChild([&] {
                                return StartDaemon(folder, card);
                              }).value_or("no process can be started for it. Raise ulimit -u.");
  return problem.empty() ? absl::OkStatus() : absl::UnavailableError(problem);
}

}  // namespace tessera::cli
