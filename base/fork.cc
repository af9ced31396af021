#include "tessera/base/fork.h"

#include <pthread.h>

#include <chrono>
#include <thread>

namespace tessera::internal {

int fork_count = 0;

namespace {

// fork() waits no longer than this, because a guarded thread may be waiting for the forking one.
constexpr std::chrono::seconds kLongestWait(10);
constexpr std::chrono::microseconds kPollInterval(100);

std::atomic<int> guarded_threads = 0;
std::atomic<int> forking_threads = 0;
thread_local int depth = 0;

int OneIfThreadIsGuarded() { return depth > 0 ? 1 : 0; }

void BeforeFork() {
  ++forking_threads;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (guarded_threads > OneIfThreadIsGuarded() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kPollInterval);
  }
}

void InParent() { --forking_threads; }

void InChild() {
  ++fork_count;
  forking_threads = 0;
  guarded_threads = OneIfThreadIsGuarded();
}

// Runs when the library is loaded. With lazy installation, a fork could race with the first use.
[[gnu::constructor(101)]] void InstallHandlers() { pthread_atfork(BeforeFork, InParent, InChild); }

}  // namespace

void ForkGuard::Enter() {
  if (depth++ > 0) return;
  ++guarded_threads;
  while (forking_threads > 0) {
    --guarded_threads;
    std::this_thread::sleep_for(kPollInterval);
    ++guarded_threads;
  }
}

void ForkGuard::Leave() {
  if (--depth == 0) --guarded_threads;
}

void ForkSafeMutex::lock() {
  ForkGuard::Enter();
  const int held = fork_count + 1;
  while (holder_.exchange(held, std::memory_order_acquire) == held) holder_.wait(held);
}

void ForkSafeMutex::unlock() {
  holder_ = 0;
  holder_.notify_one();
  ForkGuard::Leave();
}

}  // namespace tessera::internal
