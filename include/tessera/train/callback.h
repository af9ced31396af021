#pragma once

#include "tessera/train/logger.h"

#pragma GCC visibility push(default)
namespace tessera {

class Trainer;

// Any bytes, under keys that the callbacks choose.
using CallbackState = std::map<std::string, std::string>;

// Hooks into Fit. They run in every process, between steps. An error ends the run.
class Callback {
 public:
  virtual ~Callback() = default;

  // Called once the model is on its devices, and a checkpoint to resume from has been loaded.
  virtual absl::Status OnFitStart(Trainer&) { return absl::OkStatus(); }
  // Not called again for an epoch that is resumed midway.
  virtual absl::Status OnEpochStart(Trainer&) { return absl::OkStatus(); }
  virtual absl::Status OnStepEnd(Trainer&) { return absl::OkStatus(); }
  // Called after each step that is logged. Values added to `more` are logged too.
  virtual absl::Status OnLog(Trainer&, Scalars& /*more*/) { return absl::OkStatus(); }
  // After the epoch's validation, and before its checkpoint.
  virtual absl::Status OnEpochEnd(Trainer&) { return absl::OkStatus(); }
  // Called after a failure too. The model is back on its home device by then.
  virtual void OnFitEnd(Trainer&, const absl::Status& /*outcome*/) {}
  // Entries added to `state` are saved in the checkpoint. No two callbacks may use the same key.
  virtual absl::Status OnSaveCheckpoint(Trainer&, CallbackState& /*state*/) {
    return absl::OkStatus();
  }
  // On resuming, before OnFitStart. `state` has what all callbacks of this rank have saved.
  virtual absl::Status OnLoadCheckpoint(Trainer&, const CallbackState& /*state*/) {
    return absl::OkStatus();
  }
};

// Logs Context::GetDeviceStats of each device in use, as "GPU:0/key"; in a job, "rank 1/GPU:0/key".
class DeviceStatsMonitor final : public Callback {
 public:
  absl::Status OnFitStart(Trainer& trainer) override;
  absl::Status OnLog(Trainer& trainer, Scalars& more) override;
};

}  // namespace tessera
#pragma GCC visibility pop
