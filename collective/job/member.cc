// A process's side of the rendezvous.
#include <poll.h>

#include <condition_variable>
#include <deque>
#include <system_error>

#include "tessera/base/status.h"
#include "tessera/collective/job/coordinator.h"
#include "tessera/collective/job/join.h"
#include "tessera/collective/rendezvous.h"

namespace tessera {
namespace internal {
namespace {

// The connection to the coordinator, with a mutex, because the reader thread, the callers' threads
// and the Mover all use it.
struct CoordinatorLink {
  explicit CoordinatorLink(Socket socket) : connection(std::move(socket)) {}

  void Send(const wire::Message& message) {
    const std::lock_guard lock(mutex);
    connection.Send(message);
  }

  absl::Status Receive(Clock::duration silence, std::vector<wire::Message>& messages) {
    std::unique_lock lock(mutex);
    connection.Flush();
    pollfd watched = {connection.descriptor(),
                      static_cast<int16_t>(POLLIN | (connection.has_unsent() ? POLLOUT : 0)), 0};
    lock.unlock();
    poll(&watched, 1, 50);
    lock.lock();
    return connection.Receive(kLargestMessage, silence, messages);
  }

  std::mutex mutex;
  Connection connection;
};

class RemoteChannel final : public Channel {
 public:
  RemoteChannel(int64_t id, CoordinatorLink& link) : id_(id), link_(link) {}

  void SetProcesses(const Route& route) {
    const std::lock_guard lock(mutex_);
    for (const Location& node : route.nodes) inbox_.try_emplace(node.process);
  }

  void Deliver(const wire::Relay& relay) {
    const std::lock_guard lock(mutex_);
    inbox_[relay.from()].push_back(relay.payload());
    changed_.notify_all();
  }

  void Fail(const absl::Status& cause) {
    const std::lock_guard lock(mutex_);
    status_.Update(cause);
    changed_.notify_all();
  }

  absl::StatusOr<std::vector<std::string>> Exchange(
      const std::string& own, absl::FunctionRef<absl::Status()> check) override {
    wire::Message message;
    message.mutable_relay()->set_channel(id_);
    message.mutable_relay()->set_payload(own);
    link_.Send(message);
    const auto complete = [&] {
      return std::ranges::none_of(inbox_, [](const auto& entry) { return entry.second.empty(); });
    };
    std::unique_lock lock(mutex_);
    while (!changed_.wait_for(lock, std::chrono::milliseconds(20), complete)) {
      lock.unlock();
      TESSERA_RETURN_IF_ERROR(check());
      lock.lock();
    }
    std::vector<std::string> parts;
    for (auto& [process, queue] : inbox_) {
      parts.push_back(std::move(queue.front()));
      queue.pop_front();
    }
    return parts;
  }

  absl::Status status() override {
    const std::lock_guard lock(mutex_);
    return status_;
  }

  // A transport often notices a dead peer first, but only rank 0 can say which rank died. So this
  // waits briefly for rank 0's report, and prefers it to `cause`.
  absl::Status Break(const absl::Status& cause) override {
    std::unique_lock lock(mutex_);
    const auto is_broken = [&] { return !status_.ok(); };
    if (absl::IsUnavailable(cause)) changed_.wait_for(lock, kHeartbeat, is_broken);
    if (is_broken()) return status_;
    lock.unlock();
    wire::Message message;
    message.mutable_broken()->set_channel(id_);
    ToWire(cause, *message.mutable_broken()->mutable_cause());
    link_.Send(message);
    lock.lock();
    changed_.wait_for(lock, std::chrono::seconds(1), is_broken);
    status_.Update(cause);
    return status_;
  }

