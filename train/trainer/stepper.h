#pragma once

#include "tessera/autodiff/function.h"
#include "tessera/train/strategy/step.h"
#include "tessera/train/trainer/feed.h"

namespace tessera::internal {

// One replica's optimizer steps, eager or traced.
class Stepper {
 public:
  struct Reported {
    Metrics metrics;
    double rows;
  };

  Stepper(const Strategy& strategy, const AnyModel& model, bool trace);
  Stepper(const Stepper&) = delete;

  // One step on the batches in [begin, end).
  absl::Status Step(const Replica& replica, Feed& feed, int64_t begin, int64_t end);
  // For each batch that this replica had in the last step.
  const std::vector<Reported>& reported() const { return reported_; }

 private:
  // If a replay fails, the metrics' tensors carry the error.
  using Outcome = std::pair<absl::Status, std::vector<Metrics>>;

  Outcome Compute(const std::vector<std::any>& batches, const StepPlan& plan) const;
  Outcome ComputeTraced(const std::vector<double>& shares, bool some_replica_has_no_batch);

  const Strategy& strategy_;
  const AnyModel& model_;
  std::vector<std::any> batches_;
  std::vector<Reported> reported_;
  std::optional<Function<Outcome(std::vector<Tensor>, std::string, std::vector<double>, bool)>>
      traced_;
};

}  // namespace tessera::internal
