#include "tessera/train/optimizer/loss_scaler.h"

#include "tessera/base/status.h"
#include "tessera/ops/ops.h"

namespace tessera::internal {
namespace {

constexpr double kSmallestScale = 0x1p-24;

}  // namespace

LossScaler::LossScaler()
    : scale_(
          {}, [](auto&&...) { return Constant(65536.F); }, false),
      good_steps_({}, [](auto&&...) { return Constant(0); }, false) {}

absl::StatusOr<Tensor> LossScaler::Unscale(std::vector<Tensor>& gradients) const {
  constexpr int kStepsToGrow = 2000;
  const Tensor old = scale();
  Tensor total = ZerosLike(old);
  for (Tensor& gradient : gradients) {
    gradient = std::move(gradient) / old;
    total = std::move(total) + Sum(gradient);
  }
  const Tensor finite = IsFinite(total);
  const Tensor good_steps = Select(finite, good_steps_ + 1, 0);
  const Tensor grows = good_steps >= kStepsToGrow;
  const Tensor next = old * Select(finite, Select(grows, 2.F, 1.F), 0.5);
  // The scale is clamped, because halving and doubling could never bring it back from 0 or
  // infinity.
  TESSERA_RETURN_IF_ERROR(
      scale_.variable().Assign(Minimum(Maximum(next, kSmallestScale), 0x1p100)));
  TESSERA_RETURN_IF_ERROR(good_steps_.variable().Assign(Select(grows, 0, good_steps)));
  return finite;
}

absl::Status LossScaler::CheckNotStuck() const {
  TESSERA_ASSIGN_OR_RETURN(const float present, scale().Item<float>());
  if (present > kSmallestScale) return absl::OkStatus();
  return Error(absl::StatusCode::kOutOfRange, "training has diverged: the gradients overflow ",
               "float16 at every loss scale. Lower the learning rate, or use bf16-mixed.");
}

}  // namespace tessera::internal
