#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "tessera/device/stream.h"

namespace tessera::internal {

// The threads of a CPU device. They start at the first large op. Several callers may share them.
class ThreadPool final : public Threads {
 public:
  // If `cores` is not empty, `size` threads are bound to those cores and do all the work. Otherwise
  // the caller works too, and counts as one of the `size` threads.
  ThreadPool(int size, std::vector<int> cores);
  ~ThreadPool() override;

  int size() const override { return size_; }
  const std::vector<int>& cores() const { return cores_; }
  void ParallelFor(int64_t count, int64_t grain, Body body) override;
  // Calls `work` on the pool's cores, if it has some. `work` may use ParallelFor, and may throw.
  void RunOnCores(absl::FunctionRef<void()> work);

 private:
  struct Job;

  void Start();
  void Serve();
  void Withdraw(Job& job);

  const int size_;
  const std::vector<int> cores_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::vector<Job*> jobs_;
  std::atomic<bool> has_jobs_ = false;  // Lets a thread watch for work without the lock.
  std::vector<std::thread> threads_;
  bool started_ = false;
  bool stopping_ = false;
};

// The cores that the calling thread may run on, and a way to change them.
std::vector<int> GetAffinity();
bool SetAffinity(const std::vector<int>& cores);

}  // namespace tessera::internal
