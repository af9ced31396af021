#include "tessera/device/stablehlo/arithmetic.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "tessera/device/stablehlo/arrays.h"

namespace tessera::internal::hlo {
namespace {

// The number's bytes as an element of `type`, in the low bytes of the result.
template <typename Number>
int64_t ElementBits(Type type, Number number) {
  if (!type.is_floating()) return static_cast<int64_t>(number);
  const DType dtype = type.bits == 64   ? DType::kFloat64
                      : type.bits == 32 ? DType::kFloat32
                      : type.is_bfloat  ? DType::kBFloat16
                                        : DType::kFloat16;
  int64_t bits = 0;
  VisitDType<kFloatingTypes>(dtype, [&]<typename T>(T) {
    const T element(static_cast<ComputeType<T>>(number));
    std::memcpy(&bits, &element, sizeof(element));
  });
  return bits;
}

// At least one of the terms is a value.
Values ToValues(const Term& a, const Term& b) {
  const Value& model =
      std::get<Value>(std::holds_alternative<Value>(a.content) ? a.content : b.content);
  return {ScalarLike(model, a), ScalarLike(model, b)};
}

Values BroadcastTogether(Values values) {
  Ints dims;
  for (const Value& value : values) {
    if (value.dims.size() > dims.size())
      dims.insert(dims.begin(), value.dims.size() - dims.size(), 1);
    for (size_t back = 1; back <= value.dims.size(); ++back) {
      int64_t& length = dims[dims.size() - back];
      if (length == 1) length = value.dims[value.dims.size() - back];
    }
  }
  for (Value& value : values) value = BroadcastTo(value, dims);
  return values;
}

}  // namespace

Value ToValue(Builder& builder, Type type, const Term& term) {
  if (const Value* value = std::get_if<Value>(&term.content)) return *value;
  const int64_t* whole = std::get_if<int64_t>(&term.content);
  const int64_t bits = whole != nullptr ? ElementBits(type, *whole)
                                        : ElementBits(type, std::get<double>(term.content));
  return builder.AddConstant({type}, &bits);
}

Value LowestLike(const Value& model) {
  if (model.type.is_floating()) return ScalarLike(model, -INFINITY);
  const bool is_signed = model.type.kind == DTypeKind::kSigned;
  return ScalarLike(model, is_signed ? uint64_t{1} << (model.type.bits - 1) : 0);
}

Value HighestLike(const Value& model) {
  return model.type.is_floating() ? ScalarLike(model, INFINITY) : !LowestLike(model);
}

Value Convert(const Value& x, Type type) {
  if (x.type == type) return x;
  if (type.is_bool()) return NotEqual(x, 0);
  return x.builder->Add({"stablehlo.convert", {x}, {{type, x.dims}}});
}

Value Bitcast(const Value& x, Type type) {
  return x.builder->Add({"stablehlo.bitcast_convert", {x}, {{type, x.dims}}});
}

Value Widen(const Value& x) {
  return x.type.is_floating() && x.type.bits == 16 ? Convert(x, DType::kFloat32) : x;
}

Value RoundTo(const Value& x, Type type) {
  if (x.type == type) return x;
  const int exponent_bits = type == DType::kFloat16 ? 5 : 8;
  const std::string attributes =
      absl::StrCat("exponent_bits = ", exponent_bits,
                   " : i32, mantissa_bits = ", type.bits - 1 - exponent_bits, " : i32");
  const Value rounded = x.builder->Add({"stablehlo.reduce_precision", {x}, {x}, attributes});
  if (type != DType::kFloat16) return rounded;
  // reduce_precision flushes float16's subnormal numbers to zero, so those are rounded separately,
  // to multiples of 2^-24.
  const Value subnormal = Unary("stablehlo.round_nearest_even", x * 0x1p24) * 0x1p-24;
  return Select(Abs(x) < 0x1p-14, subnormal, rounded);
}

Value SaturatedErf(const Value& x) {
  const int rounds_to_one_from = x.type == DType::kFloat64 ? 6 : 4;
  return Select(Abs(x) >= rounds_to_one_from, Unary("stablehlo.sign", x), Unary("chlo.erf", x));
}

Value OptimizationBarrier(const Value& x) { return Unary("stablehlo.optimization_barrier", x); }

Value Unary(std::string_view instruction, const Value& x) {
  return x.builder->Add({instruction, {x}, {x}});
}

Value Binary(std::string_view instruction, const Term& a, const Term& b) {
  const Values operands = BroadcastTogether(ToValues(a, b));
  return operands[0].builder->Add({instruction, operands, {operands[0]}});
}

Value Compare(std::string_view direction, const Term& a, const Term& b) {
  const Values operands = BroadcastTogether(ToValues(a, b));
  // The comparison's type is optional, but without it XLA compares constants as unsigned numbers.
  const Type type = operands[0].type;
  std::string_view comparison = "UNSIGNED";
  if (type.is_floating()) comparison = "FLOAT";
  if (type.kind == DTypeKind::kSigned) comparison = "SIGNED";
  const std::string attributes =
      absl::StrCat("comparison_direction = #stablehlo<comparison_direction ", direction,
                   ">, compare_type = #stablehlo<comparison_type ", comparison, ">");
  return operands[0].builder->Add(
      {"stablehlo.compare", operands, {{DType::kBool, operands[0].dims}}, attributes});
}

Value Select(const Value& condition, const Term& if_true, const Term& if_false) {
  const Values choices = ToValues(if_true, if_false);
  const Values operands = BroadcastTogether({condition, choices[0], choices[1]});
  return condition.builder->Add({"stablehlo.select", operands, {operands[1]}});
}

}  // namespace tessera::internal::hlo
