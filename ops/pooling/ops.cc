#include "tessera/ops/pooling/ops.h"

#include "tessera/ops/define.h"
#include "tessera/ops/pooling/lowering.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

struct PoolingOp : BuiltInOp {
  using Params = PoolParams;

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const bool is_gradient =
        p.kernel == PoolKernel::kMaxGradient || p.kernel == PoolKernel::kAverageGradient;
    const ImageLayout result = is_gradient ? p.window.input() : p.window.output();
    return c.AddOutput(p.kernel == PoolKernel::kArgMax ? DType::kInt64 : c.input(0).dtype,
                       result.Stored(p.window.rank));
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return PoolWindows(target, p, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) { return hlo::LowerPooling(c, p); }
};

struct MaxPoolGradOp : PoolingOp {
  static constexpr OpDef kDef = {.name = "MaxPoolGrad", .min_inputs = 2, .dtypes = kFloatingTypes};

  static Gradients Gradient(const GradientContext& c, const Params&) {
    const Tensor& indices = c.inputs[1];
    return {Select(indices >= 0, Gather(Reshape(c.dy(), {-1}), Maximum(indices, 0)), 0)};
  }
};

struct MaxPoolOp : PoolingOp {
  static constexpr OpDef kDef = {.name = "MaxPool", .dtypes = kArithmeticTypes};

  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const Tensor indices = PoolArgMaxima(c.inputs[0], p.window);
    return {Call<MaxPoolGradOp>({&c.dy(), &indices}, {p.window, PoolKernel::kMaxGradient})};
  }
};

struct ArgMaxPoolOp : PoolingOp {
  static constexpr OpDef kDef = {.name = "MaxPoolWithArgmax", .dtypes = kArithmeticTypes};
};

// This op computes both the average and its gradient, chosen by `kernel`. Each is the adjoint of
// the other.
struct AvgPoolOp : PoolingOp {
  static constexpr OpDef kDef = {.name = "AvgPool", .dtypes = kFloatingTypes};

  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const PoolKernel adjoint =
        p.kernel == PoolKernel::kAverage ? PoolKernel::kAverageGradient : PoolKernel::kAverage;
    return {Call<AvgPoolOp>({&c.dy()}, {p.window, adjoint, p.counts_padding})};
  }
};

}  // namespace

Tensor PoolMaxima(const Tensor& x, const Window& window) {
  return Call<MaxPoolOp>({&x}, {window, PoolKernel::kMax});
}

Tensor PoolArgMaxima(const Tensor& x, const Window& window) {
  return Call<ArgMaxPoolOp>({&x}, {window, PoolKernel::kArgMax});
}

Tensor PoolAverages(const Tensor& x, const Window& window, bool counts_padding) {
  return Call<AvgPoolOp>({&x}, {window, PoolKernel::kAverage, counts_padding});
}

}  // namespace tessera::internal
