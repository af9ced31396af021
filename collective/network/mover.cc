#include "tessera/collective/network/mover.h"

#include <algorithm>

#include "tessera/base/awake_clock.h"
#include "tessera/base/exit_guard.h"
#include "tessera/base/status.h"
#include "tessera/collective/in_process.h"
#include "tessera/collective/network/staging.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {
namespace {

class LocalChannel final : public Channel {
 public:
  absl::StatusOr<std::vector<std::string>> Exchange(const std::string& own,
                                                    absl::FunctionRef<absl::Status()>) override {
    return std::vector{own};
  }
  absl::Status status() override { return absl::OkStatus(); }
  absl::Status Break(const absl::Status& cause) override { return cause; }
};

class PeersWithDeadline final : public Peers {
 public:
  PeersWithDeadline(Channel& channel, std::chrono::milliseconds timeout)
      : channel_(channel), timeout_(timeout) {}

  absl::StatusOr<std::vector<std::string>> Exchange(const std::string& own) override {
    return channel_.Exchange(own, [&] { return Check(); });
  }
  absl::Status Check() override {
    if (IsExiting()) return ExitingError();
    TESSERA_RETURN_IF_ERROR(channel_.status());
    if (clock_.Now() < start_ + timeout_) return absl::OkStatus();
    return Error(absl::StatusCode::kDeadlineExceeded, "every member had joined, but the data had ",
                 "not arrived after ", timeout_.count(),
                 " ms. Check the network, or raise the timeout.");
  }

 private:
  Channel& channel_;
  const std::chrono::milliseconds timeout_;
  AwakeClock clock_;
  const Clock::time_point start_ = clock_.Now();
};

absl::Status Run(const Move& move, const Calls& calls, absl::Status& agreed) {
  Channel& channel = *move.channel;
  PeersWithDeadline peers(channel, calls[0]->request.timeout);
  TESSERA_RETURN_IF_ERROR(peers.Check());
  const Route& route = move.route;
  Nodes nodes = {static_cast<int>(route.nodes.size()),
                 static_cast<int>(std::ranges::find(route.nodes, move.process, &Location::process) -
                                  route.nodes.begin()),
                 {}};
  if (channel.transport == nullptr) {
    for (size_t i = 0; i < calls.size(); i += route.sizes[nodes.first + nodes.devices.size() - 1]) {
      nodes.devices.push_back(calls[i]->device.get());
    }
    TESSERA_ASSIGN_OR_RETURN(channel.transport, route.kind == Route::Kind::kNccl
                                                    ? ConnectNccl(nodes, peers)
                                                    : ConnectUcc(nodes, move.spans_hosts, peers));
    GuardAgainstNewExitHandlers();
  }
  return RunBetweenNodes(calls, route, nodes.first, move.source_rank, *channel.transport, peers,
                         agreed);
}

}  // namespace

void Mover::Post(Move move) {
  queue_.Post([this, move = std::move(move)]() mutable { RunMove(move); });
}

void Mover::RunMove(Move& move) {
  const Calls calls = CallsOf(move.calls);
  for (const Call* call : calls) {
    for (const Tensor& result : call->results) MarkStarted(result);
  }
  if (move.route.kind == Route::Kind::kInProcess) {
    for (int rank = 0; rank < std::ssize(calls); ++rank)
      calls[rank]->request.is_source = rank == move.source_rank;
    const absl::Status status = RunInProcess(calls);
    for (Call* call : calls) call->Finish(status);
    return;
  }
  if (move.channel == nullptr) {
    std::shared_ptr<Channel>& channel = local_channels_[move.route.nodes];
    if (channel == nullptr) channel = std::make_shared<LocalChannel>();
    move.channel = channel;
  }
  Runtime& runtime = calls[0]->device->runtime();
  if (runtime.log_placement)
    runtime.Log(
        absl::StrCat(NameOf(calls[0]->request.collective), " goes through ", move.route.name()));
  absl::Status outcome;
  if (const ExitGuard guard; !guard.admitted()) {
    outcome = ExitingError();
  } else if (const absl::Status broken = Run(move, calls, outcome); !broken.ok()) {
    outcome = move.channel->Break(broken);
    move.channel->transport = nullptr;  // Destroying the transport stops its unfinished work.
  }
  for (Call* call : calls) call->Finish(outcome);
}

}  // namespace tessera::internal
