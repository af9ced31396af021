// Elementwise arithmetic on two operands. map_op.h says how to add an op.
#pragma once

#include "tessera/ops/elementwise/map_op.h"

namespace tessera::internal {

#define TESSERA_ARITHMETIC_OPS(X) \
  X(Add)                          \
  X(Sub) X(Mul) X(Div) X(FloorDiv) X(FloorMod) X(Pow) X(Maximum) X(Minimum) X(SquaredDifference)
// These have no public function.
#define TESSERA_GRADIENT_OPS(X) X(ReluGrad) X(SqrtGrad) X(RsqrtGrad)
// These have no public function, and are not registered for Execute.
#define TESSERA_PRIVATE_OPS(X) X(SigmoidCrossEntropy)

struct AddOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "AddV2";
  TESSERA_APPLY(C<T> a, C<T> b) { return a + b; }
  static auto Lower(const auto& a, const auto& b) { return a + b; }
  static auto GradientOfA(const auto& g) { return g.dy; }
  static auto GradientOfB(const auto& g) { return g.dy; }
};

struct SubOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "Sub";
  TESSERA_APPLY(C<T> a, C<T> b) { return a - b; }
  static auto Lower(const auto& a, const auto& b) { return a - b; }
  static auto GradientOfA(const auto& g) { return g.dy; }
  static auto GradientOfB(const auto& g) { return -g.dy; }
};

struct MulOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "Mul";
  TESSERA_APPLY(C<T> a, C<T> b) { return a * b; }
  static auto Lower(const auto& a, const auto& b) { return a * b; }
  static auto GradientOfA(const auto& g) { return g.dy * g.b; }
  static auto GradientOfB(const auto& g) { return g.dy * g.a; }
};

struct DivOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "RealDiv";
  static constexpr bool kWidensGradient = true;
  TESSERA_APPLY(C<T> a, C<T> b) { return a / b; }
  static auto Lower(const auto& a, const auto& b) { return a / b; }
  static auto GradientOfA(const auto& g) { return g.dy / g.b; }
  static auto GradientOfB(const auto& g) { return -(g.y / g.b) * g.dy; }
};

// The quotient rounded down, and the remainder with the divisor's sign.
template <typename T>
TESSERA_HOST_DEVICE std::pair<T, T> FloorDivide(T a, T b, const FaultSink& fault) {
  if (b == 0) {
    fault.Report(a);
    return {};
  }
  if constexpr (std::is_signed_v<T>) {
    // The lowest integer over -1 traps on x86.
    if (b == -1) return {static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a)), T{0}};
    if (a % b != 0 && (a < 0) != (b < 0))
      return {static_cast<T>(a / b - 1), static_cast<T>(a % b + b)};
  }
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

inline constexpr std::string_view kDivisionFault =
    "integer division of $0 by zero. Mask out the zeros with Select, or Cast to a floating type.";

struct FloorDivOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "FloorDiv";
  static constexpr std::string_view kFault = kDivisionFault;
  TESSERA_APPLY(C<T> a, C<T> b, const FaultSink& fault) {
    if constexpr (std::is_integral_v<T>) {
      return FloorDivide(a, b, fault).first;
    } else {
      return std::floor(C<T>(T(a / b)));  // TensorFlow rounds the quotient to T first.
    }
  }
  static auto Lower(const auto& a, const auto& b, const auto& c) { return FloorQuotient(a, b, c); }
};

struct FloorModOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "FloorMod";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  static constexpr std::string_view kFault = kDivisionFault;
  TESSERA_APPLY(C<T> a, C<T> b, const FaultSink& fault) {
    if constexpr (std::is_integral_v<T>) {
      return FloorDivide(a, b, fault).second;
    } else {
      const C<T> rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
  }
  static auto Lower(const auto& a, const auto& b, const auto& c) { return FloorRemainder(a, b, c); }
  static auto GradientOfA(const auto& g) { return g.dy; }
  static auto GradientOfB(const auto& g) { return -FloorDiv(g.a, g.b) * g.dy; }
};

struct PowOp : MapOp<2, kSignedArithmeticTypes> {
  static constexpr std::string_view kName = "Pow";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  static constexpr std::string_view kFault =
      "an integer cannot be raised to the negative power $0. Cast to a floating type.";
  TESSERA_APPLY(C<T> base, C<T> power, const FaultSink& fault) {
    if constexpr (std::is_integral_v<T>) {
      if (power < 0) fault.Report(power);
      std::make_unsigned_t<T> result = 1;
      for (std::make_unsigned_t<T> square = base; power > 0; power /= 2, square *= square) {
        if (power % 2 != 0) result *= square;
      }
      return result;
    } else {
      return std::pow(base, power);
    }
  }
  static auto Lower(const auto& a, const auto& b, const auto& c) { return Power(a, b, c); }
  static auto GradientOfA(const auto& g) { return g.dy * g.b * Pow(g.a, g.b - 1); }
  // As in TensorFlow, a base that has no logarithm gives the power no gradient.
  static auto GradientOfB(const auto& g) { return g.dy * g.y * Log(Select(g.a > 0, g.a, 1)); }
};

