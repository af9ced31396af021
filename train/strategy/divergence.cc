#include "tessera/train/strategy/divergence.h"

#include <algorithm>
#include <cmath>

#include "tessera/autodiff/tracer.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {
namespace {

// Returns NaN if any element is NaN. This uses reductions because IsFinite would need a temporary
// with as many elements as the parameter.
absl::StatusOr<double> LargestMagnitude(const Parameter& parameter) {
  const Tensor value = parameter.copies()[0].Read();
  if (!kFloatingTypes.contains(value.dtype()) || value.shape().num_elements() == 0) return 0.0;
  const OnDevice there(DeviceOf(value));
  return Cast(Maximum(Max(value), -Min(value)), DType::kFloat64).Item<double>();
}

}  // namespace

absl::Status DivergenceCheck::Watch(const Module& model) {
  const TracingPause pause;
  may_be_infinite_.clear();
  for (const auto& [name, parameter] : model.parameters()) {
    TESSERA_ASSIGN_OR_RETURN(const double largest, At(name, LargestMagnitude(parameter)));
    if (std::isinf(largest)) may_be_infinite_.push_back(parameter);
  }
  return absl::OkStatus();
}

absl::Status DivergenceCheck::Check(const Module& model, bool computes_in_float16) const {
  constexpr double kLargestFloat16 = 65504;
  for (const auto& [name, parameter] : model.parameters()) {
    TESSERA_ASSIGN_OR_RETURN(const double largest, At(name, LargestMagnitude(parameter)));
    // The loss scaler skips every step from then on, so such a value never becomes an infinity.
    const bool overflows =
        computes_in_float16 && parameter.trainable() && largest > kLargestFloat16;
    if (std::isfinite(largest) && !overflows) continue;
    if (std::isinf(largest) && std::ranges::count(may_be_infinite_, parameter) > 0) continue;
    return Error(absl::StatusCode::kOutOfRange, "training has diverged: ", Quoted(name), " holds ",
                 std::isnan(largest)   ? "NaN"
                 : std::isinf(largest) ? "an infinity"
                                       : "more than float16 can",
                 ". Check the data, lower the learning rate or clip the gradients, and resume ",
                 "from the last checkpoint.");
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
