#include "tessera/train/trainer.h"

#include <unistd.h>

#include <algorithm>

#include "tessera/train/logging/progress_bar.h"
#include "tessera/train/strategy/strategy_state.h"
#include "tessera/train/trainer/guarded.h"
#include "tessera/train/trainer/loop.h"
#include "tessera/train/trainer/run_folder.h"

namespace tessera {
namespace {

using internal::Invalid;

absl::Status CheckLimit(std::string_view name, const BatchLimit& limit) {
  const int64_t* count = std::get_if<int64_t>(&limit);
  if (count != nullptr ? *count >= 0 : std::get<double>(limit) >= 0 && std::get<double>(limit) <= 1)
    return absl::OkStatus();
  return Invalid(name, " is out of range. Give a count, or a fraction from 0.0 to 1.0.");
}

absl::Status Check(const TrainerOptions& o) {
  const std::tuple<const char*, int64_t, int> numbers[] = {
      {"max_epochs", o.max_epochs.value_or(0), 0},
      {"max_steps", o.max_steps.value_or(0), 0},
      {"accumulate_grad_batches", o.accumulate_grad_batches, 1},
      {"fast_dev_run", o.fast_dev_run, 0},
      {"log_every_n_steps", o.log_every_n_steps, 1},
      {"checkpoint_every_n_steps", o.checkpoint_every_n_steps, 0},
      {"validate_every_n_steps", o.validate_every_n_steps, 0},
      {"keep_last_checkpoints", o.keep_last_checkpoints, 0}};
  for (const auto& [name, value, least] : numbers) {
    if (value < least) return Invalid(name, " is ", value, ". Give ", least, " or more.");
  }
  TESSERA_RETURN_IF_ERROR(CheckLimit("limit_train_batches", o.limit_train_batches));
  TESSERA_RETURN_IF_ERROR(CheckLimit("limit_val_batches", o.limit_val_batches));
  if (std::ranges::count(o.loggers, nullptr) + std::ranges::count(o.callbacks, nullptr) > 0) {
    return Invalid("A logger or a callback is null. Leave it out.");
  }
  if (!o.loggers.empty() && (o.barebones || !o.enable_logger)) {
    return Invalid(
        "There are loggers, but barebones or enable_logger turns logging off. Choose one.");
  }
  const std::pair<const char*, bool> needing_checkpoints[] = {
      {"checkpoint_every_n_steps", o.checkpoint_every_n_steps > 0},
      {"keep_last_checkpoints", o.keep_last_checkpoints > 0},
      {"best_checkpoint_metric", !o.best_checkpoint_metric.empty()},
      {"save_on_sigterm", o.save_on_sigterm}};
  for (const auto& [name, is_set] : needing_checkpoints) {
    if (!is_set || (o.enable_checkpointing && !o.barebones)) continue;
    return Invalid(name, " is set, but barebones or enable_checkpointing turns checkpoints off. ",
                   "Choose one.");
  }
  return absl::OkStatus();
}

// Expands shorthands, such as `barebones` and `fast_dev_run`, into the options that they imply.
void Resolve(TrainerOptions& o) {
  if (o.barebones) o.enable_logger = o.enable_checkpointing = o.enable_progress_bar = false;
  if (o.enable_logger && o.loggers.empty()) o.loggers = {MakeCsvLogger()};
  if (!o.max_epochs && !o.max_steps) o.max_epochs = 1000;
  if (o.fast_dev_run == 0) return;
  o.limit_train_batches = o.limit_val_batches = o.fast_dev_run;
  o.max_epochs = 1;
  o.max_steps.reset();
  o.loggers.clear();
  o.enable_checkpointing = false;
}

absl::Status CheckIdle(const Strategy& strategy) {
  if (!internal::StateOf(strategy)->on_devices) return absl::OkStatus();
  return internal::Refused(
      "This Trainer is in Fit already. To validate during it, pass Fit a second Loader.");
}

// Runs `work` with the model on its devices.
absl::Status WithModel(Strategy& strategy, const Module& model,
                       absl::FunctionRef<absl::Status()> work) {
  TESSERA_RETURN_IF_ERROR(strategy.SetUp(model));
  absl::Status status = internal::Guarded(work);
  if (!status.ok()) strategy.group().Abort(status.message());
  status.Update(strategy.TearDown());
  return status;
}

}  // namespace

Trainer::Trainer(Context& context, TrainerOptions options, std::unique_ptr<Strategy> strategy)
    : context_(context),
      options_(std::move(options)),
      strategy_(std::move(strategy)),
      run_(std::make_shared<internal::RunState>()) {}

void Trainer::Stop() { run_->stop_requested = true; }

const Progress& Trainer::progress() const { return run_->progress; }

const std::string& Trainer::run_dir() const { return run_->run_dir; }

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(Context& context, TrainerOptions options) {
  TESSERA_RETURN_IF_ERROR(Check(options));
  Resolve(options);
  TESSERA_ASSIGN_OR_RETURN(std::unique_ptr<Strategy> strategy,
                           Strategy::Create(context, options.strategy));
  return std::unique_ptr<Trainer>(new Trainer(context, std::move(options), std::move(strategy)));
}

absl::Status Trainer::FitAny(const internal::AnyModel& model, const internal::AnyLoader& training,
                             const internal::AnyLoader* validation, const FitOptions& fit) {
  TESSERA_RETURN_IF_ERROR(CheckIdle(*strategy_));
  std::vector<std::shared_ptr<Callback>> callbacks = options_.callbacks;
  if (options_.enable_progress_bar && strategy_->first_rank() == 0 && isatty(STDERR_FILENO) != 0) {
    callbacks.push_back(internal::MakeProgressBar());
  }
  std::optional<internal::SigtermWatch> sigterm;
  if (options_.save_on_sigterm) sigterm.emplace();
  bool was_terminated = false;
  absl::Status status = WithModel(*strategy_, model, [&] {
    TESSERA_RETURN_IF_ERROR(validation != nullptr ? validation->status() : absl::OkStatus());
    internal::Loop loop(*this, model, {&training, validation}, callbacks,
                        sigterm ? &*sigterm : nullptr);
    TESSERA_RETURN_IF_ERROR(loop.Fit(options_.fast_dev_run > 0 ? "" : fit.resume_from));
    was_terminated = loop.was_terminated();
    return absl::OkStatus();
  });
  if (was_terminated) {
    status.Update(internal::Error(absl::StatusCode::kCancelled, "SIGTERM stopped the run at step ",
                                  progress().step, ". Resume it from ", run_dir(), "/",
                                  internal::kLastCheckpoint, "."));
  }
  for (const auto& callback : callbacks) callback->OnFitEnd(*this, status);
  return status;
}

absl::StatusOr<Scalars> Trainer::ValidateAny(const internal::AnyModel& model,
                                             const internal::AnyLoader& validation) {
  TESSERA_RETURN_IF_ERROR(CheckIdle(*strategy_));
  // Validation uses a separate strategy, because SetUp on this one would drop the optimizer's
  // state, which SaveCheckpoint may still need.
  TESSERA_ASSIGN_OR_RETURN(std::unique_ptr<Strategy> strategy,
                           Strategy::Create(context_, options_.strategy));
  Trainer validator(context_, options_, std::move(strategy));
  // Validating in another precision must not round the weights permanently, so they are restored
  // afterwards.
  std::vector<std::pair<Parameter, Tensor>> originals;
  for (const auto& [name, parameter] : model.parameters()) {
    if (!parameter.has_value() ||
        parameter.variable().dtype() == validator.strategy().precision().parameters)
      continue;
    originals.emplace_back(parameter, parameter.Read());
  }
  Scalars means;
  absl::Status status = WithModel(validator.strategy(), model, [&] {
    internal::Loop loop(validator, model, {.validation = &validation}, options_.callbacks, nullptr);
    TESSERA_ASSIGN_OR_RETURN(means, loop.Validate());
    return absl::OkStatus();
  });
  const std::string& home = internal::StateOf(validator.strategy())->layout.home;
  for (const auto& [parameter, value] : originals) {
    status.Update(parameter.MoveTo(context_, {home}, value.dtype()));
    status.Update(parameter.Assign(value));
  }
  TESSERA_RETURN_IF_ERROR(status);
  return means;
}

absl::Status Trainer::SaveCheckpoint(const std::string& path) {
  Strategy::Notes notes = run_->ToNotes();
  TESSERA_RETURN_IF_ERROR(internal::SaveCallbacks(*this, options_.callbacks, notes));
  return strategy_->Save(path, notes);
}

}  // namespace tessera