struct MaximumOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "Maximum";
  TESSERA_APPLY(C<T> a, C<T> b) { return (a > b) | IsNan(a) ? a : b; }
  static auto Lower(const auto& a, const auto& b) { return Larger(a, b); }
  static auto GradientOfA(const auto& g) { return Select(g.a >= g.b, g.dy, 0); }
  static auto GradientOfB(const auto& g) { return Select(g.a >= g.b, 0, g.dy); }
};

struct MinimumOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "Minimum";
  TESSERA_APPLY(C<T> a, C<T> b) { return (a < b) | IsNan(a) ? a : b; }
  static auto Lower(const auto& a, const auto& b) { return Smaller(a, b); }
  static auto GradientOfA(const auto& g) { return Select(g.a <= g.b, g.dy, 0); }
  static auto GradientOfB(const auto& g) { return Select(g.a <= g.b, 0, g.dy); }
};

struct SquaredDifferenceOp : MapOp<2, kSignedArithmeticTypes> {
  static constexpr std::string_view kName = "SquaredDifference";
  static constexpr bool kWidensGradient = true;
  TESSERA_APPLY(C<T> a, C<T> b) { return (a - b) * (a - b); }
  static auto Lower(const auto& a, const auto& b) { return (a - b) * (a - b); }
  static auto GradientOfA(const auto& g) { return (g.a - g.b) * 2 * g.dy; }
  static auto GradientOfB(const auto& g) { return (g.b - g.a) * 2 * g.dy; }
};

// The inputs are a logit and a target in [0, 1].
struct SigmoidCrossEntropyOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "SigmoidCrossEntropy";
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x, C<T> target) {
    // This form avoids cancellation between large terms, and gives a loss of 0, not NaN, for an
    // infinite logit that agrees with its target.
    const C<T> slope = x > 0 ? 1 - target : -target;
    return (slope == 0 ? 0 : slope * x) + std::log1p(std::exp(-std::abs(x)));
  }
  static auto Lower(const auto& x, const auto& target) {
    const auto slope = Select(x > 0, 1 - target, -target);
    return Select(Equal(slope, 0), 0, slope * x) + Log1p(Exp(-Abs(x)));
  }
  static auto GradientOfA(const auto& g) {
    return ((1 - g.b) * Sigmoid(g.a) - g.b * Sigmoid(-g.a)) * g.dy;
  }
  static auto GradientOfB(const auto& g) { return -g.a * g.dy; }
};

// These three ops take the forward result `y` and its gradient `dy`. Where `dy` is 0 they return 0,
// even if `y` is NaN.
struct ReluGradOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "ReluGrad";
  TESSERA_APPLY(C<T> y, C<T> dy) { return y > 0 ? dy : 0; }
  static auto Lower(const auto& y, const auto& dy) { return Select(y > 0, dy, 0); }
  static auto GradientOfA(const auto& g) { return ZerosLike(g.dy); }
  static auto GradientOfB(const auto& g) { return ReluGrad(g.a, g.dy); }
};

struct SqrtGradOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "SqrtGrad";
  TESSERA_APPLY(C<T> y, C<T> dy) { return dy == 0 ? 0 : dy / (2 * y); }
  static auto Lower(const auto& y, const auto& dy) { return Select(Equal(dy, 0), 0, dy / (2 * y)); }
  static auto GradientOfA(const auto& g) { return -(g.dy / g.a) * g.y; }
  static auto GradientOfB(const auto& g) { return SqrtGrad(g.a, g.dy); }
};

struct RsqrtGradOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "RsqrtGrad";
  TESSERA_APPLY(C<T> y, C<T> dy) { return dy == 0 ? 0 : dy * y * (y * y) / -2; }
  static auto Lower(const auto& y, const auto& dy) {
    return Select(Equal(dy, 0), 0, dy * y * (y * y) / -2);
  }
  static auto GradientOfA(const auto& g) { return Square(g.a) * -1.5 * g.b * g.dy; }
  static auto GradientOfB(const auto& g) { return RsqrtGrad(g.a, g.dy); }
};

}  // namespace tessera::internal
