#include "tessera/collective/job/coordinator.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/config/selection.h"

namespace tessera::internal {
namespace {

// Limits for clients that have not yet identified themselves with a Hello message.
constexpr size_t kLargestHello = 4096;
constexpr auto kHelloTime = std::chrono::seconds(5);
constexpr size_t kMaxUnidentifiedClients = 256;

struct RemoteArrival : Arrival {
  int64_t ticket = 0;
  std::string card;
};

const RemoteArrival& Remote(const std::shared_ptr<Arrival>& arrival) {
  return static_cast<const RemoteArrival&>(*arrival);
}

absl::Status OutOfDescriptors() {
  return Exhausted(
      "rank 0 is out of file descriptors. It needs one for each rank: raise ulimit -n.");
}

// Compares in constant time, so that timing does not reveal how much of the token is right. An
// empty `token` accepts anything.
bool SameToken(std::string_view given, std::string_view token) {
  size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < given.size() && !token.empty(); ++i)
    difference |= given[i] ^ token[i % token.size()];
  return token.empty() || difference == 0;
}

absl::StatusOr<std::shared_ptr<Arrival>> ReadArrival(const wire::Arrive& in, int rank) {
  const auto bad_dtype = [](const wire::TensorType& type) {
    return type.dtype() >= kKnownDTypeCount;
  };
  if (in.collective() > static_cast<unsigned>(Collective::kBarrier) || in.group_size() < 1 ||
      in.group_size() > kMaxGroupSize || in.timeout_ms() < 1 ||
      std::chrono::milliseconds(in.timeout_ms()) > kLongestTimeout ||
      std::ranges::any_of(in.inputs(), bad_dtype) ||
      ((in.merge() > 3 || in.final() > 1) && in.failure().code() == 0)) {
    return absl::UnavailableError("it does not speak tessera's protocol");
  }
  auto arrival = std::make_shared<RemoteArrival>();
  arrival->id = {rank, in.device()};
  arrival->name = absl::StrCat(in.name(), " of rank ", rank);
  arrival->device_type = in.device_type();
  arrival->request = {static_cast<Collective>(in.collective()),
                      in.group_size(),
                      in.group_key(),
                      in.instance_key(),
                      std::chrono::milliseconds(in.timeout_ms()),
                      static_cast<MergeOp>(in.merge()),
                      static_cast<FinalOp>(in.final()),
                      in.is_source(),
                      in.root()};
  for (const wire::TensorType& type : in.inputs()) {
    arrival->inputs.push_back(
        {static_cast<DType>(type.dtype()), Shape(absl::MakeConstSpan(type.dims()))});
  }
  arrival->failure = FromWire(in.failure());
  arrival->ticket = in.ticket();
  arrival->card = in.card();
  return arrival;
}

}  // namespace

Coordinator::Coordinator(Socket listener, const Cluster& cluster, const JoinOptions& options)
    : listener_(std::move(listener)),
      cluster_(cluster),
      options_(options),
      thread_([this] { Serve(); }) {}

Coordinator::~Coordinator() {
  stopping_ = true;
  thread_.join();
}

void Coordinator::Send(int rank, const wire::Message& message) {
  if (const auto client = ranks_.find(rank); client != ranks_.end())
    client->second->connection.Send(message);
}