 private:
  const int64_t id_;
  CoordinatorLink& link_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, std::deque<std::string>> inbox_;
  absl::Status status_;
};

void ToWire(const Call& call, int64_t ticket, wire::Arrive& out) {
  const Terms& terms = call.request;
  out.set_ticket(ticket);
  out.set_device(call.id.device);
  out.set_name(call.name);
  out.set_device_type(call.device_type);
  out.set_card(CardOf(*call.device));
  out.set_collective(static_cast<unsigned>(terms.collective));
  out.set_group_size(terms.group_size);
  out.set_group_key(terms.group_key);
  out.set_instance_key(terms.instance_key);
  out.set_timeout_ms(terms.timeout.count());
  out.set_merge(static_cast<unsigned>(terms.merge));
  out.set_final(static_cast<unsigned>(terms.final));
  out.set_is_source(terms.is_source);
  out.set_root(terms.root);
  for (const auto& [dtype, shape] : call.inputs) {
    wire::TensorType& type = *out.add_inputs();
    type.set_dtype(static_cast<unsigned>(dtype));
    type.mutable_dims()->Assign(shape.dims().begin(), shape.dims().end());
  }
  internal::ToWire(call.failure, *out.mutable_failure());
}

class Member final : public Job {
 public:
  Member(const Cluster& cluster, const JoinOptions& options, Runtime& runtime)
      : Job(cluster),
        options_(options),
        runtime_(runtime),
        rendezvous_(runtime.Get<Rendezvous>()) {}

  absl::Status Join(absl::FunctionRef<absl::Status()> check) {
    const std::string place =
        absl::StrCat(cluster.main_address, ":", cluster.rendezvous_port.value_or(0));
    if (cluster.rank == 0) {
      absl::StatusOr<Socket> listener = Listen(cluster);
      if (absl::IsResourceExhausted(listener.status())) return At("Rank 0", listener.status());
      if (!listener.ok()) {
        return Error(absl::StatusCode::kUnavailable, "Cannot listen at ", place, ": ",
                     listener.status().message(),
                     ". Set TESSERA_PORT to a free port on every rank.");
      }
      coordinator_.emplace(*std::move(listener), cluster, options_);
    }
    // Rank 0 may not be listening yet, or may still be serving the end of an earlier context.
    const Clock::time_point deadline = join_clock_.Now() + options_.timeout;
    absl::Status status = SendHello(deadline, check);
    while ((absl::IsUnavailable(status) || absl::IsAlreadyExists(status)) &&
           join_clock_.Now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      status = SendHello(deadline, check);
    }
    if (status.ok()) reader_ = std::thread([this] { Read(); });
    if (absl::IsUnavailable(status)) {
      status = Error(status.code(), status.message(),
                     ". Check that rank 0 has started, and MASTER_ADDR and TESSERA_PORT.");
    }
    return At(absl::StrCat("Rank ", cluster.rank, " cannot join the job at ", place), status);
  }

  absl::Status Submit(const std::shared_ptr<Call>& call) override {
    wire::Message message;
    const std::lock_guard lock(mutex_);
    TESSERA_RETURN_IF_ERROR(lost_);
    ToWire(*call, next_ticket_, *message.mutable_arrive());
    if (message.ByteSizeLong() > kLargestMessage) {
      message.mutable_arrive()->clear_inputs();
      internal::ToWire(Invalid("it has too many tensors. Split the list."),
                       *message.mutable_arrive()->mutable_failure());
    }
    waiting_[next_ticket_++] = call;
    link_->Send(message);
    return absl::OkStatus();
  }

  void Abort(int64_t group_key, const absl::Status& cause) override {
    wire::Message message;
    message.mutable_abort()->set_group_key(group_key);
    internal::ToWire(cause, *message.mutable_abort()->mutable_cause());
    link_->Send(message);
  }

  void Forget(int64_t group_key) override {
    wire::Message message;
    message.set_forget_group(group_key);
    link_->Send(message);
  }

  std::string_view TakeTransport(int64_t group_key) override {
    const std::lock_guard lock(mutex_);
    const auto entry = transports_.extract(group_key);
    newest_taken_ = std::max(newest_taken_, group_key);
    return entry ? entry.mapped() : "";
  }

