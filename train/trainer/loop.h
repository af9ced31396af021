#pragma once

#include <deque>
#include <optional>

#include "tessera/train/trainer/run_state.h"
#include "tessera/train/trainer/sigterm_watch.h"
#include "tessera/train/trainer/stepper.h"

namespace tessera::internal {

// One call of Fit or Validate, while the model is on its devices. In a job, every process takes the
// same branches, because every decision uses only values that all processes share.
class Loop {
 public:
  struct Loaders {
    const AnyLoader* training = nullptr;
    const AnyLoader* validation = nullptr;
  };

  // `sigterm` may be null.
  Loop(Trainer& trainer, const AnyModel& model, Loaders loaders,
       const std::vector<std::shared_ptr<Callback>>& callbacks, const SigtermWatch* sigterm);

  absl::Status Fit(const std::string& resume_from);
  // Ends early on SIGTERM.
  absl::StatusOr<Scalars> Validate();

  // Whether SIGTERM has ended Fit before it was done.
  bool was_terminated() const { return was_terminated_; }

 private:
  enum class Stop { kNo, kRequested, kTerminated };

  absl::Status Begin(const std::string& resume_from);
  absl::Status Resume(const std::string& resume_from);
  absl::Status OpenRunFolder();
  absl::Status RunEpoch();
  absl::Status RunStep(Feed& feed);
  absl::Status ValidateIfDue();
  absl::Status ValidateAndLog();
  absl::Status EndEpoch();
  absl::Status LogStep();
  absl::Status Log(Scalars scalars);
  absl::Status AgreeOnStopping();
  absl::Status CheckDivergence() const;
  absl::Status SaveLast();
  absl::Status SaveIfBest();
  absl::Status SaveIfValidatedAndBest();
  absl::Status Notify(absl::Status (Callback::*hook)(Trainer&));
  bool has_seen_sigterm() const { return sigterm_ != nullptr && sigterm_->has_seen_signal(); }
  bool HasEpochsLeft() const;
  bool HasStepsLeft() const;

  Trainer& trainer_;
  const TrainerOptions& options_;
  Strategy& strategy_;
  RunState& run_;
  Progress& progress_;
  const AnyModel& model_;
  const Loaders loaders_;
  const std::vector<std::shared_ptr<Callback>>& callbacks_;
  const SigtermWatch* const sigterm_;
  std::deque<Stepper> steppers_;
  std::optional<double> best_value_;
  Stop stop_ = Stop::kNo;
  bool validation_was_cut_short_ = false;
  bool was_terminated_ = false;
  bool saved_ = false;  // Nothing has changed since the last checkpoint.
};

}  // namespace tessera::internal
