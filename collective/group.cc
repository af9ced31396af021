#include "tessera/collective/group.h"

#include <set>

#include "tessera/base/status.h"
#include "tessera/collective/collective_ops.h"
#include "tessera/collective/group_state.h"
#include "tessera/collective/rendezvous.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera {
namespace internal {

Outputs GroupState::Run(Collective collective, absl::Span<const Tensor> inputs, MergeOp merge,
                        FinalOp final, int root) const {
  Request call = request;
  call.collective = collective;
  call.merge = merge;
  call.final = final;
  call.root = root;
  // Another context's device could have the same number as a member.
  const Device* device = DeviceFor(Pointers(inputs));
  if (device != nullptr && &device->runtime() != runtime.get()) call.devices = {-1};
  call.is_source = device != nullptr && root >= first_rank &&
                   root - first_rank < std::ssize(request.devices) &&
                   request.devices[root - first_rank] == MemberNumber(*device);
  return Issue(call, inputs);
}

void GroupState::Forget() const {
  if (!process.forked()) runtime->Get<Rendezvous>().Forget(request.group_key);
}

namespace {

using Members = std::vector<DeviceRef>;

absl::StatusOr<Members> FindMembers(Runtime& runtime, const std::vector<std::string>& names) {
  if (names.empty()) return Invalid("A Group needs a device. Name at least one.");
  Members members;
  std::set<int> numbers;
  for (const std::string& name : names) {
    TESSERA_ASSIGN_OR_RETURN(const DeviceRef device, runtime.Find(name));
    if (!members.empty() && members[0]->type() != device->type()) {
      return Invalid("A Group cannot hold both ", members[0]->title(), " and ", device->title(),
                     ". Use devices of one type.");
    }
    if (!numbers.insert(MemberNumber(*device)).second) {
      return Invalid("A Group names ", device->title(), " twice. Name it once.");
    }
    members.push_back(device);
  }
  return members;
}

// Runs a barrier on a new world group, to check that the ranks agree on the group and to learn
// which transport it uses.
absl::Status RunFirstBarrier(const Members& members, GroupState& state) {
  std::vector<Tensor> barriers;
  for (const DeviceRef& device : members) {
    const OnDevice on(device.get());
    barriers.push_back(state.Run(Collective::kBarrier, {})[0]);
  }
  absl::Status status;
  for (const Tensor& barrier : barriers) status.Update(barrier.Wait());
  state.transport = state.runtime->Get<Rendezvous>().job()->TakeTransport(state.request.group_key);
  return status;
}

absl::StatusOr<std::shared_ptr<GroupState>> MakeGroup(Context& context,
                                                      const std::vector<std::string>& names,
                                                      std::chrono::milliseconds timeout,
                                                      bool world) {
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, RuntimeOf(context));
  TESSERA_ASSIGN_OR_RETURN(const Members members, FindMembers(*runtime, names));
  auto& rendezvous = runtime->Get<Rendezvous>();
  const Job* job = world ? rendezvous.job() : nullptr;
  const auto count = static_cast<int>(members.size());
  auto state = std::make_shared<GroupState>();
  state->runtime = runtime;
  state->request = {{.group_size = count * (job != nullptr ? job->cluster.world_size : 1),
                     .group_key = rendezvous.NewGroupKey(job != nullptr),
                     .timeout = timeout}};
  Devices devices;
  for (const DeviceRef& device : members) {
    state->names.push_back(device->name());
    state->request.devices.push_back(MemberNumber(*device));
    devices.push_back(device.get());
  }
  if (job != nullptr) {
    state->first_rank = count * job->cluster.rank;
    TESSERA_RETURN_IF_ERROR(RunFirstBarrier(members, *state));
    return state;
  }
  state->transport = RouteInProcess(devices).name();
  return state;
}

}  // namespace
}  // namespace internal

using internal::Collective;

absl::StatusOr<Group> Group::Create(Context& context, const std::vector<std::string>& devices,
                                    std::chrono::milliseconds timeout) {
  TESSERA_ASSIGN_OR_RETURN(auto state, internal::MakeGroup(context, devices, timeout, false));
  return Group(std::move(state));
}

absl::StatusOr<Group> Group::World(Context& context, const std::vector<std::string>& devices,
                                   std::chrono::milliseconds timeout) {
  TESSERA_ASSIGN_OR_RETURN(auto state, internal::MakeGroup(context, devices, timeout, true));
  return Group(std::move(state));
}

int Group::first_rank() const { return state_->first_rank; }

int Group::size() const { return state_->request.group_size; }

const std::vector<std::string>& Group::devices() const { return state_->names; }

std::string_view Group::transport() const { return state_->transport; }

Tensor Group::AllReduce(const Tensor& input, MergeOp merge, FinalOp final) const {
  return state_->Run(Collective::kAllReduce, {&input, 1}, merge, final)[0];
}

std::vector<Tensor> Group::AllReduce(absl::Span<const Tensor> inputs, MergeOp merge,
                                     FinalOp final) const {
  const internal::Outputs results = state_->Run(Collective::kAllReduce, inputs, merge, final);
  return {results.begin(), results.end()};
}

Tensor Group::ReduceScatter(const Tensor& input, MergeOp merge, FinalOp final) const {
  return state_->Run(Collective::kReduceScatter, {&input, 1}, merge, final)[0];
}

Tensor Group::AllGather(const Tensor& input) const {
  return state_->Run(Collective::kAllGather, {&input, 1})[0];
}

Tensor Group::AllToAll(const Tensor& input) const {
  return state_->Run(Collective::kAllToAll, {&input, 1})[0];
}

Tensor Group::Broadcast(const Tensor& input, int root_rank) const {
  // In a Request, -1 means that no root is given. So a negative rank becomes -2, which is rejected.
  const int root = root_rank < 0 ? -2 : root_rank;
  return state_->Run(Collective::kBroadcast, {&input, 1}, {}, {}, root)[0];
}

Tensor Group::Barrier() const { return state_->Run(Collective::kBarrier, {})[0]; }

void Group::Abort(std::string_view reason) const {
  if (state_->process.forked()) return;
  state_->runtime->Get<internal::Rendezvous>().Abort(state_->request.group_key, reason);
}

}  // namespace tessera
