// The elementwise ops. The CPU loop and the CUDA kernel both instantiate `Apply`, where T is the
// stored type and C<T> the type to compute in. Gradients are defined in
// ops/elementwise_gradients.cc.
#pragma once

#include <cmath>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tessera/runtime/kernel.h"

namespace tessera {
class Tensor;
struct GradientContext;
}  // namespace tessera

namespace tessera::internal {

template <typename T>
using C = ComputeType<T>;
using GradientRule = std::vector<Tensor>(const GradientContext&);

template <int kInputs, DTypeSet kTypes>
struct MapOp {
  static constexpr int kArity = kInputs;
  static constexpr DTypeSet kDTypes = kTypes;
  // If not empty, Apply takes a FaultSink too.
  static constexpr std::string_view kFault{};
  template <typename T>
  using Out = T;
  template <typename T>
  using FirstIn = T;
};

template <int kInputs, DTypeSet kTypes>
struct PredicateOp : MapOp<kInputs, kTypes> {
  template <typename T>
  using Out = bool;
};

#define TESSERA_APPLY(...) \
  template <typename T>    \
  TESSERA_HOST_DEVICE static auto Apply(__VA_ARGS__)

inline constexpr DTypeSet kBoolType = {DType::kBool};

struct NegOp : MapOp<1, kSignedTypes> {
  static constexpr std::string_view kName = "Neg";
  TESSERA_APPLY(C<T> x) { return -x; }
  static GradientRule Gradient;
};

struct AbsOp : MapOp<1, kSignedTypes> {
  static constexpr std::string_view kName = "Abs";
  TESSERA_APPLY(C<T> x) { return std::abs(x); }
  static GradientRule Gradient;
};

struct SquareOp : MapOp<1, kNumericTypes> {
  static constexpr std::string_view kName = "Square";
  TESSERA_APPLY(C<T> x) { return x * x; }
  static GradientRule Gradient;
};

struct SqrtOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Sqrt";
  TESSERA_APPLY(C<T> x) { return std::sqrt(x); }
  static GradientRule Gradient;
};

struct RsqrtOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Rsqrt";
  TESSERA_APPLY(C<T> x) { return 1 / std::sqrt(x); }
  static GradientRule Gradient;
};

struct ExpOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Exp";
  TESSERA_APPLY(C<T> x) { return std::exp(x); }
  static GradientRule Gradient;
};

struct LogOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Log";
  TESSERA_APPLY(C<T> x) { return std::log(x); }
  static GradientRule Gradient;
};

struct TanhOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Tanh";
  TESSERA_APPLY(C<T> x) { return std::tanh(x); }
  static GradientRule Gradient;
};

struct SigmoidOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Sigmoid";
  TESSERA_APPLY(C<T> x) { return 1 / (1 + std::exp(-x)); }
  static GradientRule Gradient;
};

struct ErfOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Erf";
  TESSERA_APPLY(C<T> x) { return std::erf(x); }
  static GradientRule Gradient;
};

struct GeluOp : MapOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "Gelu";
  TESSERA_APPLY(C<T> x) { return x / 2 * (1 + std::erf(x * C<T>(M_SQRT1_2))); }
  static GradientRule Gradient;
};

struct ReluOp : MapOp<1, kNumericTypes> {
  static constexpr std::string_view kName = "Relu";
  TESSERA_APPLY(C<T> x) { return x <= 0 ? C<T>(0) : x; }  // In this order, NaN stays.
  static GradientRule Gradient;
};

struct IsFiniteOp : PredicateOp<1, kFloatingTypes> {
  static constexpr std::string_view kName = "IsFinite";
  TESSERA_APPLY(C<T> x) { return std::abs(x) <= std::numeric_limits<C<T>>::max(); }
};

struct LogicalNotOp : PredicateOp<1, kBoolType> {
  static constexpr std::string_view kName = "LogicalNot";
  TESSERA_APPLY(bool x) { return !x; }
};

struct AddOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "AddV2";
  TESSERA_APPLY(C<T> a, C<T> b) { return a + b; }
  static GradientRule Gradient;
};

struct SubOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "Sub";
  TESSERA_APPLY(C<T> a, C<T> b) { return a - b; }
  static GradientRule Gradient;
};

struct MulOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "Mul";
  TESSERA_APPLY(C<T> a, C<T> b) { return a * b; }
  static GradientRule Gradient;
};

struct DivOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "RealDiv";
  TESSERA_APPLY(C<T> a, C<T> b) { return a / b; }
  static GradientRule Gradient;
};

