// Ops that take indices as data.
#include "tessera/ops/define.h"
#include "tessera/ops/indexing/kernels.h"
#include "tessera/ops/indexing/lowering.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"

namespace tessera {
namespace internal {
namespace {

absl::StatusOr<Shape> GatheredShape(const Shape& table, const TensorView& indices,
                                    int64_t given_axis) {
  TESSERA_RETURN_IF_ERROR(CheckIndices(indices));
  TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given_axis, table.rank()));
  Ints dims = DimsOf(table);
  dims.insert(dims.erase(dims.begin() + axis), indices.shape.dims().begin(),
              indices.shape.dims().end());
  return Shape(dims);
}

struct GatherGradOp : BuiltInOp {
  struct Params {
    int64_t axis = 0;
    Ints table_dims;
  };
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInt}, {"shape", AttrKind::kInts, true}};
  static constexpr OpDef kDef = {
      .name = "GatherGrad", .min_inputs = 2, .attrs = kAttrs, .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape table(p.table_dims);
    TESSERA_RETURN_IF_ERROR(table.status());
    TESSERA_ASSIGN_OR_RETURN(const Shape shape, GatheredShape(table, c.input(1), p.axis));
    if (shape != c.input(0).shape) {
      return Invalid("the gradient does not match the gather. Give it the shape ", shape.ToString(),
                     ".");
    }
    return c.AddOutput(c.input(0).dtype, table);
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params&) {
    return ScatterSumScratch(target, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return ScatterSum(target, AxisFromStart(p.axis, c.output().shape.rank()), c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerScatterSum(c, AxisFromStart(p.axis, c.output().rank()));
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {Gather(c.dy(), c.inputs[1], p.axis)};
  }
};

struct GatherOp : BuiltInOp {
  struct Params {
    int64_t axis;
  };
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInt, true}};
  static constexpr AttrInput kInputs[] = {{"axis", 2}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {
      .name = "GatherV2",
      .min_inputs = 2,
      .attrs = kAttrs,
      .dtypes = kEveryType,
      .fault_message =
          "the index $0 is outside [0, $1). Clamp the indices, or use a larger table."};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_ASSIGN_OR_RETURN(const Shape shape,
                             GatheredShape(c.input(0).shape, c.input(1), p.axis));
    return c.AddOutput(c.input(0).dtype, shape);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Gather(target, AxisFromStart(p.axis, c.input(0).shape.rank()), c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerGather(c, AxisFromStart(p.axis, c.input(0).rank()));
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {Call<GatherGradOp>({&c.dy(), &c.inputs[1]}, {p.axis, DimsOf(c.inputs[0].shape())})};
  }
};

// The inputs are the indices, the on value and the off value.
struct OneHotOp : BuiltInOp {
  struct Params {
    int64_t depth = 0;
    int64_t axis = -1;
  };
  static constexpr AttrDef kAttrs[] = {{"depth", AttrKind::kInt, true}, {"axis", AttrKind::kInt}};
  static constexpr AttrInput kInputs[] = {{"depth", 1}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = "OneHot",
                                 .min_inputs = 3,
                                 .attrs = kAttrs,
                                 .dtypes = kIndexTypes | DTypeSet{DType::kUInt8}};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c, 1));
    if (c.input(1).shape.rank() != 0 || c.input(2).shape.rank() != 0) {
      return Invalid("the on and off values have axes. Give scalars.");
    }
    Ints dims = DimsOf(c.input(0).shape);
    if (p.axis < -1 || p.axis > std::ssize(dims)) {
      return Invalid("there is no axis ", p.axis, ". Give one from -1 to ", dims.size(), ".");
    }
    dims.insert(p.axis == -1 ? dims.end() : dims.begin() + p.axis, p.depth);
    return c.AddOutput(c.input(1).dtype, Shape(dims));
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return OneHot(target, AxisFromStart(p.axis, c.output().shape.rank()), c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerOneHot(c, AxisFromStart(p.axis, c.output().rank()));
  }
};

}  // namespace

OpDefs IndexingOps() { return {&kOp<GatherOp>, &kOp<GatherGradOp>, &kOp<OneHotOp>}; }

}  // namespace internal

Tensor Gather(const Tensor& table, const Tensor& indices, int64_t axis) {
  return internal::Call<internal::GatherOp>({&table, &indices}, {axis});
}

Tensor OneHot(const Tensor& indices, int64_t depth, DType dtype) {
  const Tensor on = internal::ScalarTensor(1, dtype, nullptr);
  const Tensor off = internal::ScalarTensor(0, dtype, nullptr);
  return internal::Call<internal::OneHotOp>({&indices, &on, &off}, {depth});
}

}  // namespace tessera
