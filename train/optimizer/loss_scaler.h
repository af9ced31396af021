#pragma once

#include "tessera/train/parameter.h"

namespace tessera::internal {

// Dynamic loss scaling for float16, wholly on the device, with PyTorch's constants: the scale
// halves at each overflow, and doubles after 2000 steps without one.
class LossScaler {
 public:
  LossScaler();

  Tensor scale() const { return scale_.Read(); }
  // Divides `gradients` by the scale, then updates the scale. Returns a bool tensor that is true if
  // all gradients are finite.
  absl::StatusOr<Tensor> Unscale(std::vector<Tensor>& gradients) const;
  // Fails with OUT_OF_RANGE once so many steps have overflowed that the scale can fall no further.
  absl::Status CheckNotStuck() const;
  Parameters parameters() const { return {{"scale", scale_}, {"good_steps", good_steps_}}; }

 private:
  Parameter scale_;
  Parameter good_steps_;
};

}  // namespace tessera::internal
