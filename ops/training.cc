#include "tessera/ops/training.h"

#include "tessera/ops/families.h"
#include "tessera/ops/kernels/entry_points.h"
#include "tessera/ops/kernels/training.h"

namespace tessera::internal {
namespace {

absl::Status InferUpdate(ShapeContext& c) {
  const UpdateRule rule(c.attrs);
  const int outputs = rule.count * (rule.slots + 1);
  for (int i = 0; i < rule.count; ++i) {
    const TensorView& value = c.input(i);
    const TensorView& gradient = c.input(outputs + i);
    if (gradient.dtype == value.dtype && gradient.shape == value.shape) continue;
    return Invalid("a parameter is ", DTypeName(value.dtype), value.shape.ToString(),
                   ", but its gradient is ", DTypeName(gradient.dtype), gradient.shape.ToString(),
                   ". Give the gradients in the order of the parameters.");
  }
  for (const TensorView* apply : c.inputs.subspan(outputs + rule.count + 2)) {
    if (apply->dtype == DType::kBool && apply->size() == 1) continue;
    return Invalid("the condition is no single bool. Make it one with a comparison.");
  }
  for (int i = 0; i < outputs; ++i)
    TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(i).dtype, c.input(i).shape));
  return absl::OkStatus();
}

constexpr OpDef kUpdate = {.name = "Update",
                           .max_inputs = OpDef::kAnyCount,
                           .outputs_attr = "outputs",
                           .dtypes = kFloatingTypes,
                           .infer = InferUpdate,
                           .cpu = {cpu::Update},
                           .cuda = TESSERA_CUDA_KERNEL(cuda::Update),
                           .traits = {.updates_inputs = true}};

Gradients ScaledDifferenceGradient(const GradientContext& c) {
  const Tensor dy = c.dy() * c.attrs.Get<double>("factor");
  const Tensor of_a = dy * c.inputs[2];
  return {of_a, -of_a, Sum((c.inputs[0] - c.inputs[1]) * dy)};
}

constexpr OpDef kScaledDifference = {.name = "ScaledDifference",
                                     .min_inputs = 3,
                                     .infer = SameAsInput,
                                     .cpu = {cpu::ScaledDifference},
                                     .cuda = TESSERA_CUDA_KERNEL(cuda::ScaledDifference),
                                     .gradient = ScaledDifferenceGradient};

Gradients MeanSquaredGradient(const GradientContext& c) {
  const Attrs attrs = {{"factor", 2 / static_cast<double>(c.inputs[1].shape().num_elements())}};
  Gradients gradients(3);
  for (const int i : {1, 2}) {
    if (c.needed[i])
      gradients[i] = Run(kScaledDifference, {&c.inputs[i], &c.inputs[3 - i], &c.dy()}, attrs);
  }
  return gradients;
}

// Its inputs are the result, which no tape has seen being made, and the two operands.
constexpr OpDef kMeanSquared = {.name = "MeanSquaredDifference",
                                .min_inputs = 3,
                                .dtypes = kFloatingTypes,
                                .infer = SameAsInput,
                                .gradient = MeanSquaredGradient,
                                .traits = {.form = OpTraits::Form::kView}};

}  // namespace

const OpDef& UpdateOp() { return kUpdate; }

Tensor MeanSquaredDifference(const Tensor& a, const Tensor& b) {
  const Tensor mean = Mean(SquaredDifference(StopGradient(a), StopGradient(b)));
  return Run(kMeanSquared, {&mean, &a, &b});
}

}  // namespace tessera::internal