// The quotient rounded down, and the remainder with the divisor's sign.
template <typename T>
TESSERA_HOST_DEVICE std::pair<T, T> FloorDivide(T a, T b, const FaultSink& fault) {
  if (b == 0) return fault.Report(a), std::pair<T, T>();
  if constexpr (std::is_signed_v<T>) {
    // The lowest integer over -1 traps on x86.
    if (b == -1) return {static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a)), T{0}};
    if (a % b != 0 && (a < 0) != (b < 0)) return {a / b - 1, a % b + b};
  }
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

inline constexpr std::string_view kDivisionFault =
    "integer division of $0 by zero. Mask out the zeros with Select, or Cast to a floating type.";

struct FloorDivOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "FloorDiv";
  static constexpr std::string_view kFault = kDivisionFault;
  TESSERA_APPLY(C<T> a, C<T> b, const FaultSink& fault) {
    if constexpr (std::is_integral_v<T>) {
      return FloorDivide(a, b, fault).first;
    } else {
      return std::floor(C<T>(T(a / b)));  // TensorFlow rounds the quotient to T first.
    }
  }
};

struct FloorModOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "FloorMod";
  static constexpr std::string_view kFault = kDivisionFault;
  TESSERA_APPLY(C<T> a, C<T> b, const FaultSink& fault) {
    if constexpr (std::is_integral_v<T>) {
      return FloorDivide(a, b, fault).second;
    } else {
      const C<T> rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
  }
  static GradientRule Gradient;
};

struct PowOp : MapOp<2, kSignedTypes> {
  static constexpr std::string_view kName = "Pow";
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
  static GradientRule Gradient;
};

struct MaximumOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "Maximum";
  TESSERA_APPLY(C<T> a, C<T> b) { return (a > b) | IsNan(a) ? a : b; }
  static GradientRule Gradient;
};

struct MinimumOp : MapOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "Minimum";
  TESSERA_APPLY(C<T> a, C<T> b) { return (a < b) | IsNan(a) ? a : b; }
  static GradientRule Gradient;
};

struct SquaredDifferenceOp : MapOp<2, kSignedTypes> {
  static constexpr std::string_view kName = "SquaredDifference";
  TESSERA_APPLY(C<T> a, C<T> b) { return (a - b) * (a - b); }
  static GradientRule Gradient;
};

// These three take a result and its gradient. No gradient means none, even beside a NaN result.
struct ReluGradOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "ReluGrad";
  TESSERA_APPLY(C<T> y, C<T> dy) { return y > 0 ? dy : 0; }
  static GradientRule Gradient;
};

struct SqrtGradOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "SqrtGrad";
  TESSERA_APPLY(C<T> y, C<T> dy) { return dy == 0 ? 0 : dy / (2 * y); }
  static GradientRule Gradient;
};

struct RsqrtGradOp : MapOp<2, kFloatingTypes> {
  static constexpr std::string_view kName = "RsqrtGrad";
  TESSERA_APPLY(C<T> y, C<T> dy) { return dy == 0 ? 0 : dy * y * (y * y) / -2; }
  static GradientRule Gradient;
};

struct EqualOp : PredicateOp<2, kAllTypes> {
  static constexpr std::string_view kName = "Equal";
  TESSERA_APPLY(C<T> a, C<T> b) { return a == b; }
};

struct NotEqualOp : PredicateOp<2, kAllTypes> {
  static constexpr std::string_view kName = "NotEqual";
  TESSERA_APPLY(C<T> a, C<T> b) { return a != b; }
};

struct LessOp : PredicateOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "Less";
  TESSERA_APPLY(C<T> a, C<T> b) { return a < b; }
};

struct LessEqualOp : PredicateOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "LessEqual";
  TESSERA_APPLY(C<T> a, C<T> b) { return a <= b; }
};

struct GreaterOp : PredicateOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "Greater";
  TESSERA_APPLY(C<T> a, C<T> b) { return a > b; }
};

struct GreaterEqualOp : PredicateOp<2, kNumericTypes> {
  static constexpr std::string_view kName = "GreaterEqual";
  TESSERA_APPLY(C<T> a, C<T> b) { return a >= b; }
};

struct LogicalAndOp : PredicateOp<2, kBoolType> {
  static constexpr std::string_view kName = "LogicalAnd";
  TESSERA_APPLY(bool a, bool b) { return a & b; }
};

