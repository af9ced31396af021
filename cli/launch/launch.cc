// Starts local ranks, labels their output, forwards signals, and stops all when one fails.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "cli/commands.h"
#include "cli/launch/output.h"
#include "cli/launch/signals.h"
#include "cli/run/exec.h"
#include "cli/run/shares.h"
#include "tessera/base/awake_clock.h"
#include "tessera/base/status.h"
#include "tessera/config/local_job.h"

namespace tessera::cli {
namespace {

using TimePoint = internal::AwakeClock::TimePoint;

// After one rank has failed, the others cannot save a checkpoint together, so their grace is short.
constexpr std::chrono::seconds kGraceAfterFailure(5);
// After a signal, the launcher waits at most this long to write the remaining output.
constexpr std::chrono::seconds kLongestFinalWrite(1);
constexpr int kPollMilliseconds = 100;

absl::Status SystemError(std::string_view what) {
  return internal::Exhausted("cannot ", what, ": ", std::strerror(errno),
                             ". Start fewer ranks, or raise ulimit -n and -u.");
}

class Launcher {
 public:
  // `shares` is empty, or has one for each rank.
  Launcher(const Flags& flags, std::vector<Share> shares)
      : flags_(flags), shares_(std::move(shares)) {}

  absl::Status Run(const Environment& variables) {
    if (signals_.descriptor() < 0) return SystemError("watch for signals");
    // Adopt and reap the ranks' orphaned children. Otherwise their zombies could keep a rank's
    // process group from ever appearing to have ended.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    while (status_.ok() && std::ssize(ranks_) < flags_.ranks) {
      const absl::Status status = StartRank(variables);
      if (!status.ok()) Stop(status, SIGTERM, kGraceAfterFailure);
    }
    SignalReader::InterruptBlockingCalls();
    while (AnyIsRunning()) Poll();
    FinishOutput();
    return status_;
  }

 private:
  struct Rank {
    pid_t pid;  // Also the id of the rank's process group.
    bool has_ended = false;
    bool group_has_ended = false;
  };

  // Makes each rank appear to run on a separate host. A rank sees its slice as the only card, and
  // NCCL refuses two ranks on the same card of the same host.
  static void SetSeparateHostVariables(Environment& variables) {
    variables["LOCAL_RANK"] = "0";
    variables["LOCAL_WORLD_SIZE"] = "1";
    variables["GROUP_RANK"] = variables["RANK"];
    variables["NCCL_HOSTID"] = absl::StrCat("tessera-", getpid(), "-", variables["RANK"]);
    if (std::getenv("NCCL_SOCKET_IFNAME") == nullptr) variables["NCCL_SOCKET_IFNAME"] = "lo";
  }

  absl::Status StartRank(Environment variables) {
    const std::string rank = std::to_string(ranks_.size());
    variables["RANK"] = rank;
    variables["LOCAL_RANK"] = rank;
    if (flags_.budgets.needs_card()) SetSeparateHostVariables(variables);
    int out[2];
    int err[2];
    if (pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0) return SystemError("make a pipe");
    const pid_t pid = fork();
    if (pid < 0) return SystemError("start a rank");
    if (pid == 0) ExecRank(variables, out[1], err[1]);
    setpgid(pid, pid);
    if (!shares_.empty()) shares_[ranks_.size()].CloseInParent();
    ranks_.push_back({pid});
    for (const int* ends : {out, err}) {
      close(ends[1]);
      fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
    const std::string label = "[" + rank + "] ";
    // A rank prefix on standard output would make the program's JSON invalid.
    const bool is_json = std::ranges::count(flags_.program, "--json") > 0;
    pipes_.emplace_back(out[0], out_, is_json ? "" : label);
    pipes_.emplace_back(err[0], err_, label);
    return absl::OkStatus();
  }

  [[noreturn]] void ExecRank(const Environment& variables, int out, int err) {
    // A separate process group lets a signal reach every process that the rank starts.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signals_.Restore();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    if (!shares_.empty()) {
      if (const absl::Status status = shares_[ranks_.size()].Enter(); !status.ok()) {
        std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
        _exit(1);
      }
    }
    Exec(flags_.program);
  }

  // While the job is stopping, a rank's children count too. If the rank is a shell, it may exit at
  // once while the program that it started is still saving its work.
  bool AnyIsRunning() const {
    return std::ranges::any_of(ranks_, [&](const Rank& rank) {
      return !rank.has_ended || (!status_.ok() && !rank.group_has_ended && !has_killed_);
    });
  }

  void Poll() {
    std::vector<pollfd> watched;
    for (const RankPipe& pipe : pipes_) {
      // A rank that has been told to stop must not wait for the reader of its output.
      const bool applies_backpressure = pipe.queue().is_full() && status_.ok();
      watched.push_back({applies_backpressure ? -1 : pipe.descriptor(), POLLIN, 0});
    }
    for (const OutputQueue* queue : {&out_, &err_}) {
      watched.push_back({queue->is_empty() ? -1 : queue->descriptor(), POLLOUT, 0});
    }
    watched.push_back({signals_.descriptor(), POLLIN, 0});
    poll(watched.data(), watched.size(), kPollMilliseconds);
    for (size_t i = 0; i < pipes_.size(); ++i) {
      if (watched[i].revents != 0) pipes_[i].Read();
    }
    for (OutputQueue* queue : {&out_, &err_}) {
      queue->Write();
      if (queue->is_closed() && status_.ok()) {
        Stop(absl::CancelledError("the reader of the output has gone, so all ranks were stopped."),
             SIGTERM, flags_.grace);
      }
    }
    while (const std::optional<int> number = signals_.Next()) HandleSignal(*number);
    Reap();
    if (clock_.Now() > kill_at_ && !has_killed_) Kill();
  }

