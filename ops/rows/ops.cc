// Ops that normalize each row of the last axis.
#include "tessera/ops/rows/ops.h"

#include <cmath>

#include "tessera/ops/define.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/rows/kernels.h"
#include "tessera/ops/rows/lowering.h"
#include "tessera/ops/shape_rules.h"

namespace tessera {
namespace internal {
namespace {

absl::Status InferRows(ShapeContext& c) {
  TESSERA_RETURN_IF_ERROR(CheckAxis(-1, c.input(0).shape.rank()).status());
  return SameAsInput(c);
}

Tensor SoftmaxBackward(const Tensor& softmax, const Tensor& dy) {
  return (dy - Sum(dy * softmax, {-1}, true)) * softmax;
}

// Returns the forward result of `op`. A half-precision result is recomputed in float32, because it
// is too coarse for the subtractions in the gradient.
Tensor WideResult(const GradientContext& c, Tensor (*op)(const Tensor&)) {
  return IsHalf(c.outputs[0].dtype()) ? op(Widen(c.inputs[0])) : c.outputs[0];
}

struct SoftmaxOp : BuiltInOp {
  static constexpr OpDef kDef = {.name = "Softmax", .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, Params) { return InferRows(c); }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    return Rows(target, {RowOp::kSoftmax}, c);
  }
  static hlo::Value Lower(const Lowering& c, Params) { return hlo::LowerSoftmax(c.input(0)); }
  static Gradients Gradient(const GradientContext& c, Params) {
    const DType dtype = c.dy().dtype();
    return {CastIfNeeded(SoftmaxBackward(WideResult(c, Softmax), Widen(c.dy())), dtype)};
  }
};

struct LogSoftmaxOp : BuiltInOp {
  static constexpr OpDef kDef = {.name = "LogSoftmax", .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, Params) { return InferRows(c); }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    return Rows(target, {RowOp::kLogSoftmax}, c);
  }
  static hlo::Value Lower(const Lowering& c, Params) { return hlo::LowerLogSoftmax(c.input(0)); }
  static Gradients Gradient(const GradientContext& c, Params) {
    const Tensor dy = Widen(c.dy());
    const Tensor gradient = dy - Exp(WideResult(c, LogSoftmax)) * Sum(dy, {-1}, true);
    return {CastIfNeeded(gradient, c.dy().dtype())};
  }
};

// The outputs are the loss, and the derivative of the loss with respect to the logits.
template <bool kIgnoresLabel>
struct CrossEntropyOp : BuiltInOp {
  static constexpr OpDef kDef = {
      .name = "SparseSoftmaxCrossEntropyWithLogits",
      .min_inputs = 2,
      .outputs = 2,
      .dtypes = kFloatingTypes,
      .fault_message =
          "the label $0 is outside [0, $1). Number the classes from 0, and give the logits a "
          "column for each."};

  static absl::Status Infer(ShapeContext& c, Params) {
    const Shape& logits = c.input(0).shape;
    TESSERA_RETURN_IF_ERROR(CheckIndices(c.input(1)));
    if (logits.rank() != 2 || logits[1] == 0 || c.input(1).shape != Shape{logits[0]}) {
      return Invalid("the shapes do not match. Give [batch, classes] logits with at least one ",
                     "class, and [batch] labels.");
    }
    TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(0).dtype, {logits[0]}));
    return SameAsInput(c);
  }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    return Rows(target, {.op = RowOp::kCrossEntropy, .ignores_label = kIgnoresLabel}, c);
  }
  static hlo::Values Lower(const Lowering& c, Params) {
    return hlo::LowerCrossEntropy(c, kIgnoresLabel);
  }
  static Gradients Gradient(const GradientContext& c, Params) {
    Tensor gradient;
    if (!c.dy().is_null()) gradient = ExpandDims(c.dy(), -1) * c.outputs[1];
    if (c.upstream[1].is_null()) return {gradient};
    const Tensor second_order = SoftmaxBackward(Softmax(c.inputs[0]), c.upstream[1]);
    return {gradient.is_null() ? second_order : gradient + second_order};
  }
};

struct LayerNormOp : BuiltInOp {
  struct Params {
    double epsilon;
  };
  static constexpr AttrDef kAttrs[] = {{"epsilon", AttrKind::kFloat, true}};
  static constexpr OpDef kDef = {
      .name = "LayerNorm", .min_inputs = 3, .attrs = kAttrs, .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
    const Shape row = {c.input(0).shape[-1]};
    if (c.input(1).shape != row || c.input(2).shape != row) {
      return Invalid("the scale or the offset does not match. Give both the shape ", row.ToString(),
                     ".");
    }
    if (!(p.epsilon >= 0)) {
      return Invalid("epsilon is ", p.epsilon, ". Give 0 or more, such as 1e-5.");
    }
    return InferRows(c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Rows(target, {RowOp::kLayerNorm, p.epsilon}, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerLayerNorm(c, p.epsilon);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const DType dtype = c.dy().dtype();
    const Tensor dy = Widen(c.dy());
    // The normalized row is unchanged if the row is shifted, or scaled together with sqrt(epsilon).
    // So the row is first mapped into [-1, 0], where its squares neither overflow nor underflow. It
    // is halved before that, because its maximum minus its minimum could overflow.
    const Tensor half = Widen(c.inputs[0]) * 0.5;
    const double half_root = std::sqrt(p.epsilon) / 2;
    const Tensor shifted = half - Max(StopGradient(half), {-1}, true);
    const Tensor unit = Maximum(-Min(StopGradient(shifted), {-1}, true), half_root);
    const Tensor x = shifted / unit;
    const Tensor centred = x - Mean(x, {-1}, true);
    const Tensor factor = Rsqrt(Mean(Square(centred), {-1}, true) + Square(half_root / unit));
    const Tensor normal = centred * factor;
    Gradients gradients(3);
    if (c.needed[0]) {
      const Tensor g = dy * Widen(c.inputs[1]);
      const Tensor projected = g - Mean(g, {-1}, true) - normal * Mean(g * normal, {-1}, true);
      gradients[0] = Cast(projected * (factor * 0.5) / unit, dtype);
    }
    if (c.needed[1]) gradients[1] = Cast(SumToShape(dy * normal, c.inputs[1].shape()), dtype);
    if (c.needed[2]) gradients[2] = SumToShape(c.dy(), c.inputs[2].shape());
    return gradients;
  }
};

}  // namespace

OpDefs RowOps() {
  return {&kOp<SoftmaxOp>, &kOp<LogSoftmaxOp>, &kOp<CrossEntropyOp<false>>, &kOp<LayerNormOp>};
}

Tensor CrossEntropyOfLabelledRows(const Tensor& logits, const Tensor& labels) {
  return Call<CrossEntropyOp<true>>({&logits, &labels});
}

}  // namespace internal

Tensor Softmax(const Tensor& logits) { return internal::Call<internal::SoftmaxOp>({&logits}); }

Tensor LogSoftmax(const Tensor& logits) {
  return internal::Call<internal::LogSoftmaxOp>({&logits});
}

Tensor LayerNorm(const Tensor& x, const Tensor& scale, const Tensor& offset, double epsilon) {
  return internal::Call<internal::LayerNormOp>({&x, &scale, &offset}, {epsilon});
}

Tensor SparseSoftmaxCrossEntropy(const Tensor& logits, const Tensor& labels) {
  return internal::Call<internal::CrossEntropyOp<false>>({&logits, &labels});
}

}  // namespace tessera
