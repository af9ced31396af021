// Each side of the rendezvous, against a peer that shakes hands and then sends the input.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <thread>

#include "google/protobuf/text_format.h"
#include "tessera/collective/job/coordinator.h"
#include "tessera/tessera.h"
#include "tessera/tests/fuzz/target.h"

namespace tessera::fuzz {
namespace {

using internal::Socket;

// Messages, given as text proto, as they travel.
std::string Frames(const std::vector<std::string>& texts) {
  std::string bytes;
  for (const std::string& text : texts) {
    internal::wire::Message message;
    Require(google::protobuf::TextFormat::ParseFromString(text, &message));
    const uint32_t size = htonl(message.ByteSizeLong());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof(size));
    message.AppendToString(&bytes);
  }
  return bytes;
}

void Send(const Socket& socket, std::string_view bytes) {
  send(socket.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// libFuzzer's timer interrupts waits.
ssize_t Receive(const Socket& socket) {
  char ignored[4096];
  return TEMP_FAILURE_RETRY(recv(socket.descriptor(), ignored, sizeof(ignored), 0));
}

// Returns once the other side has read all and hung up.
void HangUp(const Socket& socket) {
  shutdown(socket.descriptor(), SHUT_WR);
  while (Receive(socket) > 0) continue;
}

std::string Hello(int rank) {
  return Frames({"hello { version: 1 world_size: 2 devices { type: 'CPU' count: 2 } rank: " +
                 std::to_string(rank) + " }"});
}

// A stranger sends the input, and then both ranks do, so that their calls can meet.
void ServeRanks(std::string_view input) {
  static const std::string hellos[] = {Hello(0), Hello(1)};
  Socket listener(socket(AF_UNIX, SOCK_STREAM, 0));
  const int listening = listener.descriptor();
  sockaddr_un address = {AF_UNIX, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  // Without a name, the system makes one up.
  Require(bind(listening, generic, sizeof(sa_family_t)) == 0 && listen(listening, 4) == 0 &&
          getsockname(listening, generic, &size) == 0);
  const auto dial = [&](std::string_view first) {
    Socket client(socket(AF_UNIX, SOCK_STREAM, 0));
    Require(connect(client.descriptor(), generic, size) == 0);
    Send(client, first);
    return client;
  };

  const internal::Coordinator coordinator(std::move(listener), {.world_size = 2}, {});
  const Socket ranks[] = {dial(hellos[0]), dial(hellos[1])};
  for (const Socket& rank : ranks) Require(Receive(rank) > 0);  // Its welcome.
  HangUp(dial(input));
  for (const Socket& rank : ranks) Send(rank, input);
  for (const Socket& rank : ranks) HangUp(rank);
  shutdown(listening, SHUT_RDWR);  // Wakes it.
}

void JoinRank0(std::string_view input) {
  static const std::string welcome = Frames({"welcome {}"});
  static const Socket listener = *internal::Listen({});
  sockaddr_in address = {};
  socklen_t size = sizeof(address);
  Require(getsockname(listener.descriptor(), reinterpret_cast<sockaddr*>(&address), &size) == 0);

  Context context({{MakeEmulatedPlatform({})}});
  std::thread joining([&] {
    Require(
        JoinJob(context, {.rank = 1, .world_size = 2, .rendezvous_port = ntohs(address.sin_port)})
            .ok());
  });
  int accepted = -1;
  while (accepted < 0) accepted = accept(listener.descriptor(), nullptr, nullptr);
  const Socket rank0(accepted);
  const linger at_once = {1, 0};  // Otherwise the ports would run out.
  setsockopt(accepted, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  Send(rank0, welcome);
  joining.join();

  const Tensor sum = AllReduce(Constant(context, 5), {.group_size = 1});
  const Tensor copy = Broadcast(Constant(context, 5), true, {.group_size = 1});
  Send(rank0, input);
  shutdown(accepted, SHUT_WR);
  for (const Tensor& result : {sum, copy}) Require(result.Item<int32_t>().value_or(5) == 5);
}

}  // namespace

std::vector<Target> RendezvousTargets() {
  const std::string arrive =
      "arrive { name: 'a' device_type: 'CPU' group_size: 2 timeout_ms: 1000 inputs { dtype: 1 "
      "dims: [2, 3] } ";
  const std::string relay = "relay { payload: 'address' }";
  const std::string broken = "broken { cause { code: 14 message: 'gone' } }";
  return {
      {"coordinator",
       ServeRanks,
       {Frames({arrive + "}", relay, broken, "bye: true"}),
        Frames({arrive + "collective: 4 root: 1 card: 'c' }", "", "forget_group: 0",
                arrive + "group_key: 9 failure { code: 3 } }",
                "abort { group_key: 9 cause { code: 10 } }"}),
        Hello(1)}},
      {"member",
       JoinRank0,
       {Frames({"verdict { tickets: 0 members { process: 1 } }",
                "verdict { tickets: 1 members { process: 1 } }"}),
        Frames({relay, broken, "verdict { tickets: [0, 1] status { code: 4 } }", "bye: true"})}}};
}

}  // namespace tessera::fuzz