  void Leave() override {
    wire::Message bye;
    bye.set_bye(true);
    link_->Send(bye);
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, options_.silence, [&] { return !lost_.ok(); });
    }
    rendezvous_.mover().Join();
    stop_ = true;
    link_->connection.Shutdown();
    reader_.join();
    coordinator_.reset();
    channels_.clear();
  }

 private:
  absl::Status SendHello(Clock::time_point deadline, absl::FunctionRef<absl::Status()> check) {
    TESSERA_RETURN_IF_ERROR(check());
    link_.reset();
    TESSERA_ASSIGN_OR_RETURN(Socket socket, ConnectToCoordinator(cluster));
    link_.emplace(std::move(socket));
    wire::Message message;
    wire::Hello& hello = *message.mutable_hello();
    hello.set_version(kWireVersion);
    hello.set_token(cluster.token);
    hello.set_job_id(cluster.job_id);
    hello.set_rank(cluster.rank);
    hello.set_world_size(cluster.world_size);
    std::map<std::string, int> counts;
    for (const DeviceRef& device : runtime_.devices()) ++counts[device->type()];
    for (const auto& [type, count] : counts) {
      wire::DeviceCount& devices = *hello.add_devices();
      devices.set_type(type);
      devices.set_count(count);
    }
    link_->Send(message);
    while (join_clock_.Now() < deadline + std::chrono::seconds(1)) {
      std::vector<wire::Message> messages;
      const absl::Status status = link_->Receive(options_.silence, messages);
      for (const wire::Message& answer : messages) {
        if (answer.has_welcome()) return FromWire(answer.welcome());
      }
      TESSERA_RETURN_IF_ERROR(status);
      TESSERA_RETURN_IF_ERROR(check());
      if (coordinator_) TESSERA_RETURN_IF_ERROR(coordinator_->CheckAccepts());
    }
    return absl::DeadlineExceededError("not all ranks have come. Check that they have started.");
  }

  void Read() {
    absl::Status status;
    while (status.ok() && !stop_) {
      std::vector<wire::Message> messages;
      status = link_->Receive(options_.silence, messages);
      for (const wire::Message& message : messages) Handle(message);
    }
    const absl::Status cause = Error(
        absl::StatusCode::kUnavailable,
        "rank 0, which holds the rendezvous, is lost: ", status.message(), ". Restart the job.");
    for (const auto& [id, channel] : channels_) channel->Fail(cause);
    FailWaiting(cause);
  }

  void FailWaiting(const absl::Status& cause) {
    std::unique_lock lock(mutex_);
    lost_.Update(cause);
    const auto waiting = std::exchange(waiting_, {});
    changed_.notify_all();
    lock.unlock();
    for (const auto& [ticket, call] : waiting) call->Finish(cause);
  }

  const std::shared_ptr<RemoteChannel>& ChannelOf(int64_t id) {
    std::shared_ptr<RemoteChannel>& channel = channels_[id];
    if (channel == nullptr) channel = std::make_shared<RemoteChannel>(id, *link_);
    return channel;
  }

  void Handle(const wire::Message& message) {
    if (message.has_verdict()) ApplyVerdict(message.verdict());
    if (message.has_relay()) ChannelOf(message.relay().channel())->Deliver(message.relay());
    if (message.has_bye())
      FailWaiting(absl::CancelledError("its Context was destroyed. Sync it first."));
    if (message.has_broken()) {
      ChannelOf(message.broken().channel())->Fail(FromWire(message.broken().cause()));
      channels_.erase(message.broken().channel());
    }
  }

