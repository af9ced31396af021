#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>

#include "tessera/collective/call.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

// Where a context's collective calls wait for each other. The last to arrive launches.
class Rendezvous final : public Extension {
 public:
  // Called in program order. Every path from here ends in Call::Finish.
  void Submit(std::shared_ptr<Call> call);
  void Abort(int64_t group_key, std::string_view reason);
  void Close() override;

  int64_t NewGroupKey() { return next_group_key_++; }
  void Forget(int64_t group_key);

 private:
  using Lane = std::tuple<int, int64_t, int64_t>;  // Device, group key, instance key.
  static Lane LaneOf(const Call& call);

  void Release(const std::shared_ptr<Call>& call);
  // Needs the mutex.
  void Join(std::shared_ptr<Call> call, Verdicts& verdicts);
  void WatchDeadlines();
  static void CarryOut(const Verdicts& verdicts);

  std::atomic<int64_t> next_group_key_ = kFirstGroupHandleKey;
  std::mutex mutex_;
  Matcher matcher_;
  // Calls whose operands are pending, and those behind them, which must not overtake.
  std::map<Lane, std::deque<std::shared_ptr<Call>>> held_;
  std::thread watcher_;
  std::condition_variable wake_;
  Clock::time_point next_wake_ = Clock::time_point::max();
  bool closed_ = false;
};

}  // namespace tessera::internal
