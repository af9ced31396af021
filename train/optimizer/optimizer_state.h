#pragma once

#include "tessera/base/revision.h"
#include "tessera/ops/training/kernels.h"
#include "tessera/train/optimizer.h"

namespace tessera::internal {

// UpdateRule describes the fields.
struct OptimizerSettings {
  int64_t slots = 0;
  double learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double l2 = 0;
  double decay = 0;
};

struct OptimizerState {
  // Parameters of one dtype, for one kernel.
  struct Chunk {
    std::vector<size_t> members;
    UpdateRule rule;
  };

  OptimizerState(const Parameters& all, const OptimizerSettings& with);

  absl::Status CheckSettings() const;
  // The state that a step changes, under its names in a checkpoint.
  Parameters Saved() const;
  // Creates the optimizer's state on the parameters' devices, or moves it there if they have moved.
  absl::Status ColocateWithParameters();
  // Gives `state` a copy on the device of each copy of `parameter`. If `state` has no value yet,
  // the copies are zero.
  static absl::Status Colocate(const Parameter& state, const Parameter& parameter, DType dtype);
  absl::Status UploadLearningRate();
  // `to` must have the same number of slots as the current settings.
  absl::Status ChangeSettings(const OptimizerSettings& to);

  OptimizerSettings settings;
  Parameters parameters;
  // `settings.slots` for each parameter, with names such as "0.weight/1".
  Parameters slots;
  Parameter learning_rate;
  Parameter steps;
  // Advances when `settings.learning_rate` may have changed.
  Revision rate_revision;
  std::vector<Chunk> chunks;
  // The first parameter's first copy when the state was last colocated. Moving a parameter replaces
  // its copies, so a different variable there means that the parameters have moved.
  std::weak_ptr<VariableState> colocated_with;
};

}  // namespace tessera::internal
