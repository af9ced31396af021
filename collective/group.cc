#include "tessera/collective/group.h"

#include <map>

#include "tessera/base/status.h"
#include "tessera/collective/collective_ops.h"
#include "tessera/collective/rendezvous.h"
#include "tessera/runtime/executor.h"
#include "tessera/runtime/placer.h"

namespace tessera {
namespace internal {

struct GroupState {
  ~GroupState() {
    if (!process.forked()) runtime->Get<Rendezvous>().Forget(request.group_key);
  }

  Outputs Run(Collective collective, absl::Span<const Tensor> inputs, MergeOp merge = {},
              FinalOp final = {}, int root = -1) const {
    Request call = request;
    call.collective = collective;
    call.merge = merge;
    call.final = final;
    call.root = root;
    // Another context's device could have the same number as a member.
    const Device* device = DeviceFor(Pointers(inputs));
    if (device != nullptr && &device->runtime() != runtime.get()) call.devices = {-1};
    call.is_source = device != nullptr && root >= 0 && root < std::ssize(request.devices) &&
                     request.devices[root] == MemberNumber(*device);
    return Issue(call, inputs);
  }

  ProcessStamp process;
  std::shared_ptr<Runtime> runtime;
  std::vector<std::string> names;
  Request request;
};

}  // namespace internal

using internal::Collective;

absl::StatusOr<Group> Group::Create(Context& context, const std::vector<std::string>& devices,
                                    std::chrono::milliseconds timeout) {
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, internal::RuntimeOf(context));
  if (devices.empty()) return internal::Invalid("A Group needs a device. Name at least one.");
  std::map<int, internal::DeviceRef> members;
  for (const std::string& name : devices) {
    TESSERA_ASSIGN_OR_RETURN(const internal::DeviceRef device, runtime->Find(name));
    if (!members.empty() && members.begin()->second->type() != device->type()) {
      return internal::Invalid("A Group cannot hold both ", members.begin()->second->title(),
                               " and ", device->title(), ". Use devices of one type.");
    }
    if (!members.emplace(internal::MemberNumber(*device), device).second) {
      return internal::Invalid("A Group names ", device->title(), " twice. Name it once.");
    }
  }
  auto state = std::make_shared<internal::GroupState>();
  state->runtime = runtime;
  state->request = {{.group_size = static_cast<int>(members.size()),
                     .group_key = runtime->Get<internal::Rendezvous>().NewGroupKey(),
                     .timeout = timeout}};
  for (const auto& [number, device] : members) {
    state->names.push_back(device->name());
    state->request.devices.push_back(number);
  }
  return Group(std::move(state));
}

int Group::size() const { return state_->request.group_size; }

const std::vector<std::string>& Group::devices() const { return state_->names; }

std::string_view Group::transport() const { return "in-process"; }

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
  // To a request, -1 means that it names no root.
  const int root = root_rank < 0 ? -2 : root_rank;
  return state_->Run(Collective::kBroadcast, {&input, 1}, {}, {}, root)[0];
}

Tensor Group::Barrier() const { return state_->Run(Collective::kBarrier, {})[0]; }

void Group::Abort(std::string_view reason) const {
  if (state_->process.forked()) return;
  state_->runtime->Get<internal::Rendezvous>().Abort(state_->request.group_key, reason);
}

}  // namespace tessera
