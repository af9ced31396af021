#include "tessera/collective/job/connection.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <memory>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

// A peer for which this many bytes are still unsent is taken to have stopped reading.
constexpr size_t kMaxUnsent = size_t{64} << 20;

std::atomic<bool> is_open_socket[1 << 14];

void MarkOpen(int descriptor, bool is_open) {
  if (descriptor >= 0 && descriptor < std::ssize(is_open_socket))
    is_open_socket[descriptor] = is_open;
}

void CloseSockets() {
  for (int descriptor = 0; descriptor < std::ssize(is_open_socket); ++descriptor) {
    if (is_open_socket[descriptor] && is_open_socket[descriptor].exchange(false)) close(descriptor);
  }
}

template <typename T>
void SetOption(const Socket& socket, int level, int option, T value) {
  setsockopt(socket.descriptor(), level, option, &value, sizeof(value));
}

// Tries `use` on each address of `host`, which is null for all of this machine's.
absl::StatusOr<Socket> FirstThatWorks(const char* host, int port,
                                      absl::FunctionRef<bool(const Socket&, const addrinfo&)> use) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_PASSIVE;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host, std::to_string(port).c_str(), &hints, &found)) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  int cause = 0;
  // IPv6 first: a listener on it takes IPv4 too.
  for (const int family : {AF_INET6, AF_INET}) {
    for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
      if (address->ai_family != family) continue;
      Socket socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
      if (socket.descriptor() >= 0 && use(socket, *address)) return socket;
      cause = errno;
    }
  }
  if (cause == EMFILE || cause == ENFILE) {
    return Exhausted("the process is out of file descriptors. Close some, or raise ulimit -n.");
  }
  return absl::UnavailableError(std::strerror(cause));
}

}  // namespace

void ToWire(const absl::Status& status, wire::Status& out) {
  out.set_code(static_cast<int>(status.code()));
  out.set_message(status.message().substr(0, 8192));
}

absl::Status FromWire(const wire::Status& status) {
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, CloseSockets);
  MarkOpen(descriptor_, true);
}

Socket::~Socket() {
  MarkOpen(descriptor_, false);
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<Socket> Listen(const Cluster& cluster) {
  return FirstThatWorks(
      cluster.spans_hosts ? nullptr : "127.0.0.1", cluster.rendezvous_port.value_or(0),
      [](const Socket& socket, const addrinfo& address) {
        SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
        SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        // Keeps accept from blocking if the client has disconnected since the poll.
        SetOption(socket, SOL_SOCKET, SO_RCVTIMEO, timeval{0, 1000});
        return bind(socket.descriptor(), address.ai_addr, address.ai_addrlen) == 0 &&
               listen(socket.descriptor(), SOMAXCONN) == 0;
      });
}

absl::StatusOr<Socket> ConnectToCoordinator(const Cluster& cluster) {
  const bool here = !cluster.spans_hosts || cluster.rank == 0;
  return FirstThatWorks(
      here ? "127.0.0.1" : cluster.main_address.c_str(), cluster.rendezvous_port.value_or(0),
      [](const Socket& socket, const addrinfo& address) {
        SetOption(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{1, 0});
        return connect(socket.descriptor(), address.ai_addr, address.ai_addrlen) == 0;
      });
}

Connection::Connection(Socket socket) : socket_(std::move(socket)) {
  SetOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

void Connection::Shutdown() const { shutdown(descriptor(), SHUT_RDWR); }

void Connection::Send(const wire::Message& message) {
  const uint32_t size = htonl(static_cast<uint32_t>(message.ByteSizeLong()));
  unsent_.append(reinterpret_cast<const char*>(&size), sizeof(size));
  message.AppendToString(&unsent_);
  last_sent_ = Clock::now();
  Write();
}

void Connection::Write() {
  const ssize_t sent =
      send(descriptor(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent > 0) unsent_.erase(0, sent);
  // Receive reports a dead socket.
  if (sent < 0 && errno != EAGAIN && errno != EINTR) unsent_.clear();
}

void Connection::Flush() {
  if (has_unsent()) return Write();
  if (Clock::now() - last_sent_ >= kHeartbeat) Send({});
}

absl::Status Connection::Receive(size_t largest, Clock::duration silence,
                                 std::vector<wire::Message>& messages) {
  const Clock::time_point now = awake_clock_.Now();
  char chunk[16384];
  const ssize_t count = recv(descriptor(), chunk, sizeof(chunk), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
    return absl::UnavailableError("its connection has closed, so it has most likely died");
  }
  if (count > 0) unread_.append(chunk, count);
  size_t start = 0;
  for (uint32_t size = 0; unread_.size() - start >= sizeof(size); start += sizeof(size) + size) {
    std::memcpy(&size, &unread_[start], sizeof(size));
    size = ntohl(size);
    if (size <= largest && unread_.size() - start - sizeof(size) < size) break;
    if (size > largest || !messages.emplace_back().ParseFromString(
                              std::string_view(unread_).substr(start + sizeof(size), size))) {
      if (size <= largest) messages.pop_back();
      return absl::UnavailableError("it does not speak tessera's protocol");
    }
    last_heard_ = now;
  }
  unread_.erase(0, start);
  if (count < 0 && (now - last_heard_ > silence || unsent_.size() > kMaxUnsent)) {
    return Error(absl::StatusCode::kUnavailable, "it has been silent for ",
                 std::chrono::duration_cast<std::chrono::milliseconds>(silence).count(),
                 " ms, so it is stopped or its link is cut");
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
