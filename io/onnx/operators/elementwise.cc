#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

template <Tensor (*kOp)(Operand)>
Result Unary(const Node& n) {
  return kOp(n[0]);
}

template <Tensor (*kOp)(const Tensor&)>
Result Activation(const Node& n) {
  return kOp(n[0]);
}

// Applies a binary op to two or more inputs, from left to right.
template <Tensor (*kOp)(Operand, Operand)>
Result Chain(const Node& n) {
  Tensor result = n[0];
  for (size_t i = 1; i < n.input_count(); ++i) result = kOp(std::move(result), n[i]);
  return result;
}

Result LowerAbs(const Node& n) { return n.dtype() == DType::kUInt8 ? n[0] : Abs(n[0]); }

Result LowerSign(const Node& n) {
  return n.dtype() == DType::kUInt8 ? Minimum(n[0], 1) : Sign(n[0]);
}

Result LowerReciprocal(const Node& n) { return 1 / n[0]; }

Result LowerDiv(const Node& n) {
  return kFloatingTypes.contains(n.dtype()) ? Div(n[0], n[1]) : TruncateDiv(n[0], n[1]);
}

Result LowerMod(const Node& n) {
  return n.Flag("fmod") ? TruncateMod(n[0], n[1]) : FloorMod(n[0], n[1]);
}

Result LowerPow(const Node& n) {
  // Models use Pow for squares and cubes, and multiplying is many times faster.
  if (n.is_known(1) && n.shape(1).rank() == 0) {
    const Tensor x = n[0];
    if (n.Numbers(1)[0] == 2) return Square(x);
    if (n.Numbers(1)[0] == 3) return Square(x) * x;
  }
  const bool is_fractional = kFloatingTypes.contains(n.dtype(1));
  const DType dtype =
      is_fractional && !kFloatingTypes.contains(n.dtype()) ? DType::kFloat64 : n.dtype();
  return CastIfNeeded(Pow(CastIfNeeded(n[0], dtype), CastIfNeeded(n[1], dtype)), n.dtype());
}

Result LowerMean(const Node& n) { return Chain<Add>(n).outputs[0] / n.input_count(); }

Result LowerWhere(const Node& n) { return Select(n[0], n[1], n[2]); }

Result LowerClip(const Node& n) {
  Tensor x = n[0];
  if (n.has(1)) x = Maximum(std::move(x), n[1]);
  if (n.has(2)) x = Minimum(std::move(x), n[2]);
  if (n.Has("min")) x = Maximum(std::move(x), n.Float("min", 0));
  if (n.Has("max")) x = Minimum(std::move(x), n.Float("max", 0));
  return x;
}

Result LowerIsInf(const Node& n) {
  const Tensor x = n[0];
  const Tensor is_wanted =
      Select(x > 0, n.Flag("detect_positive", true), n.Flag("detect_negative", true));
  return LogicalAnd(IsInf(x), is_wanted);
}

Result LowerCast(const Node& n) { return Cast(n[0], n.Converted(n.Type("to", n.dtype()))); }

Result LowerCastLike(const Node& n) { return Cast(n[0], n.dtype(1)); }

Result LowerGelu(const Node& n) {
  return n.Text("approximate") == "tanh" ? GeluTanh(n[0]) : Gelu(n[0]);
}

Result LowerLeakyRelu(const Node& n) { return LeakyRelu(n[0], n.Float("alpha", 0.01)); }

Result LowerPRelu(const Node& n) {
  const Tensor x = n[0];
  return Select(x < 0, x * n[1], x);
}

Tensor ScaledElu(const Tensor& x, double alpha) { return Select(x > 0, x, Elu(x) * alpha); }

Result LowerElu(const Node& n) { return ScaledElu(n[0], n.Float("alpha", 1)); }

Result LowerSelu(const Node& n) {
  return ScaledElu(n[0], n.Float("alpha", 1.6732632423543772)) *
         n.Float("gamma", 1.0507009873554805);
}

Result LowerCelu(const Node& n) {
  const double alpha = n.Float("alpha", 1);
  const Tensor x = n[0];
  return Relu(x) + Minimum(Expm1(x / alpha) * alpha, 0);
}

Result LowerHardSigmoid(const Node& n) {
  return ClipByValue(n[0] * n.Float("alpha", 0.2) + n.Float("beta", 0.5), 0, 1);
}

Result LowerSwish(const Node& n) {
  const Tensor x = n[0];
  return Sigmoid(x * n.Float("alpha", 1)) * x;
}

Result LowerThresholdedRelu(const Node& n) {
  const Tensor x = n[0];
  return Select(x > n.Float("alpha", 1), x, 0);
}

Result LowerShrink(const Node& n) {
  const Tensor x = n[0];
  return Select(Abs(x) > n.Float("lambd", 0.5), x - Sign(x) * n.Float("bias", 0), 0);
}

