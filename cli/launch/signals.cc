#include "cli/launch/signals.h"

#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

namespace tessera::cli {
namespace {

bool IsIgnored(int number) {
  struct sigaction action = {};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

SignalReader::SignalReader() : children_were_ignored_(IsIgnored(SIGCHLD)) {
  // While SIGCHLD is ignored, the kernel discards the ranks' exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t taken;
  sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP,
                           SIGCONT, SIGPIPE, SIGXFSZ}) {
    if (!IsIgnored(number)) sigaddset(&taken, number);
  }
  sigprocmask(SIG_BLOCK, &taken, &original_mask_);
  descriptor_ = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

std::optional<int> SignalReader::Next() const {
  signalfd_siginfo info;
  if (read(descriptor_, &info, sizeof(info)) != sizeof(info)) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void SignalReader::Restore() const {
  if (children_were_ignored_) std::signal(SIGCHLD, SIG_IGN);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

void SignalReader::InterruptBlockingCalls() {
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  constexpr timeval kPeriod = {0, 200'000};
  const itimerval timer = {kPeriod, kPeriod};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace tessera::cli
