#include "tessera/collective/in_process.h"

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/ops/combine/ops.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/transfer.h"

namespace tessera::internal {
namespace {

static_assert(kMaxGroupSize <= kMaxCombined);

// One for each member, in rank order.
using MemberViews = absl::InlinedVector<const TensorView*, 8>;

// Expresses a collective as a list of equal-sized parts. Each part merges some chunks of the inputs
// and writes the result to some chunks of the outputs. One kernel launch runs many parts.
class Parts {
 public:
  Parts(DType dtype, int64_t size) : chunk_{.shape = {size}, .dtype = dtype} {}

  // Adds the `index`th chunk of `tensor` to the current part, as an input or as an output.
  void Read(const TensorView* tensor, size_t index) { inputs_.push_back(ChunkOf(tensor, index)); }
  void Write(const TensorView* tensor, size_t index) { outputs_.push_back(ChunkOf(tensor, index)); }
  void EndPart() { ++count_; }

  absl::Status Launch(Device& device, CombineRule rule) const {
    absl::InlinedVector<const TensorView*, 16> views;
    for (const TensorView& view : inputs_) views.push_back(&view);
    for (const TensorView& view : outputs_) views.push_back(&view);
    const size_t reads = inputs_.size() / count_;
    const size_t writes = outputs_.size() / count_;
    const size_t at_once = kMaxCombined / std::max(reads, writes);
    for (size_t first = 0; first < count_; first += at_once) {
      const size_t parts = std::min(at_once, count_ - first);
      rule.parts = static_cast<int>(parts);
      TESSERA_RETURN_IF_ERROR(LaunchCombine(
          device, Views(views).subspan(first * reads, parts * reads),
          Views(views).subspan(inputs_.size() + first * writes, parts * writes), rule));
    }
    return absl::OkStatus();
  }

 private:
  TensorView ChunkOf(const TensorView* tensor, size_t index) const {
    TensorView view = chunk_;
    view.data = tensor->as<char>() + index * view.bytes();
    return view;
  }

