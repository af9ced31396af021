#include "tessera/ops/combine/ops.h"

#include "tessera/ops/combine/lowering.h"
#include "tessera/ops/define.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/launch.h"

namespace tessera {
namespace internal {
namespace {

struct CombineOp : BuiltInOp {
  using Params = CombineRule;
  static constexpr OpDef kDef = {
      .name = "AddN", .max_inputs = kMaxCombined, .dtypes = kArithmeticTypes};

  static absl::Status Infer(ShapeContext& c, const Params&) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
    for (const TensorView* term : c.inputs) {
      if (term->shape == c.input(0).shape) continue;
      return Invalid("the shapes ", c.input(0).shape.ToString(), " and ", term->shape.ToString(),
                     " differ. Use Add, which broadcasts.");
    }
    return SameAsInput(c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& rule) {
    return Combine(target, rule, c);
  }
  static hlo::Values Lower(const Lowering& c, const Params& rule) {
    return hlo::LowerCombine(c, rule);
  }
};

struct AddNOp : CombineOp {
  static Gradients Gradient(const GradientContext& c, const Params&) {
    return Gradients(c.inputs.size(), c.dy());
  }
};

}  // namespace

OpDefs CombineOps() { return {&kOp<AddNOp>}; }

Tensor Combine(Inputs inputs, const CombineRule& rule) { return Call<CombineOp>(inputs, rule); }

absl::Status LaunchCombine(Device& device, Views inputs, Views outputs, const CombineRule& rule) {
  return LaunchKernel(kOp<CombineOp>, device, inputs, outputs, TypedParams(rule));
}

}  // namespace internal

Tensor AddN(absl::Span<const Tensor> terms) {
  return internal::Call<internal::AddNOp>(internal::Pointers(terms));
}

}  // namespace tessera
