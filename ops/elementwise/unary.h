// Elementwise ops of one operand. map_op.h says how to add one.
#pragma once

#include <numbers>

#include "tessera/ops/elementwise/map_op.h"

namespace tessera::internal {

#define TESSERA_UNARY_OPS(X) \
  X(Neg)                     \
  X(Abs)                     \
  X(Square)                  \
  X(Sqrt) X(Rsqrt) X(Exp) X(Log) X(Tanh) X(Sigmoid) X(Erf) X(Gelu) X(Relu) X(IsFinite) X(LogicalNot)

struct NegOp : MapOp<1, kSignedArithmeticTypes> {
  static constexpr std::string_view kName = "Neg";
  TESSERA_APPLY(C<T> x) { return -x; }
  static auto Lower(const auto& x) { return -x; }
  static auto Gradient(const auto& g) { return -g.dy; }
};

struct AbsOp : MapOp<1, kSignedArithmeticTypes> {
  static constexpr std::string_view kName = "Abs";
  TESSERA_APPLY(C<T> x) { return std::abs(x); }
  static auto Lower(const auto& x) { return Abs(x); }
  static auto Gradient(const auto& g) { return ReluGrad(g.x, g.dy) - ReluGrad(-g.x, g.dy); }
};

struct SquareOp : MapOp<1, kArithmeticTypes> {
  static constexpr std::string_view kName = "Square";
  static constexpr bool kWidensGradient = true;
  TESSERA_APPLY(C<T> x) { return x * x; }
  static auto Lower(const auto& x) { return x * x; }
  static auto Gradient(const auto& g) { return g.x * 2 * g.dy; }
};

struct SqrtOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Sqrt";
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return std::sqrt(x); }
  static auto Lower(const auto& x) { return Sqrt(x); }
  static auto Gradient(const auto& g) { return SqrtGrad(g.y, g.dy); }
};

struct RsqrtOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Rsqrt";
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return 1 / std::sqrt(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.rsqrt", x); }
  static auto Gradient(const auto& g) { return RsqrtGrad(g.y, g.dy); }
};

struct ExpOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Exp";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return std::exp(x); }
  static auto Lower(const auto& x) { return Exp(x); }
  static auto Gradient(const auto& g) { return g.dy * g.y; }
};

struct LogOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Log";
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return std::log(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.log", x); }
  static auto Gradient(const auto& g) { return g.dy / g.x; }
};

struct TanhOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Tanh";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return std::tanh(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.tanh", x); }
  // 1 - y^2 would be 0 as soon as y rounds to 1.
  static auto Gradient(const auto& g) { return Sigmoid(g.x * 2) * Sigmoid(g.x * -2) * 4 * g.dy; }
};

struct SigmoidOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Sigmoid";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return 1 / (1 + std::exp(-x)); }
  static auto Lower(const auto& x) { return 1 / (1 + Exp(-x)); }
  // 1 - y would be 0 as soon as y rounds to 1.
  static auto Gradient(const auto& g) { return Sigmoid(-g.x) * g.y * g.dy; }
};

struct ErfOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Erf";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return std::erf(x); }
  static auto Lower(const auto& x) { return SaturatedErf(x); }
  static auto Gradient(const auto& g) { return Exp(-Square(g.x)) * M_2_SQRTPI * g.dy; }
};

struct GeluOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Gelu";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  TESSERA_APPLY(C<T> x) { return x / 2 * (1 + std::erf(x * C<T>(M_SQRT1_2))); }
  static auto Lower(const auto& x) { return x / 2 * (1 + SaturatedErf(x * M_SQRT1_2)); }
  static auto Gradient(const auto& g) {
    auto density = Exp(Square(g.x) * -0.5) * (std::numbers::inv_sqrtpi * M_SQRT1_2);
    return ((Erf(g.x * M_SQRT1_2) + 1) * 0.5 + std::move(density) * g.x) * g.dy;
  }
};

struct ReluOp : MapOp<1, kArithmeticTypes> {
  static constexpr std::string_view kName = "Relu";
  TESSERA_APPLY(C<T> x) { return x <= 0 ? C<T>(0) : x; }  // In this order, NaN stays.
  static auto Lower(const auto& x) { return Select(x <= 0, 0, x); }
  static auto Gradient(const auto& g) { return ReluGrad(g.y, g.dy); }
};

struct IsFiniteOp : PredicateOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "IsFinite";
  TESSERA_APPLY(C<T> x) { return std::abs(x) <= std::numeric_limits<C<T>>::max(); }
  static auto Lower(const auto& x) { return Abs(x) < HighestLike(x); }
};

struct LogicalNotOp : PredicateOp<1, kBoolType> {
  static constexpr std::string_view kName = "LogicalNot";
  TESSERA_APPLY(bool x) { return !x; }
  static auto Lower(const auto& x) { return !x; }
};

}  // namespace tessera::internal
