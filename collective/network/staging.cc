#include "tessera/collective/network/staging.h"

#include <algorithm>
#include <deque>

#include "tessera/base/rank_status.h"
#include "tessera/ops/combine/ops.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/transfer.h"

namespace tessera::internal {
namespace {

// One tensor of a collective on one node.
class NodePart {
 public:
  NodePart(absl::Span<Call* const> members, size_t index, int node_count)
      : members_(members), index_(index), node_count_(node_count) {}

  // Combines the members' inputs, and returns the node's send and receive buffers. They are in host
  // memory if `through_host`.
  absl::StatusOr<Exchange::Buffers> Prepare(bool through_host, int source_member) {
    sent_ = Pack(source_member);
    // Waiting also brings out errors that kernels found late, before any peer gets their results.
    if (!sent_.is_null()) TESSERA_RETURN_IF_ERROR(sent_.Wait());
    const Tensor& result = members_[0]->results[index_];
    const DType dtype = sent_.is_null() ? result.dtype() : sent_.dtype();
    const bool shares = terms().collective == Collective::kReduceScatter ||
                        terms().collective == Collective::kAllToAll;
    received_ = result;
    if (size() > 1 || dtype != result.dtype() || terms().final == FinalOp::kDiv) {
      const int64_t count = result.shape().num_elements() * (shares ? size() : 1);
      TESSERA_ASSIGN_OR_RETURN(received_,
                               AllocateTensor(leader(), dtype, {count}, "a collective's staging"));
    }
    const TensorView* sent = sent_.is_null() ? nullptr : &ViewOf(sent_);
    if (!through_host || leader().properties().synchronous) {
      return Exchange::Buffers{&leader(), sent ? sent->data : nullptr, ViewOf(received_).data};
    }
    host_received_.resize(ViewOf(received_).bytes());
    if (sent != nullptr) {
      host_sent_.resize(sent->bytes());
      TESSERA_RETURN_IF_ERROR(sent_.CopyToHost(dtype, host_sent_.data(), host_sent_.size()));
    }
    return Exchange::Buffers{&leader(), sent ? host_sent_.data() : nullptr, host_received_.data()};
  }

  absl::Status Deliver() {
    const TensorView& received = ViewOf(received_);
    if (!host_received_.empty()) {
      TESSERA_RETURN_IF_ERROR(leader().Perform(Activity::kCopy, "Copy from host", [&] {
        return leader().stream().CopyTensorFromHost(received, host_received_.data());
      }));
    }
    if (IdentityOf(received_) == IdentityOf(members_[0]->results[index_])) return absl::OkStatus();
    Tensor whole = received_;
    if (terms().final == FinalOp::kDiv) whole = Combine({&whole}, {.divisor = terms().group_size});
    whole = Cast(whole, members_[0]->results[index_].dtype());
    for (int64_t i = 0; i < size(); ++i) {
      Tensor part = whole;
      if (terms().collective == Collective::kReduceScatter ||
          terms().collective == Collective::kAllToAll) {
        const int64_t senders = terms().collective == Collective::kAllToAll ? node_count_ : 1;
        part = Slice(Reshape(whole, {senders, size(), -1}), {0, i, 0}, {-1, 1, -1});
      }
      TESSERA_RETURN_IF_ERROR(part.status());
      TESSERA_RETURN_IF_ERROR(Transfer(part, members_[i]->results[index_]));
    }
    return absl::OkStatus();
  }

  const Tensor& sent() const { return sent_; }
  const Tensor& received() const { return received_; }

 private:
  const Terms& terms() const { return members_[0]->request; }
  Device& leader() const { return *members_[0]->device; }
  int64_t size() const { return std::ssize(members_); }

  // Returns the tensor that this node sends, or a null one if the node only receives a broadcast.
  Tensor Pack(int source_member) const {
    const auto input = [&](int64_t i) { return CopyTo(members_[i]->operands[index_], leader()); };
    if (terms().collective == Collective::kBroadcast)
      return source_member < 0 ? Tensor() : input(source_member);
    const bool reduces = terms().collective <= Collective::kReduceScatter;
    std::vector<Tensor> inputs;
    for (int64_t i = 0; i < size(); ++i) {
      inputs.push_back(input(i));
      // Halves accumulate in float, and an integer mean must not overflow.
      const DType dtype = inputs.back().dtype();
      if (reduces && SizeOf(dtype) == 2) inputs.back() = Cast(inputs.back(), DType::kFloat32);
      if (terms().final == FinalOp::kDiv && !kFloatingTypes.contains(dtype)) {
        inputs.back() = Cast(inputs.back(), DType::kInt64);
      }
    }
    if (size() == 1) return inputs[0];
    if (reduces) return Combine(Pointers(inputs), {.merge = ReductionOf(terms().merge)});
    if (terms().collective == Collective::kAllGather) return Concat(inputs, 0);
    // For each receiving rank, the parts of this node's members.
    for (Tensor& part : inputs) part = Reshape(part, {terms().group_size, -1});
    return Concat(inputs, 1);
  }

