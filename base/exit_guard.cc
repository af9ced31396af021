#include "tessera/base/exit_guard.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "tessera/base/fork.h"

namespace tessera::internal {
namespace {

// exit() waits no longer than this, because a guarded thread may be waiting for a hung kernel.
constexpr std::chrono::seconds kLongestExitWait(5);
// Each atexit handler takes memory that is never freed, so their number is capped.
constexpr int kMaxHandlers = 4096;
constexpr int kExiting = 1 << 30;

std::atomic<int> threads_inside = 0;  // The kExiting bit is set once exit() has begun.
thread_local int exit_guard_depth = 0;

bool Enter() {
  int seen = threads_inside.load(std::memory_order_relaxed);
  while (seen < kExiting) {
    if (threads_inside.compare_exchange_weak(seen, seen + 1)) return true;
  }
  return false;
}

void DrainGuardedThreads() {
  if (threads_inside.fetch_or(kExiting) >= kExiting) return;
  // The exiting thread stays admitted, because it still has to run static destructors.
  const int own = exit_guard_depth++ > 0 ? 1 : 0;
  const auto deadline = std::chrono::steady_clock::now() + kLongestExitWait;
  while (threads_inside > kExiting + own && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

ExitGuard::ExitGuard() : admitted_(exit_guard_depth > 0 || Enter()) {
  if (admitted_) ++exit_guard_depth;
}

ExitGuard::~ExitGuard() {
  if (admitted_ && --exit_guard_depth == 0) --threads_inside;
}

void GuardAgainstNewExitHandlers() {
  static const ProcessStamp process;
  static std::atomic<int> handlers = 0;
  if (handlers >= kMaxHandlers) return;
  ++handlers;
  std::atexit([] {
    if (!process.forked()) DrainGuardedThreads();
  });
}

bool IsExiting() { return threads_inside.load(std::memory_order_relaxed) >= kExiting; }

absl::Status ExitingError() {
  return absl::UnavailableError("The process is exiting. Join the threads that use tessera first.");
}

}  // namespace tessera::internal
