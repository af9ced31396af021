#include "tessera/ops/training/ops.h"

#include "tessera/ops/define.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/ops/training/lowering.h"

namespace tessera::internal {
namespace {

struct UpdateOp : BuiltInOp {
  using Params = UpdateRule;
  static constexpr OpDef kDef = {.name = "Update",
                                 .max_inputs = OpDef::kAnyCount,
                                 .outputs_attr = "count",
                                 .dtypes = kFloatingTypes};
  static constexpr OpTraits kTraits = {.updates_inputs = true, .skips_after_fault = true};

  static absl::Status Infer(ShapeContext& c, const Params& rule) {
    const int64_t outputs = rule.output_count();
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
    for (int i = 0; i < outputs; ++i) {
      TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(i).dtype, c.input(i).shape));
    }
    return absl::OkStatus();
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& rule) {
    return Update(target, rule, c);
  }
  static hlo::Values Lower(const Lowering& c, const Params& rule) {
    return hlo::LowerUpdate(c, rule);
  }
};

// (a - b) times a scalar and a factor.
struct ScaledDifferenceOp : BuiltInOp {
  struct Params {
    double factor;
  };
  static constexpr OpDef kDef = {.name = "ScaledDifference", .min_inputs = 3};

  static absl::Status Infer(ShapeContext& c, const Params&) { return SameAsInput(c); }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return ScaledDifference(target, p.factor, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    const hlo::Value difference = hlo::Widen(c.input(0)) - hlo::Widen(c.input(1));
    return difference * (hlo::Widen(c.input(2)) * p.factor);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const Tensor dy = c.dy() * p.factor;
    const Tensor of_a = dy * c.inputs[2];
    return {of_a, -of_a, Sum((c.inputs[0] - c.inputs[1]) * dy)};
  }
};

// Attaches a fused gradient to a mean squared difference. The inputs are the mean, which was
// computed from StopGradient copies of the operands, and the two operands. The output is a view of
// the mean.
struct MeanSquaredOp : BuiltInOp {
  static constexpr OpDef kDef = {
      .name = "MeanSquaredDifference", .min_inputs = 3, .dtypes = kFloatingTypes};
  static constexpr OpTraits kTraits = {.execution = Execution::kView};

  static absl::Status Infer(ShapeContext& c, Params) { return SameAsInput(c); }
  static Gradients Gradient(const GradientContext& c, Params) {
    const double factor = 2 / static_cast<double>(c.inputs[1].shape().num_elements());
    Gradients gradients(3);
    for (const int i : {1, 2}) {
      if (!c.needed[i]) continue;
      gradients[i] = Call<ScaledDifferenceOp>({&c.inputs[i], &c.inputs[3 - i], &c.dy()}, {factor});
    }
    return gradients;
  }
};

// The inputs are the values and their labels. The outputs are the mean, and its derivative with
// respect to the values.
struct LabelledMeanOp : BuiltInOp {
  static constexpr OpDef kDef = {
      .name = "LabelledMean", .min_inputs = 2, .outputs = 2, .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, Params) {
    TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(0).dtype, {}));
    return SameAsInput(c);
  }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    return LabelledMean(target, c);
  }
  static hlo::Values Lower(const Lowering& c, Params) { return hlo::LowerLabelledMean(c); }
  static Gradients Gradient(const GradientContext& c, Params) {
    if (c.dy().is_null()) return {};
    return {c.outputs[1] * c.dy()};
  }
};

}  // namespace

Tensor MeanOfLabelled(const Tensor& values, const Tensor& labels) {
  return Call<LabelledMeanOp>({&values, &labels});
}

Outputs UpdateParameters(Inputs inputs, const UpdateRule& rule) {
  return CallAll<UpdateOp>(inputs, rule);
}

Tensor MeanSquaredDifference(const Tensor& a, const Tensor& b) {
  const Tensor mean = Mean(SquaredDifference(StopGradient(a), StopGradient(b)));
  return Call<MeanSquaredOp>({&mean, &a, &b});
}

}  // namespace tessera::internal