  absl::Span<Call* const> members_;
  size_t index_;
  int node_count_;
  Tensor sent_;
  Tensor received_;
  std::vector<char> host_sent_;
  std::vector<char> host_received_;
};

// One tensor of a collective, on all of this process's nodes.
struct Staged {
  Exchange exchange;
  std::vector<NodePart> parts;
};

absl::Status Stage(const Calls& calls, size_t index, const Route& route, int first_node,
                   int source_rank, Staged& staged) {
  const Terms& terms = calls[0]->request;
  Exchange& exchange = staged.exchange = {terms.collective, terms.merge, {}, 0, 0, 0, {}};
  for (; source_rank >= route.sizes[exchange.root]; ++exchange.root)
    source_rank -= route.sizes[exchange.root];
  for (size_t done = 0; done < calls.size();) {
    const int node = first_node + static_cast<int>(staged.parts.size());
    NodePart& part =
        staged.parts.emplace_back(absl::MakeConstSpan(calls).subspan(done, route.sizes[node]),
                                  index, static_cast<int>(route.nodes.size()));
    done += route.sizes[node];
    TESSERA_ASSIGN_OR_RETURN(
        exchange.buffers.emplace_back(),
        part.Prepare(route.kind == Route::Kind::kUcc, node == exchange.root ? source_rank : -1));
    exchange.dtype = part.received().dtype();
    exchange.receive_count = part.received().shape().num_elements();
    exchange.send_count =
        part.sent().is_null() ? exchange.receive_count : part.sent().shape().num_elements();
  }
  return absl::OkStatus();
}

// Whether any process does more than hand its members' own buffers to the transport.
bool NeedsStaging(const Call& call, const Route& route) {
  return std::ranges::max(route.sizes) > 1 || call.request.final == FinalOp::kDiv ||
         (route.kind == Route::Kind::kUcc && !call.device->properties().synchronous) ||
         std::ranges::any_of(call.inputs,
                             [](const TensorType& type) { return SizeOf(type.dtype) == 2; });
}

}  // namespace

absl::Status RunBetweenNodes(const Calls& calls, const Route& route, int first_node,
                             int source_rank, Transport& transport, Peers& peers,
                             absl::Status& agreed) {
  const Collective collective = calls[0]->request.collective;
  if (collective != Collective::kAllReduce && collective < Collective::kBroadcast &&
      std::ranges::min(route.sizes) != std::ranges::max(route.sizes)) {
    agreed = absl::UnimplementedError(
        "its processes or cards have unequal numbers of members. Give each the same number, or use "
        "AllReduce or Broadcast.");
    return absl::OkStatus();
  }
  const auto agree = [&](const absl::Status& own) {
    const auto all = peers.Exchange(PackStatus(route.nodes[first_node].process, own));
    if (all.ok()) agreed.Update(FirstPackedError(*all));
    return all.status();
  };
  absl::Status own;
  if (collective == Collective::kBarrier) {
    // Every member has arrived, but their devices must have got that far too.
    for (Call* call : calls) own.Update(call->device->stream().Synchronize());
    return agree(own);
  }
  std::deque<Staged> tensors;
  for (size_t i = 0; own.ok() && i < calls[0]->operands.size(); ++i) {
    if (calls[0]->results[i].shape().num_elements() == 0) continue;
    own = Stage(calls, i, route, first_node, source_rank, tensors.emplace_back());
  }
  const bool stages = NeedsStaging(*calls[0], route);
  TESSERA_RETURN_IF_ERROR(stages ? agree(own) : own);
  if (!agreed.ok()) return absl::OkStatus();
  for (Staged& staged : tensors) {
    TESSERA_RETURN_IF_ERROR(transport.Run(staged.exchange, peers));
    for (NodePart& part : staged.parts) own.Update(part.Deliver());
  }
  return stages ? agree(own) : own;
}

}  // namespace tessera::internal