  const TensorView chunk_;
  absl::InlinedVector<TensorView, 4> inputs_;
  absl::InlinedVector<TensorView, 4> outputs_;
  size_t count_ = 0;
};

CombineRule RuleOf(const Terms& request, size_t members) {
  const int64_t divisor = request.final == FinalOp::kDiv ? static_cast<int64_t>(members) : 1;
  return {.merge = ReductionOf(request.merge), .divisor = divisor};
}

absl::Status LaunchReduction(const Terms& request, const MemberViews& in, const MemberViews& out,
                             Device& device) {
  const bool scatters = request.collective == Collective::kReduceScatter;
  Parts parts(out[0]->dtype, out[0]->size());
  for (size_t part = 0; part < (scatters ? out.size() : 1); ++part) {
    for (const TensorView* input : in) parts.Read(input, part);
    for (size_t rank = 0; rank < out.size(); ++rank) {
      if (!scatters || rank == part) parts.Write(out[rank], 0);
    }
    parts.EndPart();
  }
  return parts.Launch(device, RuleOf(request, in.size()));
}

absl::Status LaunchMove(const Calls& calls, const MemberViews& in, const MemberViews& out,
                        Device& device) {
  const Collective collective = calls[0]->request.collective;
  const bool exchanges = collective == Collective::kAllToAll;
  const size_t bytes = in[0]->bytes() / (exchanges ? in.size() : 1);
  // Copy the data as integers, so that every bit pattern, including a NaN's, is preserved.
  uintptr_t alignment = bytes;
  for (const TensorView* input : in) alignment |= reinterpret_cast<uintptr_t>(input->data);
  const DType word = alignment % 8 == 0   ? DType::kInt64
                     : alignment % 4 == 0 ? DType::kInt32
                                          : DType::kUInt8;
  Parts parts(word, static_cast<int64_t>(bytes / SizeOf(word)));
  for (size_t from = 0; from < in.size(); ++from) {
    if (collective == Collective::kBroadcast && !calls[from]->request.is_source) continue;
    for (size_t to = 0; to < out.size(); ++to) {
      if (exchanges || to == 0) parts.Read(in[from], exchanges ? to : 0);
      parts.Write(out[to], collective == Collective::kBroadcast ? 0 : from);
      if (exchanges || to + 1 == out.size()) parts.EndPart();
    }
  }
  return parts.Launch(device, {});
}

bool SharesMemorySpace(const Device& leader, const Device& other) {
  return leader.properties().memory == other.properties().memory;
}

// Each result depends on every member's operand, and so on its late errors.
FaultSet ShareFaults(const Calls& calls, size_t index) {
  FaultSet faults;
  for (const Call* call : calls) faults.Merge(FaultsOf(call->operands[index]));
  for (const Call* call : calls) SetFaults(call->results[index], faults);
  return faults;
}

// How many operands from `first` on can share one launch, as the small gradients of a bucket can.
size_t CountSmallReductions(const Calls& calls, size_t first, const Device& leader) {
  constexpr int64_t kMaxBatchedElements = 1 << 18;
  const auto is_reached = [&](const Call* call) {
    return SharesMemorySpace(leader, *call->device);
  };
  if (calls[0]->request.collective != Collective::kAllReduce ||
      !std::ranges::all_of(calls, is_reached)) {
    return 0;
  }
  const auto operands =
      absl::MakeSpan(calls[0]->operands).subspan(first, kMaxUnevenCombined / calls.size());
  const auto is_small = [&](const Tensor& operand) {
    const int64_t size = operand.shape().num_elements();
    return size > 0 && size <= kMaxBatchedElements && operand.dtype() == operands[0].dtype();
  };
  return std::ranges::find_if_not(operands, is_small) - operands.begin();
}

absl::Status ReduceTogether(const Calls& calls, size_t first, size_t count, Device& leader) {
  MemberViews in;
  MemberViews out;
  for (size_t index = first; index < first + count; ++index) {
    ShareFaults(calls, index);
    for (const Call* call : calls) {
      in.push_back(&ViewOf(call->operands[index]));
      out.push_back(&ViewOf(call->results[index]));
    }
  }
  CombineRule rule = RuleOf(calls[0]->request, calls.size());
  rule.parts = static_cast<int>(count);
  return LaunchCombine(leader, in, out, rule);
}

absl::Status RunOne(const Calls& calls, size_t index, Device& leader) {
  const FaultSet faults = ShareFaults(calls, index);
  if (calls[0]->results[index].shape().num_elements() == 0) return absl::OkStatus();

  MemberViews in;
  MemberViews out;
  struct StagedMember {
    Tensor operand;
    Tensor result;
    const Call* call;
  };
  std::vector<StagedMember> staged_members;
  const auto allocate_like = [&](const Tensor& tensor) {
    return AllocateTensor(leader, tensor.dtype(), tensor.shape(), "a collective's staging");
  };
  for (const Call* call : calls) {
    const Tensor* operand = &call->operands[index];
    const Tensor* result = &call->results[index];
    if (!SharesMemorySpace(leader, *call->device)) {
      StagedMember& staged = staged_members.emplace_back(StagedMember{{}, {}, call});
      TESSERA_ASSIGN_OR_RETURN(staged.operand, allocate_like(*operand));
      TESSERA_ASSIGN_OR_RETURN(staged.result, allocate_like(*result));
      TESSERA_RETURN_IF_ERROR(Transfer(*operand, staged.operand));
      SetFaults(staged.result, faults);
      operand = &staged.operand;
      result = &staged.result;
    }
    in.push_back(&ViewOf(*operand));
    out.push_back(&ViewOf(*result));
  }
  const Terms& request = calls[0]->request;
  TESSERA_RETURN_IF_ERROR(request.collective <= Collective::kReduceScatter
                              ? LaunchReduction(request, in, out, leader)
                              : LaunchMove(calls, in, out, leader));
  for (const StagedMember& staged : staged_members) {
    TESSERA_RETURN_IF_ERROR(Transfer(staged.result, staged.call->results[index]));
  }
  return absl::OkStatus();
}

// The member with the most SMs runs the kernels, so that a collective uses no SMs outside its
// members' slices.
Device& Leader(const Calls& calls) {
  const auto sm_count = [](const Call* call) { return call->device->backend().sm_count(); };
  return *std::ranges::max(calls, {}, sm_count)->device;
}

}  // namespace

absl::Status RunInProcess(const Calls& calls) {
  Device& leader = Leader(calls);
  // The members of a group are of one type.
  const bool has_streams = !leader.properties().synchronous;
  for (const Call* call : calls) {
    if (!has_streams || call->device.get() == &leader) continue;
    TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> ready, call->device->stream().Record());
    TESSERA_RETURN_IF_ERROR(leader.stream().WaitFor(ready));
  }
  const Span span(leader.instruments(), Activity::kCollective, leader,
                  NameOf(calls[0]->request.collective));
  absl::Status status;
  for (size_t i = 0; status.ok() && i < calls[0]->operands.size();) {
    const size_t count = std::max<size_t>(1, CountSmallReductions(calls, i, leader));
    status = count > 1 ? ReduceTogether(calls, i, count, leader) : RunOne(calls, i, leader);
    i += count;
  }
  if (!has_streams) return status;
  // The members wait even after a failure, because kernels that were already queued still use their
  // memory.
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> done, leader.stream().Record());
  for (const Call* call : calls) {
    if (call->device.get() != &leader) status.Update(call->device->stream().WaitFor(done));
  }
  return status;
}

}  // namespace tessera::internal
