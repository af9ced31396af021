// Trigonometry, rounding and the like. map_op.h says how to add an op.
#pragma once

#include "tessera/ops/elementwise/arithmetic.h"
#include "tessera/ops/elementwise/map_op.h"

namespace tessera::internal {

// clang-format off
#define TESSERA_UNARY_MATH_OPS(X)                                                      \
  X(Sin) X(Cos) X(Tan) X(Asin) X(Acos) X(Atan) X(Sinh) X(Cosh) X(Asinh) X(Acosh)       \
  X(Atanh) X(Log1p) X(Expm1) X(Softplus) X(Elu) X(Floor) X(Ceil) X(Round) X(Sign)      \
  X(IsNan) X(IsInf)
// clang-format on
#define TESSERA_BINARY_MATH_OPS(X) X(Atan2) X(TruncateDiv) X(TruncateMod)

template <int kInputs>
struct TranscendentalOp : MapOp<kInputs, kFloatingTypes> {
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
};

struct SinOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Sin";
  TESSERA_APPLY(C<T> x) { return std::sin(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.sine", x); }
  static auto Gradient(const auto& g) { return Cos(g.x) * g.dy; }
};

struct CosOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Cos";
  TESSERA_APPLY(C<T> x) { return std::cos(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.cosine", x); }
  static auto Gradient(const auto& g) { return -Sin(g.x) * g.dy; }
};

struct TanOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Tan";
  TESSERA_APPLY(C<T> x) { return std::tan(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.tan", x); }
  static auto Gradient(const auto& g) { return (Square(g.y) + 1) * g.dy; }
};

struct AsinOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Asin";
  TESSERA_APPLY(C<T> x) { return std::asin(x); }
  static auto Lower(const auto& x) { return Unary("chlo.asin", x); }
  static auto Gradient(const auto& g) { return Rsqrt((1 - g.x) * (1 + g.x)) * g.dy; }
};

struct AcosOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Acos";
  TESSERA_APPLY(C<T> x) { return std::acos(x); }
  static auto Lower(const auto& x) { return Unary("chlo.acos", x); }
  static auto Gradient(const auto& g) { return -AsinOp::Gradient(g); }
};

struct AtanOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Atan";
  TESSERA_APPLY(C<T> x) { return std::atan(x); }
  static auto Lower(const auto& x) { return Unary("chlo.atan", x); }
  static auto Gradient(const auto& g) { return g.dy / (Square(g.x) + 1); }
};

struct Atan2Op : TranscendentalOp<2> {
  static constexpr std::string_view kName = "Atan2";
  TESSERA_APPLY(C<T> a, C<T> b) { return std::atan2(a, b); }
  static auto Lower(const auto& a, const auto& b) { return Binary("stablehlo.atan2", a, b); }
  static auto GradientOfA(const auto& g) { return g.b / (Square(g.a) + Square(g.b)) * g.dy; }
  static auto GradientOfB(const auto& g) { return -g.a / (Square(g.a) + Square(g.b)) * g.dy; }
};

struct SinhOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Sinh";
  TESSERA_APPLY(C<T> x) { return std::sinh(x); }
  static auto Lower(const auto& x) { return Unary("chlo.sinh", x); }
  static auto Gradient(const auto& g) { return Cosh(g.x) * g.dy; }
};

struct CoshOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Cosh";
  TESSERA_APPLY(C<T> x) { return std::cosh(x); }
  static auto Lower(const auto& x) { return Unary("chlo.cosh", x); }
  static auto Gradient(const auto& g) { return Sinh(g.x) * g.dy; }
};

struct AsinhOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Asinh";
  TESSERA_APPLY(C<T> x) { return std::asinh(x); }
  static auto Lower(const auto& x) { return Unary("chlo.asinh", x); }
  static auto Gradient(const auto& g) { return g.dy / Cosh(g.y); }
};

struct AcoshOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Acosh";
  TESSERA_APPLY(C<T> x) { return std::acosh(x); }
  static auto Lower(const auto& x) { return Unary("chlo.acosh", x); }
  static auto Gradient(const auto& g) { return g.dy / Sinh(g.y); }
};

struct AtanhOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Atanh";
  TESSERA_APPLY(C<T> x) { return std::atanh(x); }
  static auto Lower(const auto& x) { return Unary("chlo.atanh", x); }
  static auto Gradient(const auto& g) { return g.dy / ((1 - g.x) * (1 + g.x)); }
};

