// What a Trainer keeps in a checkpoint's notes, beside the strategy's state.
#pragma once

#include "tessera/train/trainer.h"

namespace tessera::internal {

struct RunState {
  // Some notes are optional. Where one is missing, its field keeps the default.
  static absl::StatusOr<RunState> FromNotes(const Strategy::Notes& notes);
  Strategy::Notes ToNotes() const;

  Progress progress;
  std::string run_dir;  // The notes hold only the last component of this path.
  // With the epoch and the batch, these are the loader's state.
  uint64_t data_seed = 0;
  int64_t rows_per_batch = 0;  // Over all replicas.
  // Whether OnEpochStart has been called for this epoch, and whether OnEpochEnd is being called.
  bool epoch_has_started = false;
  bool epoch_is_ending = false;
  // The last step after which the model was validated.
  int64_t validated_step = -1;
  // How often the loggers have been called with the present step.
  int64_t logs_at_step = INT64_MAX;
  bool stop_requested = false;
};

// Collects every process's callback state into `notes`. Every process must call this.
absl::Status SaveCallbacks(Trainer& trainer,
                           const std::vector<std::shared_ptr<Callback>>& callbacks,
                           Strategy::Notes& notes);
absl::Status LoadCallbacks(Trainer& trainer,
                           const std::vector<std::shared_ptr<Callback>>& callbacks,
                           const Strategy::Notes& notes);

}  // namespace tessera::internal
