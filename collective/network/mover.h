#pragma once

#include <map>
#include <memory>

#include "tessera/base/task_queue.h"
#include "tessera/collective/call.h"
#include "tessera/collective/network/route.h"
#include "tessera/collective/network/transport.h"

namespace tessera::internal {

// A set of nodes that share a transport. A channel is used until its transport fails.
class Channel {
 public:
  virtual ~Channel() = default;
  // Sends `own` to the channel's processes, and returns each one's next message, in rank order.
  // Polls `check` while waiting.
  virtual absl::StatusOr<std::vector<std::string>> Exchange(
      const std::string& own, absl::FunctionRef<absl::Status()> check) = 0;
  virtual absl::Status status() = 0;
  // Marks the channel as failed in every process. Returns the cause that all of them get.
  virtual absl::Status Break(const absl::Status& cause) = 0;

  // Only the Mover's thread uses this.
  std::unique_ptr<Transport> transport;
};

// A collective whose members have been matched, and whose data is yet to be moved.
struct Move {
  Arrivals calls;  // This process's, in rank order.
  Route route;
  int process = 0;
  int source_rank = 0;
  bool spans_hosts = false;
  std::shared_ptr<Channel> channel{};  // Null for cards of one process.
};

// Carries out collectives between nodes on one thread, in the order given, which must be the same
// in every process.
class Mover {
 public:
  void Post(Move move);
  // Finishes what has been posted.
  void Join() { queue_.Join(); }
  void Close() {
    Join();
    local_channels_.clear();
  }

 private:
  void RunMove(Move& move);

  std::map<std::vector<Location>, std::shared_ptr<Channel>> local_channels_;
  TaskQueue queue_;
};

}  // namespace tessera::internal