Result LowerDropout(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const double ratio, n.Number(1, 0.5));
  TESSERA_ASSIGN_OR_RETURN(const double trains, n.Number(2));
  if (trains != 0 && ratio != 0) {
    return Error(absl::StatusCode::kUnimplemented,
                 "it is in training mode. Export the model for inference.");
  }
  const DType mask = n.opset() < 10 ? n.dtype() : DType::kBool;
  return {n[0], n.wants(1) ? Fill(n.shape(), true, mask) : Tensor()};
}

}  // namespace

Operators ElementwiseOperators() {
  constexpr Operator::Arity kAny = {1, Operator::kMany};
  // These attributes are accepted and ignored: they affect only types that tessera lacks.
  constexpr AttributeRule kSaturate = IntAttr("saturate");
  constexpr AttributeRule kRoundMode = TextAttr("round_mode");
  return {
      {"Abs", LowerAbs},
      {"Acos", Unary<Acos>},
      {"Acosh", Unary<Acosh>},
      {"Add", Chain<Add>, {2}},
      {"And", Chain<LogicalAnd>, {2}},
      {"Asin", Unary<Asin>},
      {"Asinh", Unary<Asinh>},
      {"Atan", Unary<Atan>},
      {"Atanh", Unary<Atanh>},
      {"Cast", LowerCast, {1}, {Required(TypeAttr("to")), kSaturate, kRoundMode}},
      {"CastLike", LowerCastLike, {2}, {kSaturate, kRoundMode}},
      {"Ceil", Unary<Ceil>},
      {"Celu", LowerCelu, {1}, {FloatAttr("alpha")}},
      {"Clip", LowerClip, {1, 3}, {FloatAttr("min"), FloatAttr("max")}},
      {"Cos", Unary<Cos>},
      {"Cosh", Unary<Cosh>},
      {"Div", LowerDiv, {2}},
      {.name = "Dropout",
       .lower = LowerDropout,
       .inputs = {1, 3},
       .attributes = {FloatAttr("ratio"), IntAttr("seed")},
       .read_inputs = {1, 2},
       .most_outputs = 2,
       .since = 7},
      {"Elu", LowerElu, {1}, {FloatAttr("alpha")}},
      {"Equal", Chain<Equal>, {2}},
      {"Erf", Unary<Erf>},
      {"Exp", Unary<Exp>},
      {"Floor", Unary<Floor>},
      {"Gelu", LowerGelu, {1}, {TextAttr("approximate", "none|tanh")}},
      {"Greater", Chain<Greater>, {2}},
      {"GreaterOrEqual", Chain<GreaterEqual>, {2}},
      {"HardSigmoid", LowerHardSigmoid, {1}, {FloatAttr("alpha"), FloatAttr("beta")}},
      {"HardSwish", Activation<HardSwish>},
      {"IsInf", LowerIsInf, {1}, {IntAttr("detect_negative"), IntAttr("detect_positive")}},
      {"IsNaN", Unary<IsNan>},
      {"LeakyRelu", LowerLeakyRelu, {1}, {FloatAttr("alpha")}},
      {"Less", Chain<Less>, {2}},
      {"LessOrEqual", Chain<LessEqual>, {2}},
      {"Log", Unary<Log>},
      {"Max", Chain<Maximum>, kAny},
      {"Mean", LowerMean, kAny},
      {"Min", Chain<Minimum>, kAny},
      {"Mish", Activation<Mish>},
      {"Mod", LowerMod, {2}, {IntAttr("fmod")}},
      {"Mul", Chain<Mul>, {2}},
      {"Neg", Unary<Neg>},
      {"Not", Unary<LogicalNot>},
      {"Or", Chain<LogicalOr>, {2}},
      {.name = "PRelu", .lower = LowerPRelu, .inputs = {2}, .since = 7},
      {"Pow", LowerPow, {2}},
      {"Reciprocal", LowerReciprocal},
      {"Relu", Unary<Relu>},
      {"Round", Unary<Round>},
      {"Selu", LowerSelu, {1}, {FloatAttr("alpha"), FloatAttr("gamma")}},
      {"Shrink", LowerShrink, {1}, {FloatAttr("bias"), FloatAttr("lambd")}},
      {"Sigmoid", Unary<Sigmoid>},
      {"Sign", LowerSign},
      {"Sin", Unary<Sin>},
      {"Sinh", Unary<Sinh>},
      {"Softplus", Unary<Softplus>},
      {"Softsign", Activation<Softsign>},
      {"Sqrt", Unary<Sqrt>},
      {"Sub", Chain<Sub>, {2}},
      {"Sum", Chain<Add>, kAny},
      {"Swish", LowerSwish, {1}, {FloatAttr("alpha")}},
      {"Tan", Unary<Tan>},
      {"Tanh", Unary<Tanh>},
      {"ThresholdedRelu", LowerThresholdedRelu, {1}, {FloatAttr("alpha")}},
      {"Where", LowerWhere, {3}},
      {"Xor", Chain<NotEqual>, {2}},
  };
}

}  // namespace tessera::internal::onnx