void Coordinator::Poll() {
  std::vector<pollfd> watched = {{listener_.descriptor(), POLLIN, 0}};
  for (Client& client : clients_) {
    client.connection.Flush();
    const bool writes = client.connection.has_unsent();
    watched.push_back(
        {client.connection.descriptor(), static_cast<int16_t>(POLLIN | (writes ? POLLOUT : 0)), 0});
  }
  poll(watched.data(), watched.size(), 20);
  if (watched[0].revents == 0) return;
  Socket socket(accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
  if (socket.descriptor() < 0) {
    // Fail the join now, or the ranks that cannot be accepted would wait for their whole timeout.
    if (!started_ && (errno == EMFILE || errno == ENFILE)) is_out_of_descriptors_ = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return;
  }
  if (clients_.size() - ranks_.size() >= kMaxUnidentifiedClients) {
    clients_.erase(std::ranges::find(clients_, -1, &Client::rank));
  }
  clients_.push_back({Connection(std::move(socket)), clock_.Now()});
}

void Coordinator::Serve() {
  Clock::time_point stop_at = Clock::time_point::max();
  while (!stopping_ || (started_ && !ranks_.empty() && clock_.Now() < stop_at)) {
    if (stopping_) stop_at = std::min(stop_at, clock_.Now() + options_.silence);
    Poll();
    for (Client& client : clients_) Listen(client);
    if (!started_) StartOrGiveUp();
    clients_.remove_if([](const Client& client) { return client.dropped; });
    if (clock_.Now() < next_expiry_) continue;
    Verdicts verdicts;
    next_expiry_ = matcher_.Expire(clock_.Now(), verdicts);
    for (Verdict& verdict : verdicts) {
      if (!first_loss_.ok())
        verdict.status = Error(verdict.status.code(), verdict.status.message(), " Earlier, ",
                               first_loss_.message());
      SendVerdict(verdict);
    }
  }
}

void Coordinator::Listen(Client& client) {
  std::vector<wire::Message> messages;
  const bool is_unidentified = client.rank < 0;
  const absl::Status link = client.connection.Receive(
      is_unidentified ? kLargestHello : kLargestMessage, options_.silence, messages);
  absl::Status status;
  Verdicts verdicts;
  for (size_t i = 0; status.ok() && i < messages.size(); ++i)
    status = Handle(client, messages[i], verdicts);
  status.Update(link);
  if (!status.ok() || (client.rank < 0 && clock_.Now() > client.since + kHelloTime)) {
    client.dropped = true;
    ranks_.erase(client.rank);
    if (started_ && client.rank >= 0 && !client.has_left)
      HandleLostProcess(client, absl::StrCat("is lost: ", status.message()), verdicts);
  }
  for (const Verdict& verdict : verdicts) SendVerdict(verdict);
}

absl::Status Coordinator::Admit(Client& client, const wire::Hello& hello) {
  if (!SameToken(hello.token(), cluster_.token)) {
    return absl::PermissionDeniedError(
        "its token is not the job's. Set the same TESSERA_TOKEN on every rank.");
  }
  if (hello.version() != kWireVersion)
    return Refused("it is another version of tessera. Use one on all ranks.");
  if (hello.job_id() != cluster_.job_id) {
    return Refused("it belongs to the job ", Quoted(hello.job_id()), ", but the job ",
                   Quoted(cluster_.job_id), " listens there. Give each job its own TESSERA_PORT.");
  }
  if (hello.world_size() != cluster_.world_size || hello.rank() < 0 ||
      hello.rank() >= cluster_.world_size) {
    return Refused("it is rank ", hello.rank(), " of ", hello.world_size(), ", but this job has ",
                   cluster_.world_size, " ranks. Give each job its own TESSERA_PORT.");
  }
  if (started_ || !ranks_.emplace(hello.rank(), &client).second) {
    return Error(absl::StatusCode::kAlreadyExists, "this job has had its rank ", hello.rank(),
                 " already. Give each job its own TESSERA_PORT.");
  }
  client.rank = hello.rank();
  for (const wire::DeviceCount& devices : hello.devices())
    client.device_counts[devices.type()] = devices.count();
  return absl::OkStatus();
}

absl::Status Coordinator::DescribeMissingRanks() const {
  if (is_out_of_descriptors_) return OutOfDescriptors();
  std::vector<int> missing;
  for (int rank = 0; rank < cluster_.world_size; ++rank) {
    if (!ranks_.contains(rank)) missing.push_back(rank);
  }
  return Error(absl::StatusCode::kDeadlineExceeded, "these ranks had not come after ",
               options_.timeout.count(), " ms: ", FormatNumberList(missing),
               ". Check that they have started, and reach this host's port.");
}

void Coordinator::StartOrGiveUp() {
  started_ = std::ssize(ranks_) == cluster_.world_size;
  if (!started_ && !is_out_of_descriptors_ && clock_.Now() < join_deadline_) return;
  wire::Message message;
  ToWire(started_ ? absl::OkStatus() : DescribeMissingRanks(), *message.mutable_welcome());
  for (const auto& [rank, client] : ranks_) client->connection.Send(message);
}

absl::Status Coordinator::CheckAccepts() const {
  return is_out_of_descriptors_ ? OutOfDescriptors() : absl::OkStatus();
}

absl::Status Coordinator::Handle(Client& client, wire::Message& message, Verdicts& verdicts) {
  if (client.rank < 0) {
    if (!message.has_hello()) return absl::UnavailableError("it has not said hello");
    const absl::Status status = Admit(client, message.hello());
    ToWire(status, *message.mutable_welcome());
    if (!status.ok()) client.connection.Send(message);
    return status;
  }
  if (message.has_arrive()) {
    TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Arrival> arrival,
                             ReadArrival(message.arrive(), client.rank));
    next_expiry_ = std::min(next_expiry_, clock_.Now() + arrival->request.timeout);
    const int64_t key = arrival->request.group_key;
    if (!first_loss_.ok() && !matcher_.IsAborted(key) &&
        (key >= kFirstWorldKey || !CanFill(arrival->request.group_size, arrival->device_type))) {
      verdicts.push_back({first_loss_, {std::move(arrival)}});
    } else {
      matcher_.Join(std::move(arrival), clock_.Now(), verdicts);
    }
  } else if (message.has_relay()) {
    message.mutable_relay()->set_from(client.rank);
    if (const auto channel = channels_.find(message.relay().channel());
        channel != channels_.end()) {
      for (const int rank : channel->second) Send(rank, message);
    }
  } else if (message.has_broken()) {
    BreakChannel(message.broken().channel(),
                 At(absl::StrCat("rank ", client.rank), FromWire(message.broken().cause())));
  } else if (message.has_abort()) {
    matcher_.Abort(message.abort().group_key(),
                   At(absl::StrCat("rank ", client.rank), FromWire(message.abort().cause())),
                   verdicts);
  } else if (message.has_forget_group()) {
    matcher_.Forget(message.forget_group());
  } else if (message.has_bye()) {
    client.has_left = true;
    HandleLostProcess(client, "has closed its Context", verdicts);
    // Echo the bye last, so that the client has by then received every verdict that it must act on.
    for (const Verdict& verdict : std::exchange(verdicts, {})) SendVerdict(verdict);
    client.connection.Send(message);
  }
  return absl::OkStatus();
}

