#include "tessera/train/trainer/loop.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/train/strategy/replica_scope.h"
#include "tessera/train/strategy/strategy_state.h"
#include "tessera/train/trainer/run_folder.h"
#include "tessera/train/trainer/tally.h"

namespace tessera::internal {

Loop::Loop(Trainer& trainer, const AnyModel& model, Loaders loaders,
           const std::vector<std::shared_ptr<Callback>>& callbacks, const SigtermWatch* sigterm)
    : trainer_(trainer),
      options_(trainer.options_),
      strategy_(trainer.strategy()),
      run_(*trainer.run_),
      progress_(run_.progress),
      model_(model),
      loaders_(loaders),
      callbacks_(callbacks),
      sigterm_(sigterm) {}

absl::Status Loop::Notify(absl::Status (Callback::*hook)(Trainer&)) {
  for (const auto& callback : callbacks_) TESSERA_RETURN_IF_ERROR(((*callback).*hook)(trainer_));
  return absl::OkStatus();
}

absl::Status Loop::Resume(const std::string& resume_from) {
  TESSERA_ASSIGN_OR_RETURN(const Strategy::Notes notes, strategy_.Load(resume_from));
  TESSERA_ASSIGN_OR_RETURN(RunState saved, At(resume_from, RunState::FromNotes(notes)));
  if (saved.progress.batch > 0 && saved.rows_per_batch != run_.rows_per_batch) {
    return Invalid(resume_from, ": it was saved within an epoch, with ", saved.rows_per_batch,
                   " rows in a batch over all replicas, but now there are ", run_.rows_per_batch,
                   ". Keep that number until the epoch ends.");
  }
  saved.rows_per_batch = run_.rows_per_batch;
  saved.run_dir = FolderToResumeIn(resume_from, saved, options_.default_root_dir).value_or("");
  run_ = std::move(saved);
  return At(resume_from, LoadCallbacks(trainer_, callbacks_, notes));
}

absl::Status Loop::OpenRunFolder() {
  if (!options_.enable_checkpointing && options_.loggers.empty()) {
    run_.run_dir.clear();
    return absl::OkStatus();
  }
  std::string best;
  if (strategy_.first_rank() == 0) {
    const bool resumes_in_folder = !run_.run_dir.empty();
    if (!resumes_in_folder) {
      TESSERA_ASSIGN_OR_RETURN(run_.run_dir, NewRunFolder(options_.default_root_dir));
    }
    for (const auto& logger : options_.loggers) {
      TESSERA_RETURN_IF_ERROR(logger->Open(run_.run_dir));
      if (resumes_in_folder)
        TESSERA_RETURN_IF_ERROR(logger->RewindTo(progress_.step, run_.logs_at_step));
    }
    if (const auto value = BestValueIn(run_.run_dir, options_.best_checkpoint_metric)) {
      best = absl::StrFormat("%.17g", *value);
    }
  }
  const StrategyState& strategy = *StateOf(strategy_);
  TESSERA_ASSIGN_OR_RETURN(const auto folders, strategy.GatherTexts(run_.run_dir));
  TESSERA_ASSIGN_OR_RETURN(const auto bests, strategy.GatherTexts(best));
  run_.run_dir = folders[0];
  if (double value = 0; absl::SimpleAtod(bests[0], &value)) best_value_ = value;
  return absl::OkStatus();
}

absl::Status Loop::Begin(const std::string& resume_from) {
  if (options_.validate_every_n_steps > 0 && loaders_.validation == nullptr) {
    return Invalid("validate_every_n_steps is set, but there is nothing to validate on. Pass Fit ",
                   "a second Loader.");
  }
  run_ = {};
  run_.logs_at_step = 0;
  const StrategyState& strategy = *StateOf(strategy_);
  // Ranks with different seeds must still shuffle alike.
  TESSERA_ASSIGN_OR_RETURN(const auto seeds,
                           strategy.GatherNumbers(static_cast<int64_t>(options_.strategy.seed)));
  run_.data_seed = DeriveSeed(seeds[0], kDataSeed);
  const int64_t own_rows =
      loaders_.training->options().batch_size * std::ssize(strategy_.devices());
  TESSERA_ASSIGN_OR_RETURN(const auto rows, strategy.GatherNumbers(own_rows));
  run_.rows_per_batch = std::accumulate(rows.begin(), rows.end(), int64_t{0});
  TESSERA_RETURN_IF_ERROR(strategy_.Attach(model_.MakeOptimizer()));
  if (!resume_from.empty()) TESSERA_RETURN_IF_ERROR(Resume(resume_from));
  TESSERA_RETURN_IF_ERROR(OpenRunFolder());
  while (steppers_.size() < strategy_.devices().size()) {
    steppers_.emplace_back(strategy_, model_, options_.trace);
  }
  return Notify(&Callback::OnFitStart);
}

bool Loop::HasEpochsLeft() const {
  return progress_.epoch < options_.max_epochs.value_or(INT64_MAX);
}

bool Loop::HasStepsLeft() const { return progress_.step < options_.max_steps.value_or(INT64_MAX); }

absl::Status Loop::Fit(const std::string& resume_from) {
  TESSERA_RETURN_IF_ERROR(Begin(resume_from));
  // A run that was saved right after its last step may still have to validate and end its epoch.
  if (HasEpochsLeft() && !HasStepsLeft() && progress_.batch > 0) {
    TESSERA_RETURN_IF_ERROR(RunEpoch());
  }
  while (stop_ == Stop::kNo && HasEpochsLeft() && HasStepsLeft()) {
    TESSERA_RETURN_IF_ERROR(RunEpoch());
  }
  was_terminated_ = stop_ == Stop::kTerminated;
  return saved_ ? absl::OkStatus() : SaveLast();
}

absl::Status Loop::RunEpoch() {
  const PassOptions pass = {
      .seed = run_.data_seed, .epoch = progress_.epoch, .first_batch = progress_.batch};
  TESSERA_ASSIGN_OR_RETURN(Feed feed, Feed::Open(strategy_, model_, *loaders_.training,
                                                 options_.limit_train_batches, pass));
  progress_.batch_count = feed.batch_count();
  progress_.batch = std::min(progress_.batch, progress_.batch_count);
  if (feed.batch_count() == 0) {
    return Invalid("There is no batch to train on. Give the Loader rows, or check drop_last and ",
                   "limit_train_batches.");
  }
  if (!std::exchange(run_.epoch_has_started, true)) {
    TESSERA_RETURN_IF_ERROR(Notify(&Callback::OnEpochStart));
  }
  // A resumed run may have been stopped during a validation, which is then repeated.
  TESSERA_RETURN_IF_ERROR(ValidateIfDue());
  if (progress_.batch > 0) TESSERA_RETURN_IF_ERROR(SaveIfValidatedAndBest());
  while (progress_.batch < progress_.batch_count && stop_ == Stop::kNo && HasStepsLeft()) {
    TESSERA_RETURN_IF_ERROR(RunStep(feed));
  }
  return progress_.batch == progress_.batch_count ? EndEpoch() : absl::OkStatus();
}

absl::Status Loop::RunStep(Feed& feed) {
  const int64_t end =
      std::min(progress_.batch + options_.accumulate_grad_batches, progress_.batch_count);
  TESSERA_RETURN_IF_ERROR(strategy_.Run([&](const Replica& replica) {
    return steppers_[replica.index].Step(replica, feed, progress_.batch, end);
  }));
  progress_.batch = end;
  ++progress_.step;
  run_.logs_at_step = 0;
  saved_ = false;
  if (progress_.step % options_.log_every_n_steps == 0 || end == progress_.batch_count) {
    TESSERA_RETURN_IF_ERROR(LogStep());
  }
  TESSERA_RETURN_IF_ERROR(ValidateIfDue());
  TESSERA_RETURN_IF_ERROR(Notify(&Callback::OnStepEnd));
  TESSERA_RETURN_IF_ERROR(AgreeOnStopping());
  TESSERA_RETURN_IF_ERROR(SaveIfValidatedAndBest());
  const int64_t every = options_.checkpoint_every_n_steps;
  return every > 0 && progress_.step % every == 0 ? SaveLast() : absl::OkStatus();
}

absl::Status Loop::ValidateIfDue() {
  const int64_t every = options_.validate_every_n_steps;
  const bool is_due = every > 0 && progress_.batch > 0 && progress_.step % every == 0;
  if (!is_due || run_.validated_step == progress_.step) return absl::OkStatus();
  return ValidateAndLog();
}

absl::Status Loop::ValidateAndLog() {
  const std::vector<Replica>& evaluators = StateOf(strategy_)->evaluators;
  std::vector<Tensor> keys;
  keys.reserve(evaluators.size());
  for (const Replica& evaluator : evaluators) keys.push_back(evaluator.random.key().Read());
  TESSERA_ASSIGN_OR_RETURN(const Scalars means, Validate());
  if (sigterm_ != nullptr) TESSERA_RETURN_IF_ERROR(AgreeOnStopping());
  if (stop_ == Stop::kTerminated) {
    // The resumed run validates again, with the same random numbers.
    validation_was_cut_short_ = true;
    for (size_t i = 0; i < keys.size(); ++i) {
      TESSERA_RETURN_IF_ERROR(evaluators[i].random.key().Assign(keys[i]));
    }
    return absl::OkStatus();
  }
  run_.validated_step = progress_.step;
  saved_ = false;
  for (const auto& [name, value] : means) progress_.metrics[name] = value;
  return means.empty() ? absl::OkStatus() : Log(means);
}

absl::Status Loop::EndEpoch() {
  for (const std::string& device : strategy_.devices()) {
    TESSERA_RETURN_IF_ERROR(trainer_.context().Sync(device));
  }
  if (loaders_.validation != nullptr && run_.validated_step != progress_.step) {
    if (!validation_was_cut_short_) TESSERA_RETURN_IF_ERROR(ValidateAndLog());
    if (validation_was_cut_short_) return absl::OkStatus();
  }
  run_.epoch_is_ending = true;
  TESSERA_RETURN_IF_ERROR(Notify(&Callback::OnEpochEnd));
  TESSERA_RETURN_IF_ERROR(AgreeOnStopping());
  run_.epoch_is_ending = false;
  run_.epoch_has_started = false;
  ++progress_.epoch;
  progress_.batch = 0;
  // The best checkpoint is saved first, so that a run resumed from the last one has not skipped it.
  const absl::Status best = SaveIfBest();
  TESSERA_RETURN_IF_ERROR(SaveLast());
  return best;
}

absl::StatusOr<Scalars> Loop::Validate() {
  TESSERA_ASSIGN_OR_RETURN(Feed feed, Feed::Open(strategy_, model_, *loaders_.validation,
                                                 options_.limit_val_batches, {}));
  std::vector<Tally> tallies(strategy_.devices().size());
  const auto validate = [&](const Replica& replica) {
    for (int64_t batch = 0; batch < feed.batch_count() && !has_seen_sigterm(); ++batch) {
      const auto rows = static_cast<double>(feed.Rows(batch, replica));
      if (rows == 0) break;
      Metrics metrics;
      model_.ValidateAny(feed.Next(replica), metrics);
      TESSERA_RETURN_IF_ERROR(tallies[replica.index].Add(metrics, rows));
    }
    return absl::OkStatus();
  };
  TESSERA_RETURN_IF_ERROR(strategy_.Run(validate, false));
  for (size_t i = 1; i < tallies.size(); ++i) tallies[0].Add(tallies[i]);
  return tallies[0].MeansOverJob(strategy_);
}

// Reading the metrics also reports faults that kernels have found, so they are read even if there
// is no logger.
absl::Status Loop::LogStep() {
  Tally step;
  for (const Stepper& stepper : steppers_) {
    for (const auto& [metrics, rows] : stepper.reported()) {
      TESSERA_RETURN_IF_ERROR(step.Add(metrics, rows));
    }
  }
  TESSERA_ASSIGN_OR_RETURN(Scalars means, step.MeansOverJob(strategy_));
  for (const auto& [name, value] : means) progress_.metrics[name] = value;
  if (!options_.callbacks.empty()) {
    Scalars own;
    for (const auto& callback : callbacks_) TESSERA_RETURN_IF_ERROR(callback->OnLog(trainer_, own));
    Tally added;
    for (const auto& [name, value] : own) added.Add(name, value, 1);
    TESSERA_ASSIGN_OR_RETURN(Scalars more, added.MeansOverJob(strategy_));
    means.merge(more);
  }
  const bool is_suspect = means.contains("loss") && !std::isfinite(means.at("loss"));
  TESSERA_RETURN_IF_ERROR(Log(std::move(means)));
  return is_suspect ? CheckDivergence() : absl::OkStatus();
}

absl::Status Loop::Log(Scalars scalars) {
  if (run_.logs_at_step < INT64_MAX) ++run_.logs_at_step;
  if (strategy_.first_rank() != 0) return absl::OkStatus();
  scalars.emplace("epoch", progress_.epoch);
  for (const auto& logger : options_.loggers) {
    TESSERA_RETURN_IF_ERROR(logger->Log(progress_.step, scalars));
  }
  return absl::OkStatus();
}

absl::Status Loop::AgreeOnStopping() {
  Stop own = run_.stop_requested ? Stop::kRequested : Stop::kNo;
  if (has_seen_sigterm()) own = Stop::kTerminated;
  TESSERA_ASSIGN_OR_RETURN(const auto stop_requests,
                           StateOf(strategy_)->GatherNumbers(static_cast<int64_t>(own)));
  stop_ = static_cast<Stop>(std::ranges::max(stop_requests));
  return absl::OkStatus();
}

absl::Status Loop::CheckDivergence() const {
  const StrategyState& strategy = *StateOf(strategy_);
  absl::Status status = strategy.divergence.Check(model_, strategy.scaler.has_value());
  if (strategy.scaler) status.Update(strategy.scaler->CheckNotStuck());
  return strategy.AgreeOnStatus(At(absl::StrCat("By step ", progress_.step), status));
}

absl::Status Loop::SaveLast() {
  TESSERA_RETURN_IF_ERROR(CheckDivergence());
  saved_ = true;
  if (!options_.enable_checkpointing) return absl::OkStatus();
  const std::string folder = run_.run_dir + "/";
  TESSERA_RETURN_IF_ERROR(trainer_.SaveCheckpoint(folder + kLastCheckpoint));
  if (options_.keep_last_checkpoints == 0) return absl::OkStatus();
  TESSERA_RETURN_IF_ERROR(trainer_.SaveCheckpoint(folder + StepCheckpoint(progress_.step)));
  if (strategy_.first_rank() != 0) return absl::OkStatus();
  return KeepLatestSteps(run_.run_dir, options_.keep_last_checkpoints);
}

absl::Status Loop::SaveIfValidatedAndBest() {
  return run_.validated_step == progress_.step ? SaveIfBest() : absl::OkStatus();
}

absl::Status Loop::SaveIfBest() {
  const std::string& metric = options_.best_checkpoint_metric;
  if (metric.empty() || !options_.enable_checkpointing) return absl::OkStatus();
  const auto found = progress_.metrics.find(metric);
  if (found == progress_.metrics.end()) {
    std::vector<std::string> names;
    for (const auto& [name, value] : progress_.metrics) names.push_back(name);
    return Invalid("best_checkpoint_metric is ", Quoted(metric), ", which no step reports. ",
                   Suggest(metric, names));
  }
  const double sign = options_.best_is_highest ? -1 : 1;
  const double value = found->second;
  if (std::isnan(value) || (best_value_ && sign * value >= sign * *best_value_)) {
    return absl::OkStatus();
  }
  TESSERA_RETURN_IF_ERROR(CheckDivergence());
  best_value_ = value;
  return trainer_.SaveCheckpoint(absl::StrCat(run_.run_dir, "/", kBestCheckpoint));
}

}  // namespace tessera::internal
