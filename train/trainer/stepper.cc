#include "tessera/train/trainer/stepper.h"

#include "tessera/base/status.h"

namespace tessera::internal {

Stepper::Stepper(const Strategy& strategy, const AnyModel& model, bool trace)
    : strategy_(strategy), model_(model) {
  if (!trace) return;
  traced_.emplace([this](const std::vector<Tensor>& tensors, const std::string&,
                         const std::vector<double>& shares, bool some_replica_has_no_batch) {
    std::vector<std::any> batches = batches_;
    auto next = tensors.begin();
    for (std::any& batch : batches)
      model_.VisitTensors(batch, [&](Tensor& tensor) { tensor = *next++; });
    return Compute(batches, {shares, some_replica_has_no_batch});
  });
}

Stepper::Outcome Stepper::Compute(const std::vector<std::any>& batches,
                                  const StepPlan& plan) const {
  std::vector<Metrics> metrics(batches.size());
  absl::Status status = TakeStep(*StateOf(strategy_), plan, [&](size_t i) {
    BatchLoss batch = {model_.TrainOnAny(batches[i], metrics[i])};
    metrics[i]["loss"] = batch.loss;
    if (const auto weight = metrics[i].find(kStepWeight); weight != metrics[i].end()) {
      batch.weight = weight->second;
    }
    return batch;
  });
  return {std::move(status), std::move(metrics)};
}

Stepper::Outcome Stepper::ComputeTraced(const std::vector<double>& shares,
                                        bool some_replica_has_no_batch) {
  std::vector<Tensor> tensors;
  std::optional<std::string> plain = "";
  for (std::any& batch : batches_)
    model_.VisitTensors(batch, [&](Tensor& tensor) { tensors.push_back(tensor); }, &plain);
  if (plain) return (*traced_)(tensors, *plain, shares, some_replica_has_no_batch);
  return {
      Invalid(
          "A batch holds a value that a trace cannot compare. Use only tensors, numbers, strings, ",
          "containers and plain structs, or turn `trace` off."),
      {}};
}

absl::Status Stepper::Step(const Replica& replica, Feed& feed, int64_t begin, int64_t end) {
  double rows_in_job = 0;
  std::vector<double> shares;
  batches_.clear();
  reported_.clear();
  for (int64_t batch = begin; batch < end; ++batch) {
    rows_in_job += static_cast<double>(feed.RowsInJob(batch));
    const auto rows = static_cast<double>(feed.Rows(batch, replica));
    if (rows == 0) continue;
    batches_.push_back(feed.Next(replica));
    reported_.push_back({{}, rows});
  }
  // Weighting each batch by its rows makes the step equal to one on a single batch of all the rows.
  shares.reserve(reported_.size());
  for (const Reported& each : reported_) shares.push_back(each.rows / rows_in_job);
  const bool is_any_idle = feed.IsAnyReplicaIdleAt(begin);
  auto [status, metrics] = traced_ && !shares.empty() ? ComputeTraced(shares, is_any_idle)
                                                      : Compute(batches_, {shares, is_any_idle});
  batches_.clear();
  for (size_t i = 0; i < metrics.size(); ++i) {
    for (const auto& [name, value] : metrics[i]) status.Update(value.status());
    reported_[i].metrics = std::move(metrics[i]);
  }
  return status;
}

}  // namespace tessera::internal
