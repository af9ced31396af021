#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>

#include "tessera/base/awake_clock.h"
#include "tessera/collective/call.h"
#include "tessera/collective/network/mover.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

// This process's link to the other processes of a job. A call whose group may span processes is
// matched by the coordinator on rank 0, not by the local Matcher.
class Job {
 public:
  explicit Job(Cluster of) : cluster(std::move(of)) {}
  virtual ~Job() = default;

  // Unless this fails, the job finishes the call.
  virtual absl::Status Submit(const std::shared_ptr<Call>& call) = 0;
  virtual void Abort(int64_t group_key, const absl::Status& cause) = 0;
  virtual void Forget(int64_t group_key) = 0;
  // Returns the name of the transport that a world group's first collective used, and erases the
  // record of it.
  virtual std::string_view TakeTransport(int64_t group_key) = 0;
  // Finishes every call, and joins the job's threads.
  virtual void Leave() = 0;

  const Cluster cluster;
};

// Where a context's collective calls wait for each other. The thread whose call completes a group
// launches the collective.
class Rendezvous final : public Extension {
 public:
  // Called in program order. Every path from here ends in Call::Finish.
  void Submit(std::shared_ptr<Call> call);
  void Abort(int64_t group_key, std::string_view reason);
  void Close() override;

  void SetJob(std::unique_ptr<Job> job);
  Job* job();
  Mover& mover() { return mover_; }

  // Every process makes its world groups in the same order, so their keys agree.
  int64_t NewGroupKey(bool world) { return world ? next_world_key_++ : next_group_key_++; }
  void Forget(int64_t group_key);

 private:
  using Lane = std::tuple<int, int64_t, int64_t>;  // Device, group key, instance key.
  static Lane LaneOf(const Call& call);

  void Release(const std::shared_ptr<Call>& call);
  // Needs the mutex.
  void Join(std::shared_ptr<Call> call, Verdicts& verdicts);
  void WatchDeadlines();
  bool IsRemote(int64_t group_key) const;
  void ApplyVerdicts(const Verdicts& verdicts);

  std::atomic<int64_t> next_group_key_ = kFirstGroupHandleKey;
  std::atomic<int64_t> next_world_key_ = kFirstWorldKey;
  Mover mover_;
  // Guards all that follows. It is never held while a call is finished or a kernel is launched.
  std::mutex mutex_;
  std::unique_ptr<Job> job_;
  Matcher matcher_;
  // Calls whose operands are pending, and later calls of the same Lane, which must not overtake
  // them.
  std::map<Lane, std::deque<std::shared_ptr<Call>>> held_;
  std::thread watcher_;
  std::condition_variable wake_;
  AwakeClock clock_;
  Clock::time_point next_wake_ = Clock::time_point::max();
  bool closed_ = false;
};

}  // namespace tessera::internal
