#include <cmath>
#include <numbers>

#include "tessera/ops/composite/compose.h"
#include "tessera/ops/nn.h"

namespace tessera {
namespace {

// Evaluates `formula` in float32 for a half type, so that the result is rounded only once.
Tensor Activation(std::string_view name, const Tensor& x,
                  absl::FunctionRef<Tensor(const Tensor&)> formula) {
  return internal::Compose(name, {&x}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_RETURN_IF_ERROR(internal::CheckDType(x, kFloatingTypes));
    return internal::CastIfNeeded(formula(internal::Widen(x)), x.dtype());
  });
}

}  // namespace

Tensor ClipByValue(Operand x, Operand low, Operand high) {
  return Minimum(Maximum(std::move(x), std::move(low)), std::move(high));
}

Tensor Softsign(const Tensor& x) {
  return Activation("Softsign", x, [](const Tensor& v) { return v / (Abs(v) + 1); });
}

Tensor Selu(const Tensor& x) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  return Activation("Selu", x,
                    [](const Tensor& v) { return Select(v > 0, v, Elu(v) * kAlpha) * kScale; });
}

Tensor LeakyRelu(const Tensor& x, double alpha) {
  return Activation("LeakyRelu", x, [&](const Tensor& v) { return Select(v > 0, v, v * alpha); });
}

Tensor Relu6(const Tensor& x) { return Select(x >= 6, 6, Relu(x)); }

Tensor Silu(const Tensor& x) {
  return Activation("Silu", x, [](const Tensor& v) { return Sigmoid(v) * v; });
}

Tensor Mish(const Tensor& x) {
  return Activation("Mish", x, [](const Tensor& v) { return Tanh(Softplus(v)) * v; });
}

Tensor HardSigmoid(const Tensor& x) {
  return Activation("HardSigmoid", x, [](const Tensor& v) { return Relu6(v + 3) / 6; });
}

Tensor HardSwish(const Tensor& x) {
  return Activation("HardSwish", x, [](const Tensor& v) { return HardSigmoid(v) * v; });
}

// (1 + tanh u) / 2 equals sigmoid(2u), and the sigmoid stays precise for very negative u.
Tensor GeluTanh(const Tensor& x) {
  constexpr double kFactor = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return Activation("GeluTanh", x, [](const Tensor& v) {
    return Sigmoid((Square(v) * (0.044715 * kFactor) + kFactor) * v) * v;
  });
}

}  // namespace tessera
