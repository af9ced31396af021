#include "tessera/train/strategy/step.h"

#include <tuple>

#include "tessera/autodiff/assumptions.h"
#include "tessera/autodiff/tape.h"
#include "tessera/base/status.h"
#include "tessera/ops/ops.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/tensor/tensor_state.h"
#include "tessera/train/strategy/bucket_reducer.h"

namespace tessera::internal {
namespace {

// Returns part / total, or 0 if all weights are 0, so that such a step has a zero gradient.
Tensor ShareOf(const Tensor& part, const Tensor& total) {
  return part / Select(Equal(total, 0), 1, total);
}

absl::Status Check(const BatchLoss& batch) {
  const auto& [loss, weight] = batch;
  TESSERA_RETURN_IF_ERROR(loss.status());
  if (loss.shape().rank() != 0 || !kFloatingTypes.contains(loss.dtype())) {
    return Invalid("The loss is ", DTypeName(loss.dtype()), loss.shape().ToString(),
                   ". Return a floating scalar, such as a Mean.");
  }
  if (weight.is_null()) return absl::OkStatus();
  TESSERA_RETURN_IF_ERROR(weight.status());
  if (weight.shape().num_elements() == 1) return absl::OkStatus();
  return Invalid("The step's weight has the shape ", weight.shape().ToString(),
                 ". Report one number, such as a Sum.");
}

// The gradient of a step's whole loss, summed over its batches and over the replicas.
class GradientSum {
 public:
  GradientSum(const StrategyState& strategy, const StepPlan& plan)
      : strategy_(strategy),
        plan_(plan),
        has_peers_(strategy.group->size() > 1),
        sums_(strategy.trained.size()),
        reducer_(*strategy.group, strategy.bucket_begins, sums_) {}

  absl::Status Add(size_t index, absl::FunctionRef<BatchLoss(size_t)> compute_loss) {
    std::vector<GradientTape::Source> sources;
    sources.reserve(sums_.size());
    for (const Parameter& parameter : strategy_.trained) sources.emplace_back(parameter.variable());
    GradientTape tape;
    const BatchLoss batch = compute_loss(index);
    tape.Stop();
    TESSERA_RETURN_IF_ERROR(Check(batch));
    if (index > 0 && batch.weight.is_null() != total_weight_.is_null()) {
      return Invalid("Only some batches report kStepWeight. Report it in every step, or in none.");
    }

    const bool reduces = has_peers_ && index + 1 == plan_.shares.size();
    const Tensor upstream = Upstream(index, batch, reduces);
    // A mean over no tokens is NaN, and NaN times 0 is still NaN. So the gradients of a batch of
    // weight 0 are replaced with zeros.
    const Tensor counts =
        batch.weight.is_null() ? Tensor() : NotEqual(Reshape(batch.weight, {}), 0);
    bool flows = false;
    const auto add = [&](size_t i, Tensor gradient) {
      flows |= !gradient.is_null();
      if (!gradient.is_null()) {
        if (!counts.is_null()) gradient = Select(counts, std::move(gradient), 0);
        sums_[i] = sums_[i].is_null() ? std::move(gradient) : std::move(sums_[i]) + gradient;
      }
      if (reduces) Reduce(i);
    };
    tape.ForEachGradient(batch.loss, sources, add, upstream);
    if (flows) return absl::OkStatus();
    return Invalid("The loss depends on no parameter of an optimizer. Compute it from the model.");
  }

  std::vector<Tensor> Finish() {
    const bool is_idle = has_peers_ && plan_.shares.empty();
    if (is_idle) AllReduceZeroWeight();
    for (size_t i = 0; i < sums_.size(); ++i) {
      if (is_idle) Reduce(i);
      if (sums_[i].is_null()) sums_[i] = ZerosLike(strategy_.trained[i]);
    }
    // Without this wait the updates would be deferred, and the last replica to join the collective
    // would run all of them on its own thread.
    for (const Tensor& sum : sums_) WaitUntilResolved(sum);
    return std::move(sums_);
  }

 private:
  void Reduce(size_t i) {
    if (sums_[i].is_null()) sums_[i] = ZerosLike(strategy_.trained[i]);
    reducer_.Finish(i);
  }