  void ApplyVerdict(const wire::Verdict& verdict) {
    Arrivals calls;
    {
      const std::lock_guard lock(mutex_);
      for (const int64_t ticket : verdict.tickets()) {
        if (auto entry = waiting_.extract(ticket)) calls.push_back(std::move(entry.mapped()));
      }
    }
    std::vector<Location> locations;
    for (const wire::Location& location : verdict.members())
      locations.push_back({location.process(), location.card()});
    absl::Status status = FromWire(verdict.status());
    if (status.ok() &&
        (calls.empty() ||
         std::ranges::count(locations, cluster.rank, &Location::process) != std::ssize(calls) ||
         std::ssize(locations) != calls[0]->request.group_size || verdict.source_rank() < 0 ||
         verdict.source_rank() >= std::ssize(locations))) {
      status =
          absl::InternalError("the rendezvous sent a verdict that does not fit. Restart the job.");
    }
    if (!status.ok()) {
      for (Call* call : CallsOf(calls)) call->Finish(status);
      return;
    }
    Move move = {std::move(calls), Route(locations), cluster.rank, verdict.source_rank(),
                 cluster.spans_hosts};
    if (const std::lock_guard lock(mutex_); move.calls[0]->request.group_key > newest_taken_) {
      transports_[move.calls[0]->request.group_key] = move.route.name();
    }
    if (move.route.kind != Route::Kind::kInProcess) {
      const std::shared_ptr<RemoteChannel>& channel = ChannelOf(verdict.channel());
      channel->SetProcesses(move.route);
      move.channel = channel;
    }
    rendezvous_.mover().Post(std::move(move));
  }

  const JoinOptions options_;
  Runtime& runtime_;
  Rendezvous& rendezvous_;
  AwakeClock join_clock_{std::chrono::seconds(2)};  // One attempt to connect may take a second.
  std::optional<Coordinator> coordinator_;
  std::optional<CoordinatorLink> link_;
  std::map<int64_t, std::shared_ptr<RemoteChannel>> channels_;  // Used by the reader thread.
  std::thread reader_;
  std::atomic<bool> stop_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, std::shared_ptr<Call>> waiting_;
  int64_t next_ticket_ = 0;
  absl::Status lost_;
  std::map<int64_t, std::string_view> transports_;
  int64_t newest_taken_ = kFirstWorldKey - 1;
};

}  // namespace

absl::Status JoinJobWhile(Context& context, const Cluster& cluster, const JoinOptions& options,
                          absl::FunctionRef<absl::Status()> check) {
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, RuntimeOf(context));
  if (cluster.rank < 0 || cluster.rank >= cluster.world_size) {
    return Invalid("There is no rank ", cluster.rank, " among ", cluster.world_size,
                   ". Use DetectCluster.");
  }
  if (cluster.world_size == 1) return absl::OkStatus();
  if (!cluster.warning.empty()) return Refused(cluster.warning);
  if (!cluster.rendezvous_port) return Invalid("The job has no rendezvous port. Set TESSERA_PORT.");
  if (options.timeout.count() <= 0 || options.silence < 3 * kHeartbeat ||
      std::max(options.timeout, options.silence) > kLongestTimeout) {
    return Invalid(
        "JoinOptions are out of range. Give a timeout above 0, and a silence of 600 ms or more.");
  }
  auto& rendezvous = runtime->Get<Rendezvous>();
  if (rendezvous.job() != nullptr) {
    return Refused("This Context has joined a job already. Use a new one.");
  }
  auto member = std::make_unique<Member>(cluster, options, *runtime);
  try {
    TESSERA_RETURN_IF_ERROR(member->Join(check));
  } catch (const std::system_error&) {
    return Exhausted("The system refused a thread for the rendezvous. Raise ulimit -u.");
  }
  rendezvous.SetJob(std::move(member));
  return absl::OkStatus();
}

}  // namespace internal

absl::Status JoinJob(Context& context, const Cluster& cluster, const JoinOptions& options) {
  return internal::JoinJobWhile(context, cluster, options, [] { return absl::OkStatus(); });
}

}  // namespace tessera
