// Quantization operators. Integer products run on the float32 kernels; see ExactIntegerSums.
#include <algorithm>
#include <bit>

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

constexpr DTypeSet kByteTypes = {DType::kUInt8, DType::kInt8};

// Makes a scale or a zero point broadcastable to `over`. `x` holds one number for the whole tensor,
// one for each index of the axis, or one for each `block` indices of it.
absl::StatusOr<Tensor> BroadcastQuantParam(const Tensor& x, const Shape& over, int64_t given_axis,
                                           int64_t block = 0) {
  if (x.shape().num_elements() == 1) return Reshaped(x, {});
  TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given_axis, over.rank()));
  if (block > 0) return Gather(x, FloorDiv(Range(0, over[axis], 1, DType::kInt64), block), axis);
  return x.shape().rank() == 1 ? AlongAxis(x, axis, over.rank()) : x;
}

absl::StatusOr<Tensor> BroadcastQuantInput(const Node& n, size_t i) {
  return BroadcastQuantParam(n[i], n.shape(), n.Int("axis", 1), n.Int("block_size"));
}

// `zero_point` may be null.
Tensor Quantized(const Tensor& scaled, const Tensor& zero_point, DType dtype) {
  Tensor level = Round(Widen(scaled));
  if (!zero_point.is_null()) level = level + Cast(zero_point, level.dtype());
  const int lowest = dtype == DType::kInt8 ? -128 : 0;
  return Cast(ClipByValue(std::move(level), lowest, lowest + 255), dtype);
}

Result LowerQuantize(const Node& n) {
  const DType dtype = n.has(2) ? n.dtype(2) : n.Type("output_dtype", DType::kUInt8);
  if (!kByteTypes.contains(dtype)) {
    return Invalid("it would give ", DTypeName(dtype), ". Quantize to int8 or uint8.");
  }
  TESSERA_ASSIGN_OR_RETURN(const Tensor scale, BroadcastQuantInput(n, 1));
  TESSERA_ASSIGN_OR_RETURN(const Tensor zero_point,
                           n.has(2) ? BroadcastQuantInput(n, 2) : Tensor());
  const DType precision = n.Type("precision", scale.dtype());
  return Quantized(Cast(n[0], precision) / Cast(scale, precision), zero_point, dtype);
}

Result LowerDequantize(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor scale, BroadcastQuantInput(n, 1));
  Tensor level = Cast(n[0], DType::kFloat32);
  if (n.has(2)) {
    TESSERA_ASSIGN_OR_RETURN(const Tensor zero_point, BroadcastQuantInput(n, 2));
    level = std::move(level) - Cast(zero_point, DType::kFloat32);
  }
  return CastIfNeeded(std::move(level) * Widen(scale), n.Type("output_dtype", scale.dtype()));
}

Result LowerDynamicQuantize(const Node& n) {
  const Tensor x = n[0];
  const Tensor low = Minimum(Min(x), 0);
  const Tensor range = Maximum(Max(x), 0) - low;
  const Tensor scale = Select(Equal(range, 0), 1, range / 255);
  const Tensor zero_point = Quantized(-low / scale, {}, DType::kUInt8);
  return {Quantized(x / scale, zero_point, DType::kUInt8), scale, zero_point};
}

// Input `i` minus its zero point, as float32. A vector of zero points goes along `axis`.
absl::StatusOr<Tensor> SubtractZeroPoint(const Node& n, size_t i, size_t zero_point, int64_t axis) {
  TESSERA_RETURN_IF_ERROR(CheckDType(n[i], kByteTypes));
  Tensor levels = Cast(n[i], DType::kFloat32);
  if (!n.has(zero_point)) return levels;
  TESSERA_ASSIGN_OR_RETURN(const Tensor zero, BroadcastQuantParam(n[zero_point], n.shape(i), axis));
  return std::move(levels) - Cast(zero, DType::kFloat32);
}

// Returns `linear(x)` as int32, where each result sums `terms` products of integers in [-255, 255].
// A float32 sum is exact only below 2^24, so `x` is split into digits of a few bits, `linear` is
// applied to each digit, and the results are combined in int32.
Tensor ExactIntegerSums(Tensor x, int64_t terms, absl::FunctionRef<Tensor(const Tensor&)> linear) {
  const int bits = std::max(1, 16 - static_cast<int>(std::bit_width(static_cast<uint64_t>(terms))));
  Tensor sum;
  for (int shift = 0;; shift += bits) {
    const bool is_last = shift + bits >= 8;
    const Tensor rest = is_last ? Tensor() : Floor(x / (1 << bits));
    Tensor part = Cast(linear(is_last ? x : x - rest * (1 << bits)), DType::kInt32);
    sum = shift == 0 ? part : std::move(part) * (1 << shift) + sum;
    if (is_last) return sum;
    x = rest;
  }
}