struct Log1pOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Log1p";
  TESSERA_APPLY(C<T> x) { return std::log1p(x); }
  static auto Lower(const auto& x) { return Log1p(x); }
  static auto Gradient(const auto& g) { return g.dy / (g.x + 1); }
};

struct Expm1Op : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Expm1";
  TESSERA_APPLY(C<T> x) { return std::expm1(x); }
  static auto Lower(const auto& x) { return Expm1(x); }
  static auto Gradient(const auto& g) { return Exp(g.x) * g.dy; }
};

struct SoftplusOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Softplus";
  TESSERA_APPLY(C<T> x) { return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))); }
  static auto Lower(const auto& x) { return Select(x > 0, x, 0) + Log1p(Exp(-Abs(x))); }
  static auto Gradient(const auto& g) { return Sigmoid(g.x) * g.dy; }
};

struct EluOp : TranscendentalOp<1> {
  static constexpr std::string_view kName = "Elu";
  TESSERA_APPLY(C<T> x) { return x > 0 ? x : std::expm1(x); }
  static auto Lower(const auto& x) { return Select(x > 0, x, Expm1(x)); }
  static auto Gradient(const auto& g) { return Exp(Minimum(g.x, 0)) * g.dy; }
};

struct FloorOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Floor";
  TESSERA_APPLY(C<T> x) { return std::floor(x); }
  static auto Lower(const auto& x) { return Floor(x); }
};

struct CeilOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Ceil";
  TESSERA_APPLY(C<T> x) { return std::ceil(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.ceil", x); }
};

struct RoundOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Round";
  TESSERA_APPLY(C<T> x) { return std::rint(x); }
  static auto Lower(const auto& x) { return Unary("stablehlo.round_nearest_even", x); }
};

struct SignOp : MapOp<1, kSignedArithmeticTypes> {
  static constexpr std::string_view kName = "Sign";
  TESSERA_APPLY(C<T> x) {
    if (x > 0) return C<T>(1);
    return x < 0 ? C<T>(-1) : x;  // Zero and NaN stay.
  }
  static auto Lower(const auto& x) { return Unary("stablehlo.sign", x); }
};

struct IsNanOp : PredicateOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "IsNan";
  TESSERA_APPLY(C<T> x) { return IsNan(x); }
  static auto Lower(const auto& x) { return IsNan(x); }
};

struct IsInfOp : PredicateOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "IsInf";
  TESSERA_APPLY(C<T> x) { return std::abs(x) > std::numeric_limits<C<T>>::max(); }
  static auto Lower(const auto& x) { return Equal(Abs(x), HighestLike(x)); }
};

// Division by 0 and by -1 can trap, and rounding makes no difference to them.
template <typename T>
TESSERA_HOST_DEVICE std::pair<T, T> TruncateDivide(T a, T b, const FaultSink& fault) {
  if (b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1))) return FloorDivide(a, b, fault);
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

struct TruncateDivOp : MapOp<2, kIntegerTypes> {
  static constexpr std::string_view kName = "TruncateDiv";
  static constexpr std::string_view kFault = kDivisionFault;
  TESSERA_APPLY(C<T> a, C<T> b, const FaultSink& fault) {
    return TruncateDivide(a, b, fault).first;
  }
  static auto Lower(const auto& a, const auto& b, const auto& c) {
    return TruncatedQuotient(a, b, c);
  }
};

struct TruncateModOp : MapOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "TruncateMod";
  static constexpr bool kWidensGradient = true;
  static constexpr bool kIsExpensive = true;
  static constexpr std::string_view kFault = kDivisionFault;
  TESSERA_APPLY(C<T> a, C<T> b, const FaultSink& fault) {
    if constexpr (std::is_integral_v<T>) {
      return TruncateDivide(a, b, fault).second;
    } else {
      return std::fmod(a, b);
    }
  }
  static auto Lower(const auto& a, const auto& b, const auto& c) {
    return TruncatedRemainder(a, b, c);
  }
  static auto GradientOfA(const auto& g) { return g.dy; }
  static auto GradientOfB(const auto& g) { return Round((g.y - g.a) / g.b) * g.dy; }
};

}  // namespace tessera::internal
