#include "tessera/train/trainer/sigterm_watch.h"

#include <atomic>
#include <csignal>
#include <mutex>

#include "tessera/base/fork.h"

namespace tessera::internal {
namespace {

std::atomic<int> signal_count = 0;

ForkSafeMutex mutex;  // Guards the next two variables.
int watch_count = 0;
struct sigaction apps_action;

void OnSigterm(int number, siginfo_t* info, void* context) {
  ++signal_count;
  if (apps_action.sa_handler == SIG_DFL || apps_action.sa_handler == SIG_IGN) return;
  if ((apps_action.sa_flags & SA_SIGINFO) != 0) {
    apps_action.sa_sigaction(number, info, context);
  } else {
    apps_action.sa_handler(number);
  }
}

}  // namespace

SigtermWatch::SigtermWatch() : signals_before_(signal_count) {
  const std::lock_guard lock(mutex);
  if (watch_count++ > 0) return;
  sigaction(SIGTERM, nullptr, &apps_action);
  struct sigaction action = {};
  action.sa_sigaction = OnSigterm;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
}

SigtermWatch::~SigtermWatch() {
  const std::lock_guard lock(mutex);
  if (--watch_count == 0) sigaction(SIGTERM, &apps_action, nullptr);
}

bool SigtermWatch::has_seen_signal() const { return signal_count != signals_before_; }

}  // namespace tessera::internal
