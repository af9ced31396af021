#pragma once

#include <memory>

#include "tessera/internal/forward.h"
#include "tessera/train/parameter.h"

#pragma GCC visibility push(default)
namespace tessera {

// Updates parameters from their gradients, with PyTorch's formulas, in one kernel for each 32
// parameters. The optimizer's state is on the parameters' devices, so Step may be called inside a
// Function. Copies refer to the same optimizer.
class Optimizer {
 public:
  // The trainable parameters among those that the optimizer was given.
  const Parameters& parameters() const;
  double learning_rate() const;
  absl::Status SetLearningRate(double rate) const;

  // Takes one gradient for each parameter; a null gradient counts as zero. `condition`, if given,
  // is a bool tensor that is read on the device, and the step is skipped if it is false. On an
  // error nothing changes.
  absl::Status Step(absl::Span<const Tensor> gradients, const Tensor& condition = {}) const;

 private:
  friend struct internal::Access;

  explicit Optimizer(std::shared_ptr<internal::OptimizerState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::OptimizerState> state_;
};

struct SgdOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
};

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  // By default 0 for Adam, and 0.01 for AdamW.
  std::optional<double> weight_decay{};
};

// An option out of range fails the first Step.
Optimizer Sgd(const Parameters& parameters, const SgdOptions& options = {});
Optimizer Adam(const Parameters& parameters, const AdamOptions& options = {});
Optimizer AdamW(const Parameters& parameters, const AdamOptions& options = {});

}  // namespace tessera
#pragma GCC visibility pop
