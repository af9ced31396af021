// One optimizer step of one replica.
#pragma once

#include "tessera/train/strategy/strategy_state.h"

namespace tessera::internal {

struct BatchLoss {
  Tensor loss;
  // The batch's weight relative to the batches of all replicas. Null unless the model reports it.
  Tensor weight{};
};

struct StepPlan {
  // For each batch of this replica, its share of the step. Weights that the model reports override
  // these shares.
  absl::Span<const double> shares;
  // A replica without a batch cannot tell whether the other replicas' batches report weights, so
  // all replicas must know of it. See GradientSum::AllReduceZeroWeight.
  bool some_replica_has_no_batch = false;
};

absl::Status TakeStep(const StrategyState& strategy, const StepPlan& plan,
                      absl::FunctionRef<BatchLoss(size_t)> compute_loss);

}  // namespace tessera::internal
