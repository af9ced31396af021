#include "tessera/device/cpu/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <system_error>
#include <utility>

#include "tessera/base/spin_wait.h"

namespace tessera::internal {
namespace {

// Room for 8192 cores.
struct CoreMask {
  cpu_set_t sets[8] = {};
};

// Waking a thread takes longer than many ops do, so a thread spins this long before it sleeps.
constexpr auto kSpinTime = std::chrono::microseconds(100);

thread_local bool inside_job = false;
thread_local const ThreadPool* worker_pool = nullptr;

void SpinToLock(std::unique_lock<std::mutex>& lock) {
  if (!lock.try_lock() && !SpinUntil(kSpinTime, [&] { return lock.try_lock(); })) lock.lock();
}

}  // namespace

struct ThreadPool::Job {
  void RunPieces(int64_t piece) {
    inside_job = true;
    for (; piece < pieces; piece = next++) {
      const auto edge = [&](int64_t i) { return count / pieces * i + std::min(i, count % pieces); };
      const int64_t at = backward ? pieces - 1 - piece : piece;
      try {
        body(edge(at), edge(at + 1));
      } catch (...) {
        if (!has_thrown.exchange(true)) thrown = std::current_exception();
      }
    }
    inside_job = false;
  }

  Body body;
  int64_t count;
  int64_t pieces;
  bool backward;
  std::atomic<int64_t> next;
  std::atomic<int> helpers = 0;
  // The first exception of a piece. The caller gets it once no thread uses the job any more.
  std::atomic<bool> has_thrown = false;
  std::exception_ptr thrown{};
};

ThreadPool::ThreadPool(int size, std::vector<int> cores) : size_(size), cores_(std::move(cores)) {}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Start() {
  started_ = true;
  try {
    for (int i = cores_.empty() ? 1 : 0; i < size_; ++i) threads_.emplace_back([this] { Serve(); });
  } catch (const std::system_error&) {
    return;  // The system allows no more threads; the work is shared among those that there are.
  }
}

void ThreadPool::Withdraw(Job& job) {
  std::erase(jobs_, &job);
  has_jobs_.store(!jobs_.empty(), std::memory_order_relaxed);
}

void ThreadPool::Serve() {
  if (!cores_.empty()) SetAffinity(cores_);
  worker_pool = this;
  std::unique_lock lock(mutex_, std::defer_lock);
  while (true) {
    const bool saw_job =
        SpinUntil(kSpinTime, [&] { return has_jobs_.load(std::memory_order_relaxed); });
    SpinToLock(lock);
    if (!saw_job && jobs_.empty() && !stopping_) posted_.wait(lock);
    if (stopping_) return;
    if (!jobs_.empty()) {
      Job& job = *jobs_.front();
      ++job.helpers;
      lock.unlock();
      job.RunPieces(job.next++);
      SpinToLock(lock);
      Withdraw(job);
      if (--job.helpers == 0) finished_.notify_all();
    }
    lock.unlock();
  }
}

void ThreadPool::ParallelFor(int64_t count, int64_t grain, Body body) {
  const int64_t most = std::max<int64_t>(1, count / std::max<int64_t>(1, grain));
  // With one piece for each thread, data stays in that thread's cache from op to op. A long job is
  // cut into more pieces, because load balance matters more there.
  const bool is_long = most >= 32 * int64_t{size_};
  const int64_t pieces = std::min<int64_t>(most, is_long ? 16 * size_ : size_);
  const bool caller_helps = cores_.empty() || worker_pool == this;
  if (inside_job || (caller_helps && (pieces == 1 || size_ == 1))) return body(0, count);

  // Long jobs run in alternate directions, so that each starts on the data that the previous one
  // left in the shared cache.
  thread_local bool last_ran_backward = false;
  const bool backward = is_long && (last_ran_backward = !last_ran_backward);
  Job job = {body, count, pieces, backward, caller_helps ? 1 : 0};
  std::unique_lock lock(mutex_, std::defer_lock);
  SpinToLock(lock);
  if (!started_) Start();
  if (threads_.empty()) {
    lock.unlock();
    return body(0, count);
  }
  jobs_.push_back(&job);
  has_jobs_.store(true, std::memory_order_relaxed);
  const auto done = [&] { return job.next >= pieces && job.helpers == 0; };
  lock.unlock();
  posted_.notify_all();
  if (caller_helps) {
    job.RunPieces(0);
    SpinUntil(kSpinTime, done);
  }
  SpinToLock(lock);
  finished_.wait(lock, done);
  Withdraw(job);
  if (job.thrown != nullptr) std::rethrow_exception(job.thrown);
}

void ThreadPool::RunOnCores(absl::FunctionRef<void()> work) {
  std::exception_ptr thrown;
  ParallelFor(1, 1, [&](int64_t, int64_t) {
    // A worker that runs `work` acts as the op's caller, so a ParallelFor inside `work` must be
    // split among the threads and not run inline as a nested one is.
    const bool was_inside = std::exchange(inside_job, inside_job && worker_pool != this);
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
    inside_job = was_inside;
  });
  if (thrown != nullptr) std::rethrow_exception(thrown);
}

std::vector<int> GetAffinity() {
  CoreMask mask;
  if (sched_getaffinity(0, sizeof(mask), mask.sets) != 0) return {0};
  std::vector<int> cores;
  for (int core = 0; core < static_cast<int>(sizeof(mask)) * 8; ++core) {
    if (CPU_ISSET_S(core, sizeof(mask), mask.sets)) cores.push_back(core);
  }
  return cores;
}

bool SetAffinity(const std::vector<int>& cores) {
  CoreMask mask;
  for (const int core : cores) CPU_SET_S(core, sizeof(mask), mask.sets);
  return sched_setaffinity(0, sizeof(mask), mask.sets) == 0;
}

}  // namespace tessera::internal