// The input positions of an operator's two operands and of their zero points.
struct Positions {
  size_t a, a_zero, b, b_zero;
};
constexpr Positions kIntegerForm = {0, 2, 1, 3};
constexpr Positions kLinearForm = {0, 2, 3, 5};

absl::StatusOr<Tensor> IntegerProduct(const Node& n, Positions at) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor a, SubtractZeroPoint(n, at.a, at.a_zero, -2));
  TESSERA_ASSIGN_OR_RETURN(const Tensor b, SubtractZeroPoint(n, at.b, at.b_zero, -1));
  return ExactIntegerSums(a, a.shape()[-1],
                          [&](const Tensor& digits) { return ProductOf(digits, b); });
}

absl::StatusOr<Tensor> IntegerConvolution(const Node& n, Positions at) {
  const Shape& shape = n.shape(at.b);
  TESSERA_ASSIGN_OR_RETURN(const ConvOptions options, ConvOptionsOf(n, shape));
  TESSERA_ASSIGN_OR_RETURN(const Tensor x, SubtractZeroPoint(n, at.a, at.a_zero, 1));
  TESSERA_ASSIGN_OR_RETURN(const Tensor filter, SubtractZeroPoint(n, at.b, at.b_zero, 0));
  return ExactIntegerSums(x, shape.Product(1, shape.rank()),
                          [&](const Tensor& digits) { return Conv(digits, filter, options); });
}

template <absl::StatusOr<Tensor> (*kSums)(const Node&, Positions)>
Result IntegerSums(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(Tensor sums, kSums(n, kIntegerForm));
  return sums;
}

// Rescales and quantizes the sums. An operand's scale, if it is a vector, runs along `a_axis` or
// `b_axis` of the sums.
Result Requantized(const Node& n, const Tensor& sums, int64_t a_axis, int64_t b_axis) {
  TESSERA_RETURN_IF_ERROR(sums.status());
  TESSERA_ASSIGN_OR_RETURN(const Tensor a_scale,
                           BroadcastQuantParam(Widen(n[1]), sums.shape(), a_axis));
  TESSERA_ASSIGN_OR_RETURN(const Tensor b_scale,
                           BroadcastQuantParam(Widen(n[4]), sums.shape(), b_axis));
  const Tensor factor = a_scale * b_scale / Reshaped(Widen(n[6]), {});
  return Quantized(Cast(sums, DType::kFloat32) * factor, Reshaped(n[7], {}), n.dtype(7));
}

Result LowerQLinearMatMul(const Node& n) {
  // The specification saturates an int8 result, but ONNX's own cases let it wrap around.
  if (n.dtype(7) == DType::kInt8) {
    return Error(absl::StatusCode::kUnimplemented,
                 "it would give int8. Quantize to uint8, or in the QDQ format.");
  }
  TESSERA_ASSIGN_OR_RETURN(const Tensor sums, IntegerProduct(n, kLinearForm));
  return Requantized(n, sums, -2, -1);
}

Result LowerQLinearConv(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor sums, IntegerConvolution(n, kLinearForm));
  return Requantized(n, n.has(8) ? sums + AlongAxis(n[8], 1, n.rank()) : sums, 1, 1);
}

}  // namespace

Operators QuantizedOperators() {
  Operators operators = {
      {"ConvInteger", IntegerSums<IntegerConvolution>, {2, 4}, ConvAttributes()},
      {"DequantizeLinear",
       LowerDequantize,
       {2, 3},
       {IntAttr("axis"), IntAttr("block_size"), TypeAttr("output_dtype")}},
      {.name = "DynamicQuantizeLinear", .lower = LowerDynamicQuantize, .most_outputs = 3},
      {"MatMulInteger", IntegerSums<IntegerProduct>, {2, 4}},
      {"QLinearConv", LowerQLinearConv, {8, 9}, ConvAttributes()},
      {"QLinearMatMul", LowerQLinearMatMul, {8}},
      {"QuantizeLinear",
       LowerQuantize,
       {2, 3},
       {IntAttr("axis"), IntAttr("block_size"), TypeAttr("output_dtype"), TypeAttr("precision"),
        IntAttr("saturate")}},
  };
  for (Operator& op : operators) op.is_quantized = true;
  return operators;
}

}  // namespace tessera::internal::onnx