  void HandleSignal(int number) {
    switch (number) {
      case SIGCHLD:
      case SIGPIPE:  // The write that failed reports these two.
      case SIGXFSZ:
        return;
      case SIGUSR1:
      case SIGUSR2:
      case SIGCONT:
        return Signal(number);
      case SIGTSTP:
        Signal(SIGSTOP);
        raise(SIGSTOP);
        return;
      default:
        // A second Ctrl-C skips the grace period. Other signals do not, because schedulers often
        // send them twice without meaning that.
        const bool skips_grace = number == SIGINT && was_signalled_;
        was_signalled_ = true;
        Stop(absl::CancelledError(absl::StrCat("stopped by the signal ", strsignal(number), ".")),
             number, skips_grace ? std::chrono::seconds(0) : flags_.grace);
    }
  }

  void Stop(const absl::Status& cause, int signal, std::chrono::seconds grace) {
    status_.Update(cause);
    Signal(signal);
    Signal(SIGCONT);  // A suspended rank would not act on `signal`.
    kill_at_ = std::min(kill_at_, clock_.Now() + grace);
  }

  void Kill() {
    if (was_signalled_ && AnyIsRunning()) {
      Report(absl::CancelledError(
          "Some ranks did not end in time, and were killed. If they need longer, raise --grace."));
    }
    Signal(SIGKILL);
    has_killed_ = true;
  }

  void Signal(int number) const {
    for (const Rank& rank : ranks_) {
      if (!rank.group_has_ended) kill(-rank.pid, number);
    }
  }

  void Reap() {
    int outcome = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &outcome, WNOHANG)) > 0;) {
      const auto rank = std::ranges::find(ranks_, pid, &Rank::pid);
      if (rank == ranks_.end() || rank->has_ended) continue;
      rank->has_ended = true;
      if (outcome == 0 || !status_.ok()) continue;
      Stop(internal::Error(absl::StatusCode::kAborted, "rank ", rank - ranks_.begin(), " ",
                           internal::DescribeExit(outcome),
                           ", so all were stopped. Its output is above."),
           SIGTERM, std::min(kGraceAfterFailure, flags_.grace));
    }
    for (Rank& rank : ranks_) {
      if (rank.has_ended && !rank.group_has_ended) rank.group_has_ended = kill(-rank.pid, 0) != 0;
    }
  }

  void FinishOutput() {
    for (RankPipe& pipe : pipes_) {
      // Enough reads to drain a full pipe. The bound is needed because a rank's orphaned child may
      // keep writing forever.
      constexpr int kMaxReads = 64;
      for (int reads = 0; reads < kMaxReads && pipe.Read(); ++reads) continue;
      pipe.Close();
    }
    TimePoint give_up_at = TimePoint::max();
    while ((!out_.is_empty() || !err_.is_empty()) && clock_.Now() < give_up_at) {
      if (was_signalled_) give_up_at = std::min(give_up_at, clock_.Now() + kLongestFinalWrite);
      Poll();
    }
    Report(out_.Finish());
    Report(err_.Finish());
  }

  // Records `problem`. If there is an error already, appends the message to that error.
  void Report(const absl::Status& problem) {
    if (problem.ok()) return;
    status_ = status_.ok()
                  ? problem
                  : internal::Error(status_.code(), status_.message(), " ", problem.message());
  }

  const Flags& flags_;
  std::vector<Share> shares_;
  const SignalReader signals_;
  OutputQueue out_{STDOUT_FILENO, "standard output"};
  OutputQueue err_{STDERR_FILENO, "standard error"};
  std::vector<Rank> ranks_;
  std::vector<RankPipe> pipes_;
  internal::AwakeClock clock_;
  TimePoint kill_at_ = TimePoint::max();
  bool has_killed_ = false;
  bool was_signalled_ = false;
  absl::Status status_;
};

}  // namespace

absl::Status Launch(const Flags& flags) {
  TESSERA_ASSIGN_OR_RETURN(Environment variables, internal::LocalJobVariables(flags.ranks));
  // PyTorch's ranks meet at this port, and tessera's at another.
  while (std::getenv("MASTER_PORT") == nullptr &&
         (!variables.contains("MASTER_PORT") ||
          variables["MASTER_PORT"] == variables["TESSERA_PORT"])) {
    TESSERA_ASSIGN_OR_RETURN(const int port, internal::FreeLoopbackPort());
    variables["MASTER_PORT"] = std::to_string(port);
  }
  std::vector<Share> shares;
  if (flags.budgets != Budgets()) {
    TESSERA_ASSIGN_OR_RETURN(shares, ClaimShares(flags.budgets, flags.program, flags.ranks));
  }
  // The timer of InterruptBlockingCalls stays on after Run, so that printing the error cannot
  // block.
  return Launcher(flags, std::move(shares)).Run(variables);
}

}  // namespace tessera::cli
