// Comparisons and logic. map_op.h says how to add an op.
#pragma once

#include "tessera/ops/elementwise/map_op.h"

namespace tessera::internal {

#define TESSERA_LOGIC_OPS(X) \
  X(Equal) X(NotEqual) X(Less) X(LessEqual) X(Greater) X(GreaterEqual) X(LogicalAnd) X(LogicalOr)

struct EqualOp : PredicateOp<2, kEveryType> {
  static constexpr std::string_view kName = "Equal";
  TESSERA_APPLY(C<T> a, C<T> b) { return a == b; }
  static auto Lower(const auto& a, const auto& b) { return Equal(a, b); }
};

struct NotEqualOp : PredicateOp<2, kEveryType> {
  static constexpr std::string_view kName = "NotEqual";
  TESSERA_APPLY(C<T> a, C<T> b) { return a != b; }
  static auto Lower(const auto& a, const auto& b) { return NotEqual(a, b); }
};

struct LessOp : PredicateOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "Less";
  TESSERA_APPLY(C<T> a, C<T> b) { return a < b; }
  static auto Lower(const auto& a, const auto& b) { return a < b; }
};

struct LessEqualOp : PredicateOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "LessEqual";
  TESSERA_APPLY(C<T> a, C<T> b) { return a <= b; }
  static auto Lower(const auto& a, const auto& b) { return a <= b; }
};

struct GreaterOp : PredicateOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "Greater";
  TESSERA_APPLY(C<T> a, C<T> b) { return a > b; }
  static auto Lower(const auto& a, const auto& b) { return a > b; }
};

struct GreaterEqualOp : PredicateOp<2, kArithmeticTypes> {
  static constexpr std::string_view kName = "GreaterEqual";
  TESSERA_APPLY(C<T> a, C<T> b) { return a >= b; }
  static auto Lower(const auto& a, const auto& b) { return a >= b; }
};

struct LogicalAndOp : PredicateOp<2, kBoolType> {
  static constexpr std::string_view kName = "LogicalAnd";
  TESSERA_APPLY(bool a, bool b) { return a & b; }
  static auto Lower(const auto& a, const auto& b) { return a & b; }
};

struct LogicalOrOp : PredicateOp<2, kBoolType> {
  static constexpr std::string_view kName = "LogicalOr";
  TESSERA_APPLY(bool a, bool b) { return a | b; }
  static auto Lower(const auto& a, const auto& b) { return a | b; }
};

struct SelectOp : MapOp<3, kEveryType> {
  static constexpr std::string_view kName = "SelectV2";
  template <typename T>
  using FirstIn = bool;
  TESSERA_APPLY(bool condition, C<T> a, C<T> b) { return condition ? a : b; }
  static auto Lower(const auto& condition, const auto& a, const auto& b) {
    return Select(condition, a, b);
  }
  static auto GradientOfA(const auto& g) { return Select(g.x, g.dy, 0); }
  static auto GradientOfB(const auto& g) { return Select(g.x, 0, g.dy); }
};

}  // namespace tessera::internal
