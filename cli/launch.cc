// Starts local ranks, labels their output, forwards signals, and stops all when one fails.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>

#include "cli/commands.h"
#include "tessera/base/status.h"
#include "tessera/config/local_job.h"

namespace tessera::cli {
namespace {

using Clock = std::chrono::steady_clock;

// How long a rank has to end once it has been told to.
constexpr auto kGrace = std::chrono::seconds(5);
constexpr size_t kLongestLine = size_t{1} << 16;

absl::Status SystemError(std::string_view what) {
  return internal::Exhausted("cannot ", what, ": ", std::strerror(errno),
                             ". Start fewer ranks, or raise ulimit -n and -u.");
}

// One of a rank's two outputs.
struct Pipe {
  // Passes on the whole lines that have come, and at the end the rest. False if nothing had come.
  bool Pump() {
    char chunk[4096];
    const ssize_t count = read(from, chunk, sizeof(chunk));
    if (count > 0) text.append(chunk, count);
    if (count == 0) close(std::exchange(from, -1));
    if (!text.empty() && (count == 0 || text.size() > kLongestLine)) text += '\n';
    for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
      std::fputs(label.c_str(), to);
      std::fwrite(text.data(), 1, end + 1, to);
    }
    std::fflush(to);
    return count > 0;
  }

  int from;
  FILE* to;
  std::string label;
  std::string text{};
};

class Ranks {
 public:
  Ranks() {
    std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no rank can be waited for.
    sigemptyset(&handled_);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2})
      sigaddset(&handled_, number);
    sigprocmask(SIG_BLOCK, &handled_, nullptr);
    signals_ = signalfd(-1, &handled_, SFD_CLOEXEC | SFD_NONBLOCK);
  }

  absl::Status Start(std::vector<std::string> program, Environment variables, bool labelled) {
    const std::string rank = std::to_string(pids_.size());
    variables["RANK"] = variables["LOCAL_RANK"] = rank;
    int out[2];
    int err[2];
    if (pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0) return SystemError("make a pipe");
    const pid_t pid = fork();
    if (pid < 0) return SystemError("start a rank");
    if (pid == 0) Become(std::move(program), variables, out[1], err[1]);
    setpgid(pid, pid);
    pids_.push_back(pid);
    for (const int* ends : {out, err}) {
      close(ends[1]);
      fcntl(ends[0], F_SETFL, O_NONBLOCK);
      pipes_.push_back({ends[0], ends == out ? stdout : stderr,
                        labelled || ends == err ? "[" + rank + "] " : ""});
    }
    return absl::OkStatus();
  }

  void Stop(const absl::Status& cause, int signal) {
    status_.Update(cause);
    Signal(signal);
    kill_at_ = std::min(kill_at_, Clock::now() + kGrace);
  }

  absl::Status Wait() {
    while (std::ranges::any_of(pids_, [](pid_t pid) { return pid > 0; })) {
      std::vector<pollfd> watched = {{signals_, POLLIN, 0}};
      for (const Pipe& pipe : pipes_) watched.push_back({pipe.from, POLLIN, 0});
      poll(watched.data(), watched.size(), 100);
      for (size_t i = 0; i < pipes_.size(); ++i) {
        if (watched[i + 1].revents != 0) pipes_[i].Pump();
      }
      ForwardSignals();
      Reap();
      if (Clock::now() > kill_at_) Signal(SIGKILL);
    }
    for (const pid_t group : stopped_groups_) kill(-group, SIGKILL);
    for (Pipe& pipe : pipes_) {
      while (pipe.from >= 0 && pipe.Pump()) continue;
      if (!pipe.text.empty())
        std::fprintf(pipe.to, "%s%s\n", pipe.label.c_str(), pipe.text.c_str());
    }
    return status_;
  }

 private:
  [[noreturn]] void Become(std::vector<std::string> program, const Environment& variables, int out,
                           int err) const {
    // A group of its own lets a signal reach whatever the rank starts.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_UNBLOCK, &handled_, nullptr);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    std::vector<char*> words(program.size() + 1);
    std::ranges::transform(program, words.begin(), [](std::string& word) { return word.data(); });
    const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
    if (folder == nullptr || chdir(folder) == 0) execvp(words[0], words.data());
    std::fprintf(stderr, "cannot run %s: %s. Give the path of a program.\n", words[0],
                 std::strerror(errno));
    _exit(127);
  }

  void Signal(int number) const {
    for (const pid_t pid : pids_) {
      if (pid > 0) kill(-pid, number);
    }
  }

  void ForwardSignals() {
    for (signalfd_siginfo info; read(signals_, &info, sizeof(info)) == sizeof(info);) {
      const auto number = static_cast<int>(info.ssi_signo);
      if (number == SIGUSR1 || number == SIGUSR2) {
        Signal(number);
      } else if (number != SIGCHLD) {
        Stop(absl::CancelledError(absl::StrCat("stopped by the signal ", strsignal(number), ".")),
             number);
      }
    }
  }

  void Reap() {
    for (size_t rank = 0; rank < pids_.size(); ++rank) {
      int status = 0;
      if (pids_[rank] <= 0 || waitpid(pids_[rank], &status, WNOHANG) <= 0) continue;
      if ((status != 0 || !status_.ok()) && kill(-pids_[rank], SIGTERM) == 0)
        stopped_groups_.push_back(pids_[rank]);
      pids_[rank] = 0;
      if (status == 0 || !status_.ok()) continue;
      Stop(absl::AbortedError(absl::StrCat(
               "rank ", rank,
               WIFEXITED(status)
                   ? absl::StrCat(" exited with status ", WEXITSTATUS(status))
                   : absl::StrCat(" was ended by the signal ", strsignal(WTERMSIG(status))),
               ", so all were stopped. Its output is above.")),
           SIGTERM);
    }
  }

  sigset_t handled_;
  int signals_;
  std::vector<pid_t> pids_;            // 0 once it has ended.
  std::vector<pid_t> stopped_groups_;  // Of ranks that have ended, and left children behind.
  std::vector<Pipe> pipes_;
  Clock::time_point kill_at_ = Clock::time_point::max();
  absl::Status status_;
};

}  // namespace

absl::Status Launch(const Flags& flags) {
  TESSERA_ASSIGN_OR_RETURN(const Environment variables, internal::LocalJobVariables(flags.ranks));
  // Labels would spoil the JSON that a program is asked for.
  const bool labelled = std::ranges::count(flags.program, "--json") == 0;
  Ranks ranks;
  for (int rank = 0; rank < flags.ranks; ++rank) {
    if (const absl::Status status = ranks.Start(flags.program, variables, labelled); !status.ok()) {
      ranks.Stop(status, SIGTERM);
      break;
    }
  }
  return ranks.Wait();
}

}  // namespace tessera::cli
