#pragma once

#include <variant>

#include "tessera/internal/forward.h"
#include "tessera/train/callback.h"
#include "tessera/train/loader.h"
#include "tessera/train/model.h"
#include "tessera/train/strategy.h"

#pragma GCC visibility push(default)
namespace tessera {

// A count of batches for each replica, or a fraction of them.
using BatchLimit = std::variant<int64_t, double>;

struct TrainerOptions {
  // Devices, precision and the seed.
  StrategyOptions strategy{};

  // If neither is set, Fit runs 1000 epochs.
  std::optional<int64_t> max_epochs{};
  std::optional<int64_t> max_steps{};
  BatchLimit limit_train_batches = 1.0;
  BatchLimit limit_val_batches = 1.0;
  // Batches for each optimizer step.
  int accumulate_grad_batches = 1;
  // Runs this many batches of training and of validation, and writes nothing.
  int fast_dev_run = 0;
  // Runs the step as a Function, so TrainingStep must follow the rules for a Function's body.
  bool trace = false;

  // Each run gets a folder of its own in here: run_0, run_1 and so on.
  std::string default_root_dir = "tessera_logs";
  bool enable_logger = true;
  // By default, a CSV logger.
  std::vector<std::shared_ptr<Logger>> loggers{};
  // An epoch's last step is always logged.
  int log_every_n_steps = 50;
  // Writes last.safetensors after each epoch, at the end, and every so many steps unless that is 0.
  bool enable_checkpointing = true;
  int64_t checkpoint_every_n_steps = 0;

  // The bar is shown only if standard error is a terminal.
  bool enable_progress_bar = true;
  // Turns the logger, checkpoints and the progress bar off.
  bool barebones = false;
  std::vector<std::shared_ptr<Callback>> callbacks{};
  // If not 0, Fit validates every this many steps, as well as after each epoch.
  int64_t validate_every_n_steps = 0;
  // Also keeps this many of the latest checkpoints, as step_N.safetensors.
  int keep_last_checkpoints = 0;
  // If set, Fit keeps best.safetensors, from the validation or the epoch's end at which this metric
  // was lowest (or highest, with `best_is_highest`).
  std::string best_checkpoint_metric{};
  bool best_is_highest = false;
  // During Fit, SIGTERM to any process makes all processes stop and save. Fit then returns
  // CANCELLED.
  bool save_on_sigterm = false;
};

struct FitOptions {
  // The path of a checkpoint to resume from.
  std::string resume_from{};
};

struct Progress {
  int64_t epoch = 0;        // From 0.
  int64_t step = 0;         // Optimizer steps in all.
  int64_t batch = 0;        // Batches that each replica has done in this epoch.
  int64_t batch_count = 0;  // Batches in this epoch, for each replica.
  // The metrics that were last logged or validated, as means over all rows on all replicas.
  Scalars metrics{};
};

// Trains a Model on any set of devices. The context must outlive the trainer. Use a trainer from
// one thread.
class Trainer {
 public:
  static absl::StatusOr<std::unique_ptr<Trainer>> Create(Context& context,
                                                         TrainerOptions options = {});

  // Blocks until training ends. The model stays on the training devices during the call.
  // Afterwards, whatever the outcome, it is on its home device and the other devices' memory is
  // released. Each call is a new run, unless it resumes one. If the weights stop being finite, Fit
  // fails with OUT_OF_RANGE and keeps the last checkpoint.
  template <typename Batch>
  absl::Status Fit(const Model<Batch>& model, const Loader<Batch>& training,
                   const FitOptions& options = {}) {
    return FitAny(model, training, nullptr, options);
  }
  template <typename Batch>
  absl::Status Fit(const Model<Batch>& model, const Loader<Batch>& training,
                   const Loader<Batch>& validation, const FitOptions& options = {}) {
    return FitAny(model, training, &validation, options);
  }
  // Returns the metrics' means over all rows, in every process. Logs nothing.
  template <typename Batch>
  absl::StatusOr<Scalars> Validate(const Model<Batch>& model, const Loader<Batch>& validation) {
    return ValidateAny(model, validation);
  }

  // For callbacks. All processes of a job stop once the present step is done.
  void Stop();
  // Call from a callback or after Fit, in every process.
  absl::Status SaveCheckpoint(const std::string& path);

  Context& context() const { return context_; }
  Strategy& strategy() const { return *strategy_; }
  const Progress& progress() const;
  bool has_logger() const { return options_.enable_logger; }
  // The latest run's folder, the same in every process; empty if the run writes nothing.
  const std::string& run_dir() const;

 private:
  friend class internal::Loop;
  Trainer(Context& context, TrainerOptions options, std::unique_ptr<Strategy> strategy);

  absl::Status FitAny(const internal::AnyModel& model, const internal::AnyLoader& training,
                      const internal::AnyLoader* validation, const FitOptions& fit);
  absl::StatusOr<Scalars> ValidateAny(const internal::AnyModel& model,
                                      const internal::AnyLoader& validation);

  Context& context_;
  const TrainerOptions options_;
  const std::unique_ptr<Strategy> strategy_;
  const std::shared_ptr<internal::RunState> run_;
};

}  // namespace tessera
#pragma GCC visibility pop
