// Framed messages over TCP.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tessera/base/awake_clock.h"
#include "tessera/collective/job/wire.pb.h"
#include "tessera/collective/matcher.h"
#include "tessera/config/cluster.h"

namespace tessera::internal {

inline constexpr int kWireVersion = 1;
inline constexpr size_t kLargestMessage = size_t{1} << 20;
inline constexpr auto kHeartbeat = std::chrono::milliseconds(200);

void ToWire(const absl::Status& status, wire::Status& out);
absl::Status FromWire(const wire::Status& status);

// Owns a socket descriptor. A forked child closes its copy, because an open copy would keep the
// peers from noticing the parent's death.
class Socket {
 public:
  explicit Socket(int descriptor);
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

absl::StatusOr<Socket> Listen(const Cluster& cluster);
// Connects to rank 0 without retrying. Each of its addresses is tried for at most a second.
absl::StatusOr<Socket> ConnectToCoordinator(const Cluster& cluster);

// A connection never blocks, and is not thread-safe.
class Connection {
 public:
  explicit Connection(Socket socket);

  int descriptor() const { return socket_.descriptor(); }
  bool has_unsent() const { return !unsent_.empty(); }

  // Ends the connection. Unlike the other methods, this may be called from any thread.
  void Shutdown() const;
  void Send(const wire::Message& message);
  // Sends what is left over, and a heartbeat if one is due.
  void Flush();
  // Appends the messages that have arrived. Fails permanently if the peer has closed the
  // connection, has sent malformed data or a message of more than `largest` bytes, or has sent
  // nothing for `silence`.
  absl::Status Receive(size_t largest, Clock::duration silence,
                       std::vector<wire::Message>& messages);

 private:
  void Write();

  Socket socket_;
  std::string unsent_;
  std::string unread_;
  Clock::time_point last_sent_ = Clock::now();
  // Time during which this process was suspended does not count as the peer's silence.
  AwakeClock awake_clock_;
  Clock::time_point last_heard_ = awake_clock_.Now();
};

}  // namespace tessera::internal