  // A replica without a batch cannot tell whether the others report weights, so it always joins the
  // all-reduce of the weights. In such a step, replicas that report no weight must join it too.
  void AllReduceZeroWeight() const {
    if (!plan_.some_replica_has_no_batch) return;
    // A failure also fails the gradients' collectives, which report it.
    std::ignore = strategy_.group->AllReduce(Fill({}, 0, DType::kFloat64));
  }

  // The factor on this batch's loss.
  Tensor Upstream(size_t index, const BatchLoss& batch, bool reduces) {
    const DType dtype = batch.loss.dtype();
    const auto& scaler = strategy_.scaler;
    if (batch.weight.is_null()) {
      if (reduces) AllReduceZeroWeight();
      const double share = plan_.shares[index];
      return scaler ? Cast(scaler->scale() * share, dtype) : Fill({}, share, dtype);
    }
    const Tensor share =
        AddWeight(CastIfNeeded(Reshape(batch.weight, {}), DType::kFloat64), reduces);
    return Cast(scaler ? share * Cast(scaler->scale(), DType::kFloat64) : share, dtype);
  }

  // Returns this batch's share of the total weight so far, and rescales the earlier batches' sums
  // to their share of it. The sums thus remain means, which do not overflow a 16-bit type.
  Tensor AddWeight(const Tensor& weight, bool reduces) {
    const Tensor earlier = total_weight_;
    total_weight_ = earlier.is_null() ? weight : earlier + weight;
    if (reduces) {
      total_weight_ = strategy_.group->AllReduce(total_weight_);
      WaitUntilResolved(total_weight_);
    }
    if (!earlier.is_null()) {
      const Tensor kept = ShareOf(earlier, total_weight_);
      for (Tensor& sum : sums_) {
        if (sum.is_null()) continue;
        const Tensor factor = CastIfNeeded(kept, sum.dtype());
        sum = std::move(sum) * factor;
      }
    }
    return ShareOf(weight, total_weight_);
  }

  const StrategyState& strategy_;
  const StepPlan& plan_;
  const bool has_peers_;
  std::vector<Tensor> sums_;
  BucketReducer reducer_;
  Tensor total_weight_;
};

// As PyTorch's clip_grad_norm_. The squares are float64, where they cannot overflow.
void ClipByNorm(double limit, std::vector<Tensor>& gradients) {
  Tensor squares = Fill({}, 0, DType::kFloat64);
  for (const Tensor& gradient : gradients) {
    squares = std::move(squares) + Sum(Square(Cast(gradient, DType::kFloat64)));
  }
  const Tensor factor = Minimum(limit / (Sqrt(squares) + 1e-6), 1);
  for (Tensor& gradient : gradients) {
    // A small factor would round to 0 in a half type.
    const DType dtype = gradient.dtype();
    const DType wide = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
    gradient = CastIfNeeded(CastIfNeeded(gradient, wide) * CastIfNeeded(factor, wide), dtype);
  }
}

void ClipByValue(double limit, std::vector<Tensor>& gradients) {
  for (Tensor& gradient : gradients) {
    gradient = Minimum(Maximum(std::move(gradient), -limit), limit);
  }
}

}  // namespace

absl::Status TakeStep(const StrategyState& strategy, const StepPlan& plan,
                      absl::FunctionRef<BatchLoss(size_t)> compute_loss) {
  TraceDependsOn(strategy.revision);
  if (CurrentReplica() == nullptr || strategy.optimizers.empty()) {
    return Refused("Step needs a replica and an optimizer. Attach one, and call Step within Run.");
  }
  GradientSum sum(strategy, plan);
  for (size_t i = 0; i < plan.shares.size(); ++i) TESSERA_RETURN_IF_ERROR(sum.Add(i, compute_loss));
  std::vector<Tensor> gradients = sum.Finish();

  Tensor finite;
  if (strategy.scaler) {
    TESSERA_ASSIGN_OR_RETURN(finite, strategy.scaler->Unscale(gradients));
  }
  if (const auto limit = strategy.options.clip_gradient_value) ClipByValue(*limit, gradients);
  if (const auto limit = strategy.options.clip_gradient_norm) ClipByNorm(*limit, gradients);

  absl::Span<const Tensor> rest = gradients;
  for (const Optimizer& optimizer : strategy.optimizers) {
    TESSERA_RETURN_IF_ERROR(optimizer.Step(rest.first(optimizer.parameters().size()), finite));
    rest.remove_prefix(optimizer.parameters().size());
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
