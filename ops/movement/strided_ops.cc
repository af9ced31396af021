#include "tessera/ops/movement/strided_ops.h"

#include "tessera/ops/define.h"
#include "tessera/ops/movement/kernels.h"
#include "tessera/ops/movement/lowering.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

// Makes one operand of `walk` step over the region, and gives the address at which it starts.
void* WalkRegion(const StridedRegion& region, const TensorView& whole, int operand, Walk& walk) {
  int64_t first = 0;
  for (int axis = 0; axis < walk.rank; ++axis) {
    const int64_t stride = whole.shape.Product(axis + 1, walk.rank);
    first += region.begin[axis] * stride;
    walk.strides[operand][axis] = region.size[axis] > 1 ? region.step[axis] * stride : 0;
  }
  return whole.as<char>() + first * SizeOf(whole.dtype);
}

struct StridedSliceOp : BuiltInOp {
  using Params = StridedRegion;
  static constexpr OpDef kDef = {.name = "StridedSlice", .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    return c.AddOutput(c.input(0).dtype, Shape(p.size));
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    StridedCopy copy = BoxCopy(c.output().shape, c.input(0), c.output());
    copy.from = WalkRegion(p, c.input(0), 0, copy.walk);
    return Copy(target, copy, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerTakeRegion(c.input(0), p);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {PlaceInRegion(c.dy(), p)};
  }
};

struct StridedSliceGradOp : BuiltInOp {
  using Params = StridedRegion;
  static constexpr OpDef kDef = {.name = "StridedSliceGrad", .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    return c.AddOutput(c.input(0).dtype, Shape(p.whole));
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    constexpr int64_t kZero = 0;
    TESSERA_RETURN_IF_ERROR(Copy(target, FillCopy(c.output(), &kZero), c));
    if (c.input(0).size() == 0) return absl::OkStatus();
    StridedCopy copy = BoxCopy(c.input(0).shape, c.input(0), c.output());
    copy.to = WalkRegion(p, c.output(), 1, copy.walk);
    return Copy(target, copy, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerPlaceInRegion(c.input(0), p);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {TakeRegion(c.dy(), p)};
  }
};

}  // namespace

Tensor TakeRegion(const Tensor& x, const StridedRegion& region) {
  return Call<StridedSliceOp>({&x}, region);
}

Tensor PlaceInRegion(const Tensor& x, const StridedRegion& region) {
  return Call<StridedSliceGradOp>({&x}, region);
}

}  // namespace tessera::internal