struct LogicalOrOp : PredicateOp<2, kBoolType> {
  static constexpr std::string_view kName = "LogicalOr";
  TESSERA_APPLY(bool a, bool b) { return a | b; }
};

struct SelectOp : MapOp<3, kAllTypes> {
  static constexpr std::string_view kName = "SelectV2";
  template <typename T>
  using FirstIn = bool;
  TESSERA_APPLY(bool condition, C<T> a, C<T> b) { return condition ? a : b; }
  static GradientRule Gradient;
};

template <typename To>
struct CastOp : MapOp<1, kAllTypes> {
  template <typename T>
  using Out = To;
  TESSERA_APPLY(C<T> x) {
    if constexpr (std::is_same_v<To, bool>) {
      return x != 0;
    } else if constexpr (std::is_floating_point_v<C<T>> && std::is_integral_v<To>) {
      // C++ leaves these cases undefined; here NaN gives 0 and the rest saturate.
      using Wide = std::conditional_t<std::is_same_v<To, uint8_t>, int32_t, To>;
      constexpr Wide kLowest = std::numeric_limits<Wide>::lowest();
      constexpr auto kEdge = -static_cast<C<T>>(kLowest);
      return IsNan(x) ? 0 : x >= kEdge ? ~kLowest : x <= -kEdge ? kLowest : static_cast<Wide>(x);
    } else {
      return static_cast<C<To>>(x);
    }
  }
};

#undef TESSERA_APPLY

template <typename... Ops>
struct OpList {
  static constexpr int kSize = sizeof...(Ops);
  // kSize if `Op` is not in the list.
  template <typename Op>
  static constexpr int kIndexOf = [] {
    int index = 0;
    static_cast<void>(((std::is_same_v<Op, Ops> ? false : ++index) && ...));
    return index;
  }();
};

// Each list is compiled on its own.
using UnaryOps = OpList<NegOp, AbsOp, SquareOp, SqrtOp, RsqrtOp, ExpOp, LogOp, TanhOp, SigmoidOp,
                        ErfOp, GeluOp, ReluOp, IsFiniteOp, LogicalNotOp>;
using ArithmeticOps = OpList<AddOp, SubOp, MulOp, DivOp, FloorDivOp, FloorModOp, PowOp, MaximumOp,
                             MinimumOp, SquaredDifferenceOp, ReluGradOp, SqrtGradOp, RsqrtGradOp>;
using LogicOps = OpList<EqualOp, NotEqualOp, LessOp, LessEqualOp, GreaterOp, GreaterEqualOp,
                        LogicalAndOp, LogicalOrOp, SelectOp>;
// In the order of DType.
using CastOps = OpList<CastOp<float>, CastOp<double>, CastOp<Float16>, CastOp<BFloat16>,
                       CastOp<int32_t>, CastOp<int64_t>, CastOp<uint8_t>, CastOp<bool>>;

// An op at one dtype, which is that of its last input.
template <typename Op, typename T>
struct Mapped {
  static constexpr bool kMayFault = !Op::kFault.empty();
  using Out = typename Op::template Out<T>;
  template <int kInput>
  using In = std::conditional_t<kInput == 0, typename Op::template FirstIn<T>, T>;

  template <typename... Inputs>
  TESSERA_HOST_DEVICE static Out Apply(const FaultSink& fault, Inputs... x) {
    if constexpr (!kMayFault) {
      return static_cast<Out>(Op::template Apply<T>(x...));
    } else {
      return static_cast<Out>(Op::template Apply<T>(x..., fault));
    }
  }
};

// A backend's function for each op of a list and each dtype. `Backend::For<Op, T>` gives one.
template <typename Backend, typename List>
struct MapTable;

template <typename Backend, typename... Ops>
struct MapTable<Backend, OpList<Ops...>> {
  using Function = typename Backend::Function;

  template <typename Op, typename T>
  static constexpr Function Entry() {
    if constexpr (Op::kDTypes.contains(*kDTypeOf<T>)) {
      return Backend::template For<Op, T>();
    } else {
      return nullptr;
    }
  }

  static constexpr Function kEntries[sizeof...(Ops)][kDTypeCount] = {
      {Entry<Ops, float>(), Entry<Ops, double>(), Entry<Ops, Float16>(), Entry<Ops, BFloat16>(),
       Entry<Ops, int32_t>(), Entry<Ops, int64_t>(), Entry<Ops, uint8_t>(), Entry<Ops, bool>()}...};
};

}  // namespace tessera::internal
