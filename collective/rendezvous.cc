#include "tessera/collective/rendezvous.h"

#include <algorithm>
#include <system_error>

#include "tessera/base/status.h"
#include "tessera/collective/in_process.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera::internal {
namespace {

absl::Status ClosedError() {
  return absl::CancelledError(
      "the Context was destroyed before every member had joined. Sync it first.");
}

Devices DevicesOf(const Calls& calls) {
  Devices devices;
  for (const Call* call : calls) devices.push_back(call->device.get());
  return devices;
}

// Checks the operands, none of which may still be pending, and allocates the results. An error is
// stored in `call.failure`.
void Prepare(Call& call) {
  call.failure.Update(call.device->instruments().Permit(Activity::kCollective, *call.device));
  for (const Tensor& operand : call.operands) {
    if (IsFailed(operand)) call.failure.Update(FailureOf(operand)->status);
  }
  for (const Tensor& result : call.results) {
    if (call.failure.ok()) call.failure = AllocateStorage(result, NameOf(call.request.collective));
  }
}

}  // namespace

Rendezvous::Lane Rendezvous::LaneOf(const Call& call) {
  return {call.id.device, call.request.group_key, call.request.instance_key};
}

void Rendezvous::SetJob(std::unique_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  job_ = std::move(job);
}

Job* Rendezvous::job() {
  const std::lock_guard lock(mutex_);
  return job_.get();
}

bool Rendezvous::IsRemote(int64_t group_key) const {
  return job_ != nullptr && !closed_ &&
         (group_key < kFirstGroupHandleKey || group_key >= kFirstWorldKey);
}

void Rendezvous::Submit(std::shared_ptr<Call> call) {
  Outputs awaited;
  const auto await = [&](const Tensor& tensor) {
    if (!tensor.is_null() && IsPending(tensor)) awaited.push_back(tensor);
  };
  std::ranges::for_each(call->operands, await);
  await(call->gate);
  const bool pending = !awaited.empty();
  if (!pending) Prepare(*call);
  std::unique_lock lock(mutex_);
  call->ready = !pending;
  if (pending || held_.contains(LaneOf(*call))) {
    held_[LaneOf(*call)].push_back(call);
    lock.unlock();
    if (pending) WhenResolved(awaited, [this, call] { Release(call); });
    return;
  }
  Verdicts verdicts;
  Join(std::move(call), verdicts);
  lock.unlock();
  ApplyVerdicts(verdicts);
}

void Rendezvous::Release(const std::shared_ptr<Call>& call) {
  Prepare(*call);
  Verdicts verdicts;
  {
    const std::lock_guard lock(mutex_);
    call->ready = true;
    const auto lane = held_.find(LaneOf(*call));
    auto& queue = lane->second;
    for (; !queue.empty() && queue.front()->ready; queue.pop_front()) Join(queue.front(), verdicts);
    if (queue.empty()) held_.erase(lane);
  }
  ApplyVerdicts(verdicts);
}

void Rendezvous::Join(std::shared_ptr<Call> call, Verdicts& verdicts) {
  if (const std::shared_ptr<Failure> cause = FirstFailure({&call->gate})) {
    if (FailureStageOf(call->gate) != FailureStage::kStarted)
      return verdicts.push_back({cause->status, {std::move(call)}});
    call->failure.Update(cause->status);
  }
  call->failure.Update(call->aborted);
  absl::Status refusal = closed_ ? ClosedError() : absl::OkStatus();
  if (refusal.ok() && IsRemote(call->request.group_key)) {
    refusal = job_->Submit(call);
    if (refusal.ok()) return;
  }
  try {
    if (refusal.ok() && !watcher_.joinable()) watcher_ = std::thread([this] { WatchDeadlines(); });
  } catch (const std::system_error&) {
    refusal = Exhausted("the system refused a thread to watch its deadline. Raise ulimit -u.");
  }
  if (!refusal.ok()) return verdicts.push_back({refusal, {std::move(call)}});
  const Clock::time_point now = clock_.Now();
  // Wake the watcher only for a deadline that is earlier than its next wake-up, which is rare.
  if (const Clock::time_point deadline = now + call->request.timeout; deadline < next_wake_) {
    next_wake_ = deadline;
    wake_.notify_one();
  }
  matcher_.Join(std::move(call), now, verdicts);
}

void Rendezvous::ApplyVerdicts(const Verdicts& verdicts) {
  for (const auto& [verdict, members] : verdicts) {
    const Calls calls = CallsOf(members);
    if (verdict.ok() && SpansCards(DevicesOf(calls))) {
      Move move = {members, RouteInProcess(DevicesOf(calls))};
      for (int rank = 0; rank < std::ssize(calls); ++rank) {
        if (calls[rank]->request.is_source) move.source_rank = rank;
      }
      mover_.Post(std::move(move));
      continue;
    }
    const absl::Status status = verdict.ok() ? RunInProcess(calls) : verdict;
    for (const auto& call : calls) call->Finish(status);
  }
}

void Rendezvous::WatchDeadlines() {
  std::unique_lock lock(mutex_);
  while (!closed_) {
    if (next_wake_ == Clock::time_point::max()) {
      wake_.wait(lock);
      continue;
    }
    const Clock::time_point now = clock_.Now();
    if (now < next_wake_) {
      wake_.wait_for(lock, std::min(next_wake_ - now, AwakeClock::kLongestStep / 2));
      continue;
    }
    Verdicts verdicts;
    next_wake_ = matcher_.Expire(now, verdicts);
    lock.unlock();
    ApplyVerdicts(verdicts);
    verdicts.clear();
    lock.lock();
  }
}

void Rendezvous::Abort(int64_t group_key, std::string_view reason) {
  const absl::Status cause = Error(absl::StatusCode::kAborted, "the group was aborted: ", reason);
  Verdicts verdicts;
  {
    const std::lock_guard lock(mutex_);
    if (IsRemote(group_key)) job_->Abort(group_key, cause);
    matcher_.Abort(group_key, cause, verdicts);
    for (const auto& [lane, calls] : held_) {
      if (std::get<1>(lane) != group_key) continue;
      for (const auto& call : calls) call->aborted = cause;
    }
  }
  ApplyVerdicts(verdicts);
}

void Rendezvous::Forget(int64_t group_key) {
  const std::lock_guard lock(mutex_);
  if (IsRemote(group_key)) job_->Forget(group_key);
  matcher_.Forget(group_key);
}

void Rendezvous::Close() {
  Verdicts verdicts;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    matcher_.AbortAll(ClosedError(), verdicts);
  }
  wake_.notify_one();
  if (watcher_.joinable()) watcher_.join();
  ApplyVerdicts(verdicts);
  if (job_ != nullptr) job_->Leave();
  mover_.Close();
}

}  // namespace tessera::internal
