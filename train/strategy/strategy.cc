#include "tessera/train/strategy.h"

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "tessera/autodiff/tracer.h"
#include "tessera/autodiff/variable_state.h"
#include "tessera/base/spin_wait.h"
#include "tessera/collective/group_state.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/runtime.h"
#include "tessera/train/model/host_copy.h"
#include "tessera/train/optimizer/optimizer_state.h"
#include "tessera/train/strategy/bucket_reducer.h"
#include "tessera/train/strategy/replica_scope.h"
#include "tessera/train/strategy/step.h"
#include "tessera/train/trainer/guarded.h"

namespace tessera {
namespace internal {
namespace {

absl::Status CheckClipping(const StrategyOptions& options) {
  for (const auto& limit : {options.clip_gradient_value, options.clip_gradient_norm}) {
    if (!limit || *limit > 0) continue;
    return Invalid("The gradients are to be clipped to ", *limit,
                   ". Give more than 0, or leave the option unset.");
  }
  return absl::OkStatus();
}

void MakeReplicas(StrategyState& s) {
  s.replicas.clear();
  s.evaluators.clear();
  for (const std::string& device : s.layout.devices) {
    const DeviceScope on(*s.context, device);
    const auto index = static_cast<int>(s.replicas.size());
    const int rank = s.layout.process + index;
    const auto random = [&](int i) {
      return Generator(DeriveSeed(s.options.seed, kReplicaSeeds + 2 * rank + i));
    };
    s.replicas.push_back({index, rank, device, s.precision, true, random(0)});
    s.evaluators.push_back({index, rank, device, s.precision, false, random(1)});
  }
}

absl::Status PlaceModel(StrategyState& s) {
  TESSERA_RETURN_IF_ERROR(s.model->Initialize(*s.context, s.options.seed, s.layout.home));
  Parameters all = s.model->parameters();
  for (const NamedParameter& each : s.scaler ? s.scaler->parameters() : Parameters()) {
    const DeviceScope at_home(*s.context, s.layout.home);
    TESSERA_RETURN_IF_ERROR(each.parameter.Initialize(s.replicas[0].random));
    all.push_back(each);
  }
  for (const auto& [name, parameter] : all) {
    TESSERA_RETURN_IF_ERROR(
        At(name, parameter.MoveTo(*s.context, s.layout.devices, s.precision.parameters)));
    if (s.layout.processes == 1) continue;
    const DeviceScope on(*s.context, s.layout.devices[0]);
    const Tensor first = s.group->Broadcast(parameter.Read(), 0);
    TESSERA_RETURN_IF_ERROR(At(name, first.Wait()));
    TESSERA_RETURN_IF_ERROR(parameter.variable().Assign(first));
  }
  s.buffers.SetGroup(*s.context, s.group->size() > 1 ? &*s.group : nullptr);
  s.buffers.Watch(*s.model);
  return s.divergence.Watch(*s.model);
}

// Moves the generators to the home device with their counters, which a later checkpoint needs.
absl::Status MoveGeneratorsHome(StrategyState& s) {
  const DeviceScope at_home(*s.context, s.layout.home);
  absl::Status status;
  for (std::vector<Replica>* replicas : {&s.replicas, &s.evaluators}) {
    for (Replica& replica : *replicas) {
      const Tensor key = replica.random.key().Read().To(s.layout.home);
      replica.random = Generator(0);
      status.Update(replica.random.key().Assign(key));
    }
  }
  return status;
}

absl::Status AwaitUpdate(const StrategyState& s, const Parameter& parameter) {
  VariableState& variable = *StateOf(parameter.variable());
  if (s.spin_time.count() > 0) {
    const Tensor latest = variable.Snapshot();
    SpinUntil(s.spin_time, [&] { return !IsPending(latest); });
  }
  return variable.AwaitUpdates();
}

absl::Status RunReplica(const StrategyState& s, const Replica& replica,
                        const std::function<absl::Status(const Replica&)>& step) {
  const ReplicaScope scope(*s.context, replica);
  const auto outer_wait = std::exchange(this_thread.wait_for_peers, s.spin_time);
  absl::Status status = Guarded([&] { return step(replica); });
  this_thread.wait_for_peers = outer_wait;
  if (s.group->size() == 1) return status;
  const auto abort_if_failed = [&] {
    if (!status.ok())
      s.group->Abort(absl::StrCat("replica ", replica.rank, " failed: ", status.message()));
  };
  abort_if_failed();
  // A traced step may return with its update pending. Waiting here reports the update's failure,
  // and keeps the next step from being deferred.
  const bool was_ok = status.ok();
  for (const Parameter& parameter : s.trained) status.Update(AwaitUpdate(s, parameter));
  for (const Optimizer& optimizer : s.optimizers) {
    for (const NamedParameter& slot : StateOf(optimizer)->slots)
      status.Update(AwaitUpdate(s, slot.parameter));
    status.Update(AwaitUpdate(s, StateOf(optimizer)->steps));
  }
  if (was_ok) abort_if_failed();
  return status;
}

// After a failed Run: clears the group's failure, and copies the first replica's state to the rest.
absl::Status ResyncReplicas(StrategyState& s) {
  for (const std::string& device : s.layout.devices) s.context->Sync(device).IgnoreError();
  StateOf(*s.group)->Forget();
  std::vector<Parameters> lists = {s.model->parameters()};
  if (s.scaler) lists.push_back(s.scaler->parameters());
  for (const Optimizer& optimizer : s.optimizers) lists.push_back(StateOf(optimizer)->Saved());
  for (const Parameters& list : lists) {
    for (const auto& [name, parameter] : list)
      TESSERA_RETURN_IF_ERROR(At(name, parameter.Assign(parameter.copies()[0].Read())));
  }
  s.buffers.Watch(*s.model);
  s.needs_resync = false;
  return absl::OkStatus();
}

absl::Status RunOnThreads(StrategyState& s, const std::vector<Replica>& replicas,
                          const std::function<absl::Status(const Replica&)>& step) {
  if (Tracer* tracer = Tracer::Current()) {
    const absl::Status refusal = Refused(
        "Strategy::Run uses a thread for each replica, and a trace holds only one thread's ops. ",
        "Call the Function within Run.");
    tracer->Refuse(refusal);
    return refusal;
  }
  if (s.needs_resync) TESSERA_RETURN_IF_ERROR(ResyncReplicas(s));
  std::mutex mutex;
  std::condition_variable finished;
  std::atomic<size_t> running = replicas.size();
  absl::Status cause;
  const auto run = [&](size_t i) {
    const absl::Status status = RunReplica(s, replicas[i], step);
    const std::lock_guard lock(mutex);
    // Prefer the original error: the replicas that were aborted because of it report only ABORTED.
    if (!status.ok() && (cause.ok() || absl::IsAborted(cause))) cause = status;
    if (--running == 0) finished.notify_one();
  };
  const int64_t this_run = s.runs + 1;
  for (size_t i = 1; i < replicas.size(); ++i) {
    s.threads[i - 1].Post([&s, &run, i, this_run] {
      run(i);
      SpinUntil(s.spin_time, [&] { return s.runs > this_run; });
    });
  }
  s.runs = this_run;
  run(0);
  // The last replica still holds the mutex when the count reaches 0.
  std::unique_lock lock(mutex, std::defer_lock);
  SpinUntil(s.spin_time, [&] { return running == 0 && lock.try_lock(); });
  if (!lock.owns_lock()) lock.lock();
  finished.wait(lock, [&] { return running == 0; });
  return cause;
}

}  // namespace

absl::Status StrategyState::CheckSetUp() const {
  TESSERA_RETURN_IF_ERROR(context->Initialize());  // Fails in a forked child.
  return on_devices ? absl::OkStatus()
                    : Refused("The Strategy has no model on its devices. Call SetUp first.");
}

absl::Status StrategyState::SetOptimizers(std::vector<Optimizer> with) {
  std::vector<Parameter> all;
  for (const Optimizer& optimizer : with) {
    for (const auto& [name, parameter] : optimizer.parameters()) {
      if (std::ranges::count(model->parameters(), parameter, &NamedParameter::parameter) == 0 ||
          std::ranges::count(all, parameter) > 0) {
        return Invalid("The optimizer's parameter ", name,
                       " is not the model's, or has another optimizer. ",
                       "Give it some of the model's parameters().");
      }
      all.push_back(parameter);
    }
    TESSERA_RETURN_IF_ERROR(StateOf(optimizer)->ColocateWithParameters());
  }
  revision.Advance();
  optimizers = std::move(with);
  trained = std::move(all);
  bucket_begins = PlanBuckets(trained, options.bucket_bytes);
  return absl::OkStatus();
}

}  // namespace internal

Strategy::Strategy() : state_(std::make_unique<internal::StrategyState>()) {}

Strategy::~Strategy() { TearDown().IgnoreError(); }

absl::StatusOr<std::unique_ptr<Strategy>> Strategy::Create(Context& context,
                                                           const StrategyOptions& options) {
  TESSERA_RETURN_IF_ERROR(internal::CheckClipping(options));
  std::unique_ptr<Strategy> strategy(new Strategy);
  internal::StrategyState& s = *strategy->state_;
  s.context = &context;
  s.options = options;
  TESSERA_ASSIGN_OR_RETURN(s.precision, Precision::Parse(options.precision));
  TESSERA_ASSIGN_OR_RETURN(s.layout, internal::ChooseLayout(context, options));
  s.threads.resize(s.layout.devices.size() - 1);
  TESSERA_ASSIGN_OR_RETURN(const internal::DeviceRef root,
                           internal::FindDevice(context, s.layout.devices[0]));
  const bool has_spare_cores = 2 * s.layout.devices.size() <= std::thread::hardware_concurrency();
  if (root->backend().cuda_interop() != nullptr && has_spare_cores) {
    s.spin_time = std::chrono::microseconds(200);
  }
  return strategy;
}

const std::string& Strategy::name() const { return state_->layout.name; }
const std::vector<std::string>& Strategy::devices() const { return state_->layout.devices; }
const std::string& Strategy::root_device() const { return state_->layout.root_device; }
int Strategy::world_size() const {
  return state_->layout.processes * static_cast<int>(devices().size());
}
int Strategy::first_rank() const { return state_->layout.process; }
const Precision& Strategy::precision() const { return state_->precision; }
const std::vector<Optimizer>& Strategy::optimizers() const {
  internal::TraceDependsOn(state_->revision);
  return state_->optimizers;
}
const Group& Strategy::group() const {
  internal::TraceDependsOn(state_->revision);
  return *state_->group;
}

absl::Status Strategy::SetUp(const Module& model) {
  TESSERA_RETURN_IF_ERROR(TearDown());
  internal::StrategyState& s = *state_;
  const auto make_group = s.layout.processes > 1 ? Group::World : Group::Create;
  TESSERA_ASSIGN_OR_RETURN(s.group, make_group(*s.context, devices(), s.options.timeout));
  s.model = model;
  s.optimizers.clear();
  s.trained.clear();
  s.scaler.reset();
  s.revision.Advance();
  if (s.precision.mixed == DType::kFloat16) s.scaler.emplace();
  s.on_devices = true;
  s.needs_resync = false;
  internal::MakeReplicas(s);
  const absl::Status status = internal::Guarded([&] { return internal::PlaceModel(s); });
  if (status.ok()) return status;
  s.group->Abort(status.message());
  TearDown().IgnoreError();
  return status;
}

absl::Status Strategy::Attach(const Optimizer& optimizer) {
  TESSERA_RETURN_IF_ERROR(state_->CheckSetUp());
  std::vector<Optimizer> all = optimizers();
  all.push_back(optimizer);
  return state_->SetOptimizers(std::move(all));
}

absl::Status Strategy::TearDown() {
  internal::StrategyState& s = *state_;
  if (!std::exchange(s.on_devices, false)) return absl::OkStatus();
  s.revision.Advance();
  s.buffers.Clear();
  absl::Status status;
  for (const std::string& device : devices()) status.Update(s.context->Sync(device));
  for (const Parameters& all :
       {s.model->parameters(), s.scaler ? s.scaler->parameters() : Parameters()}) {
    for (const auto& [name, parameter] : all) {
      if (parameter.has_value())
        status.Update(internal::At(name, parameter.MoveTo(*s.context, {s.layout.home})));
    }
  }
  for (const Optimizer& optimizer : s.optimizers)
    status.Update(internal::StateOf(optimizer)->ColocateWithParameters());
  status.Update(internal::MoveGeneratorsHome(s));
  for (const std::string& device : devices()) status.Update(s.context->Trim(device));
  return status;
}

absl::Status Strategy::Run(const std::function<absl::Status(const Replica&)>& step, bool training) {
  internal::StrategyState& s = *state_;
  TESSERA_RETURN_IF_ERROR(s.CheckSetUp());
  const std::vector<Replica>& replicas = training ? s.replicas : s.evaluators;
  internal::TraceDependsOn(s.revision);
  absl::Status status = replicas.size() == 1 ? internal::RunReplica(s, replicas[0], step)
                                             : internal::RunOnThreads(s, replicas, step);
  if (status.ok() && training) status = s.buffers.Synchronize();
  s.needs_resync = !status.ok();
  return status;
}

absl::Status Strategy::Step(absl::Span<const double> weights,
                            absl::FunctionRef<Tensor(size_t)> loss) const {
  return internal::TakeStep(*state_, {weights},
                            [&](size_t i) { return internal::BatchLoss{loss(i)}; });
}

}  // namespace tessera
