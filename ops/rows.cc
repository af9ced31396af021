// Ops that normalize each row of the last axis.
#include "tessera/ops/families.h"
#include "tessera/ops/kernels/entry_points.h"

namespace tessera {
namespace internal {
namespace {

absl::Status InferRows(ShapeContext& c) {
  TESSERA_RETURN_IF_ERROR(CheckAxis(-1, c.input(0).shape.rank()).status());
  return SameAsInput(c);
}

absl::Status InferLayerNorm(ShapeContext& c) {
  TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
  const Shape row = {c.input(0).shape[-1]};
  if (c.input(1).shape != row || c.input(2).shape != row) {
    return Invalid("the scale or the offset does not match. Give both the shape ", row.ToString(),
                   ".");
  }
  const auto epsilon = c.attrs.Get<double>("epsilon");
  if (!(epsilon >= 0)) return Invalid("epsilon is ", epsilon, ". Give 0 or more, such as 1e-5.");
  return InferRows(c);
}

absl::Status InferCrossEntropy(ShapeContext& c) {
  const Shape& logits = c.input(0).shape;
  TESSERA_RETURN_IF_ERROR(CheckIndices(c.input(1)));
  if (logits.rank() != 2 || logits[1] == 0 || c.input(1).shape != Shape{logits[0]}) {
    return Invalid(
        "the shapes do not match. Give [batch, classes] logits with at least one class, ",
        "and [batch] labels.");
  }
  TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(0).dtype, {logits[0]}));
  return SameAsInput(c);
}

Tensor ThroughSoftmax(const Tensor& softmax, const Tensor& dy) {
  return (dy - Sum(dy * softmax, {-1}, true)) * softmax;
}

// The second output is the loss's own derivative.
Gradients CrossEntropyGradient(const GradientContext& c) {
  Tensor gradient;
  if (!c.dy().is_null()) gradient = ExpandDims(c.dy(), -1) * c.outputs[1];
  if (c.upstream[1].is_null()) return {gradient};
  const Tensor second_order = ThroughSoftmax(Softmax(c.inputs[0]), c.upstream[1]);
  return {gradient.is_null() ? second_order : gradient + second_order};
}

Gradients LayerNormGradient(const GradientContext& c) {
  const DType dtype = c.dy().dtype();
  const auto widen = [&](const Tensor& t) {
    return SizeOf(dtype) == 2 ? Cast(t, DType::kFloat32) : t;
  };
  const Tensor x = widen(c.inputs[0]);
  const Tensor dy = widen(c.dy());
  const Tensor centred = x - Mean(x, {-1}, true);
  const Tensor factor = Rsqrt(Mean(Square(centred), {-1}, true) + c.attrs.Get<double>("epsilon"));
  const Tensor normal = centred * factor;
  Gradients gradients(3);
  if (c.needed[0]) {
    const Tensor g = dy * widen(c.inputs[1]);
    gradients[0] =
        Cast((g - Mean(g, {-1}, true) - normal * Mean(g * normal, {-1}, true)) * factor, dtype);
  }
  if (c.needed[1]) gradients[1] = Cast(SumToShape(dy * normal, c.inputs[1].shape()), dtype);
  if (c.needed[2]) gradients[2] = SumToShape(c.dy(), c.inputs[2].shape());
  return gradients;
}

template <RowOp kKind>
constexpr OpDef Define(OpDef op) {
  op.dtypes = kFloatingTypes;
  op.cpu = {With<cpu::Rows, kKind>};
  op.cuda = TESSERA_CUDA_KERNEL(With<cuda::Rows, kKind>);
  return op;
}

constexpr OpDef kSoftmax = Define<RowOp::kSoftmax>(
    {.name = "Softmax", .infer = InferRows, .gradient = [](const GradientContext& c) -> Gradients {
       return {ThroughSoftmax(c.outputs[0], c.dy())};
     }});

constexpr OpDef kLogSoftmax =
    Define<RowOp::kLogSoftmax>({.name = "LogSoftmax",
                                .infer = InferRows,
                                .gradient = [](const GradientContext& c) -> Gradients {
                                  return {c.dy() - Exp(c.outputs[0]) * Sum(c.dy(), {-1}, true)};
                                }});

constexpr OpDef kCrossEntropy = Define<RowOp::kCrossEntropy>(
    {.name = "SparseSoftmaxCrossEntropyWithLogits",
     .min_inputs = 2,
     .outputs = 2,
     .infer = InferCrossEntropy,
     .gradient = CrossEntropyGradient,
     .fault_message = "the label $0 is outside [0, $1). Number the classes from 0, and give the "
                      "logits a column for each."});

constexpr AttrDef kLayerNormAttrs[] = {{"epsilon", AttrKind::kFloat, true}};
constexpr OpDef kLayerNorm = Define<RowOp::kLayerNorm>({.name = "LayerNorm",
                                                        .min_inputs = 3,
                                                        .attrs = kLayerNormAttrs,
                                                        .infer = InferLayerNorm,
                                                        .gradient = LayerNormGradient});

}  // namespace

OpDefs RowOps() { return {&kSoftmax, &kLogSoftmax, &kCrossEntropy, &kLayerNorm}; }

}  // namespace internal

Tensor Softmax(const Tensor& logits) { return internal::Run(internal::kSoftmax, {&logits}); }

Tensor LogSoftmax(const Tensor& logits) { return internal::Run(internal::kLogSoftmax, {&logits}); }

Tensor LayerNorm(const Tensor& x, const Tensor& scale, const Tensor& offset, double epsilon) {
  return internal::Run(internal::kLayerNorm, {&x, &scale, &offset}, {{"epsilon", epsilon}});
}

Tensor SparseSoftmaxCrossEntropy(const Tensor& logits, const Tensor& labels) {
  return internal::Run(internal::kCrossEntropy, {&logits, &labels});
}

}  // namespace tessera
