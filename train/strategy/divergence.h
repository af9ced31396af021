#pragma once

#include <vector>

#include "tessera/train/module.h"

namespace tessera::internal {

// Detects NaNs and infinities that training has put into a model. Both methods wait for the
// devices.
class DivergenceCheck {
 public:
  // Records the baseline. A parameter that holds infinities now, such as a mask, may keep them.
  absl::Status Watch(const Module& model);
  // Fails with OUT_OF_RANGE if a parameter holds a NaN or a new infinity.
  // With `computes_in_float16`, a trained value that float16 cannot hold counts as an infinity.
  absl::Status Check(const Module& model, bool computes_in_float16) const;

 private:
  std::vector<Parameter> may_be_infinite_;
};

}  // namespace tessera::internal