void Coordinator::HandleLostProcess(Client& client, std::string_view how, Verdicts& verdicts) {
  const absl::Status cause = Error(absl::StatusCode::kUnavailable, "rank ", client.rank, " ", how,
                                   ". Restart the job, or go on with a group without it.");
  first_loss_.Update(cause);
  // A rank that died may have been about to join any incomplete group. A rank that left on purpose
  // fails such a group only if the remaining ranks have too few devices to fill it.
  const auto may_need_process = [&](int size, const std::string& type) {
    return !client.has_left || !CanFill(size, type);
  };
  matcher_.HandleLostProcess(client.rank, cause, may_need_process, verdicts);
  // A rank that leaves on purpose finishes its transfers first, so its channels are not broken.
  for (const auto& [channel, ranks] : std::map(channels_)) {
    if (!client.has_left && ranks.contains(client.rank)) BreakChannel(channel, cause);
  }
}

bool Coordinator::CanFill(int group_size, const std::string& device_type) const {
  int64_t devices = 0;
  for (const auto& [rank, client] : ranks_) {
    const auto own = client->device_counts.find(device_type);
    if (!client->has_left && own != client->device_counts.end()) devices += own->second;
  }
  return devices >= group_size;
}

void Coordinator::BreakChannel(int64_t channel, const absl::Status& cause) {
  const auto broken = channels_.extract(channel);
  if (!broken) return;
  std::erase_if(channel_ids_, [&](const auto& entry) { return entry.second == channel; });
  wire::Message message;
  message.mutable_broken()->set_channel(channel);
  ToWire(cause.ok() ? absl::UnknownError("a transfer failed") : cause,
         *message.mutable_broken()->mutable_cause());
  for (const int rank : broken.mapped()) Send(rank, message);
}

void Coordinator::SendVerdict(const Verdict& verdict) {
  wire::Message message;
  wire::Verdict& out = *message.mutable_verdict();
  ToWire(verdict.status, *out.mutable_status());
  std::map<int, std::vector<int64_t>> tickets;
  std::vector<Location> locations;
  for (const auto& member : verdict.members) {
    tickets[member->id.process].push_back(Remote(member).ticket);
    if (!verdict.status.ok()) continue;
    if (member->request.is_source) out.set_source_rank(static_cast<int>(locations.size()));
    locations.push_back({member->id.process, Remote(member).card});
    wire::Location& location = *out.add_members();
    location.set_process(locations.back().process);
    location.set_card(locations.back().card);
  }
  if (verdict.status.ok()) {
    const auto [known, added] = channel_ids_.try_emplace(Route(locations).nodes, next_channel_);
    next_channel_ += added;
    out.set_channel(known->second);
    for (const auto& [rank, own] : tickets) channels_[known->second].insert(rank);
  }
  for (const auto& [rank, own] : tickets) {
    out.mutable_tickets()->Assign(own.begin(), own.end());
    Send(rank, message);
  }
}

}  // namespace tessera::internal
