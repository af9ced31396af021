#include "tessera/collective/collective_ops.h"

#include <algorithm>

#include "tessera/collective/rendezvous.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera::internal {
namespace {

// Note [Gates]: a member whose collective failed at the call has nothing to differentiate, so it
// issues no backward collective. Its peers may have issued theirs already, and those would be
// matched with that member's later calls. To prevent this, a backward collective takes the forward
// result as an extra last input, called the gate. If the gate failed before the forward collective
// started, the backward one fails without joining its group, so all members' calls stay in step.
struct CollectiveParams final : Params {
  explicit CollectiveParams(Request given) : request(std::move(given)) {}

  std::shared_ptr<const Params> Clone() const override {
    return std::make_shared<CollectiveParams>(*this);
  }
  int64_t OutputCount(const OpDef&) const override { return outputs; }
  std::string ToString(const OpDef&) const override {
    return absl::StrCat("group_size=", request.group_size, ", group_key=", request.group_key,
                        ", instance_key=", request.instance_key);
  }

  Request request;
  int64_t outputs = 1;
  bool is_gated = false;
};

// The cast is safe: collectives are not in the op registry, so only Issue calls them.
const CollectiveParams& Typed(const Params& params) {
  return static_cast<const CollectiveParams&>(params);
}

// Checks what a call needs in order to join its group. A call that passes joins even if it has
// failed in another way, so that its peers learn of the failure.
absl::Status CheckCanJoin(const Request& request, const Device& device) {
  if (request.group_size < 1 || request.group_size > kMaxGroupSize) {
    return Invalid("group_size is ", request.group_size, ". Give 1 to ", kMaxGroupSize, ".");
  }
  if (request.timeout.count() <= 0 || request.timeout > kLongestTimeout) {
    return Invalid("the timeout is ", request.timeout.count(), " ms. Give more than 0 and at most ",
                   "a year: every wait has a deadline.");
  }
  if (!request.devices.empty() && std::ranges::count(request.devices, MemberNumber(device)) == 0) {
    return Invalid("that device is not in the Group. Call it on one of Group::devices().");
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const Terms& request) {
  if (request.has_bad_hint) {
    return Invalid("the communication_hint is unknown. Use \"auto\", \"ring\" or \"nccl\".");
  }
  if (static_cast<unsigned>(request.merge) > 3 || static_cast<unsigned>(request.final) > 1) {
    return Invalid("the merge op or the final op is unknown. Use a named value of its enum.");
  }
  if (request.root < -1 || request.root >= request.group_size) {
    return Invalid("the root is no rank. Give 0 to ", request.group_size - 1, ".");
  }
  return absl::OkStatus();
}

absl::StatusOr<Shape> ResultShape(const Terms& request, const Shape& shape) {
  const Collective collective = request.collective;
  if (collective == Collective::kAllReduce || collective == Collective::kBroadcast) return shape;
  TESSERA_RETURN_IF_ERROR(CheckAxis(0, shape.rank()).status());
  Ints dims = DimsOf(shape);
  if (collective == Collective::kAllGather) {
    if (__builtin_mul_overflow(dims[0], request.group_size, &dims[0])) dims[0] = INT64_MAX;
  } else if (dims[0] % request.group_size != 0) {
    return Invalid("its first axis does not split among ", request.group_size,
                   " members. Pad it to a multiple of the group size.");
  } else if (collective == Collective::kReduceScatter) {
    dims[0] /= request.group_size;
  }
  return Shape(dims);
}

absl::Status Infer(ShapeContext& c) {
  const CollectiveParams& params = Typed(StateOf(c).params);
  const Request& request = params.request;
  TESSERA_RETURN_IF_ERROR(CheckCanJoin(request, StateOf(c).device));
  TESSERA_RETURN_IF_ERROR(CheckOptions(request));
  if (request.collective == Collective::kBarrier) return c.AddOutput(DType::kBool, {0});
  for (const TensorView* input : c.inputs.first(c.inputs.size() - params.is_gated)) {
    if (request.collective <= Collective::kReduceScatter && input->dtype == DType::kBool) {
      return Invalid("it does not take bool. Cast to one of ", kArithmeticTypes.ToString(), ".");
    }
    TESSERA_ASSIGN_OR_RETURN(const Shape shape, ResultShape(request, input->shape));
    TESSERA_RETURN_IF_ERROR(c.AddOutput(input->dtype, shape));
  }
  return absl::OkStatus();
}

// The number by which the members of one process are sorted into ranks.
int PositionInGroup(const Request& request, const Device& device) {
  const Ints& devices = request.devices;
  if (devices.empty()) return MemberNumber(device);
  return static_cast<int>(std::ranges::find(devices, MemberNumber(device)) - devices.begin());
}

void Join(Device& device, Inputs inputs, const Params& params, Outputs& outputs) {
  const Request& request = Typed(params).request;
  const bool is_gated = Typed(params).is_gated;
  const std::shared_ptr<Failure> failure = FirstFailure({&outputs[0]});
  if (failure != nullptr && !CheckCanJoin(request, device).ok()) return;
  if (is_gated && inputs.empty()) return;
  auto call = std::make_shared_for_overwrite<Call>();
  if (is_gated) {
    call->gate = *inputs.back();
    inputs.remove_suffix(1);
  }
  call->id = {.device = PositionInGroup(request, device)};
  call->name = device.title();
  call->device_type = device.type();
  call->request = request;
  call->device = &device;
  if (device.instruments().any()) call->submitted = Clock::now();
  if (failure != nullptr) {
    call->failure = failure->status;
  } else {
    for (const Tensor& output : outputs) call->results.push_back(output);
    for (const Tensor* input : inputs) {
      call->operands.push_back(*input);
      call->inputs.push_back({input->dtype(), input->shape()});
    }
  }
  device.runtime().Get<Rendezvous>().Submit(std::move(call));
}

// Computes the gradient of the sum of all members' losses. This is itself a collective, so every
// member must compute it.
Gradients Gradient(const GradientContext& c) {
  Request request = Typed(*c.params).request;
  request.instance_key += kGradientKeyStep;
  const Collective forward = request.collective;
  const MergeOp merge = std::exchange(request.merge, MergeOp::kAdd);
  const auto issue = [&](Collective collective, FinalOp final, absl::Span<const Tensor> tensors) {
    Request backward = request;
    backward.collective = collective;
    backward.final = final;
    backward.root = -1;
    const Outputs results = Issue(backward, tensors, &c.outputs[0]);
    return Gradients(results.begin(), results.end());
  };
  Gradients dy(c.upstream.begin(), c.upstream.end());
  for (size_t i = 0; i < dy.size(); ++i) {
    if (dy[i].is_null()) dy[i] = ZerosLike(c.outputs[i]);
  }
  if (forward == Collective::kAllGather) return issue(Collective::kReduceScatter, FinalOp::kId, dy);
  if (forward == Collective::kAllToAll) return issue(forward, FinalOp::kId, dy);
  if (forward == Collective::kBroadcast) {
    const Tensor sum = issue(Collective::kAllReduce, FinalOp::kId, dy)[0];
    return {request.is_source ? sum : ZerosLike(sum)};
  }
  Gradients dx = forward == Collective::kAllReduce
                     ? issue(forward, FinalOp::kId, dy)
                     : issue(Collective::kAllGather, FinalOp::kId, dy);
  for (size_t i = 0; i < dx.size(); ++i) {
    const Tensor& x = c.inputs[i];
    if (!kFloatingTypes.contains(x.dtype())) continue;
    if (request.final == FinalOp::kDiv) dx[i] = dx[i] / request.group_size;
    if (merge == MergeOp::kAdd) continue;
    const auto merged = [&](const Tensor& tensor, MergeOp op) {
      request.merge = op;
      return issue(Collective::kAllReduce, FinalOp::kId, {&tensor, 1})[0];
    };
    if (merge == MergeOp::kMul) {
      // The gradient is the product of the other members' values. Dividing the whole product by x
      // would fail where x is zero, so zeros are replaced with ones and counted separately.
      const Tensor zero = Cast(Equal(x, 0), x.dtype());
      const Tensor others = merged(x + zero, merge) / (x + zero);
      dx[i] = Select(Equal(merged(zero, MergeOp::kAdd), zero), others * dx[i], 0);
    } else {
      // Equal extremes share the gradient.
      const Tensor hit = Cast(Equal(x, merged(x, merge)), x.dtype());
      dx[i] = hit / merged(hit, MergeOp::kAdd) * dx[i];
    }
  }
  return dx;
}

constexpr OpTraits kTraits = {
    .execution = Execution::kAsynchronous, .has_side_effects = true, .start = Join};

constexpr OpDef Define(std::string_view name, int inputs = 1) {
  return {.name = name,
          .min_inputs = inputs,
          .max_inputs = OpDef::kAnyCount,
          .outputs_attr = "outputs",
          .dtypes = kEveryType,
          .infer = Infer,
          .gradient = Gradient,
          .traits = &kTraits};
}

// In the order of Collective.
constexpr OpDef kOps[] = {Define("AllReduce"), Define("ReduceScatter"), Define("AllGather"),
                          Define("AllToAll"),  Define("Broadcast"),     Define("Barrier", 0)};

}  // namespace

int MemberNumber(const Device& device) {
  return device.index() + (device.is_accelerator() ? 1 << 24 : 0);
}

Outputs Issue(const Request& request, absl::Span<const Tensor> inputs, const Tensor* gate) {
  CollectiveParams params(request);
  params.outputs = std::max<int64_t>(std::ssize(inputs), 1);
  params.is_gated = gate != nullptr;
  auto operands = Pointers(inputs);
  if (params.is_gated) operands.push_back(gate);
  return RunAll(kOps[static_cast<int>(request.collective)], operands, params);
}

}  // namespace tessera::internal
