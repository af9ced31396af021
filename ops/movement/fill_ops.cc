// Ops that repeat a value, or a smaller tensor.
#include "tessera/ops/define.h"
#include "tessera/ops/movement/kernels.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera {
namespace internal {
namespace {

struct BroadcastToOp : BuiltInOp {
  struct Params {
    Ints dims;
  };
  static constexpr AttrDef kAttrs[] = {{"shape", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"shape", 1, AttrInput::Form::kVector}};
  static constexpr OpTraits kTraits = {.takes_host_scalars = true, .attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = "BroadcastTo", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape shape(p.dims);
    TESSERA_RETURN_IF_ERROR(shape.status());
    const absl::StatusOr<Shape> both = BroadcastShapes(c.input(0).shape, shape);
    if (both.ok() && *both == shape) return c.AddOutput(c.input(0).dtype, shape);
    return Invalid("it does not broadcast to ", shape.ToString(), ". Counted from the end, each ",
                   "of its dimensions must equal the target's, or be 1.");
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params&) {
    const TensorView& from = c.input(0);
    const TensorView& to = c.output();
    return Copy(target, from.is_host_scalar ? FillCopy(to, from.data) : BoxCopy(to.shape, from, to),
                c);
  }
  static hlo::Value Lower(const Lowering& c, const Params&) {
    // Fill takes a vector of one element too, even for a scalar.
    const hlo::Value& x = c.input(0);
    return hlo::BroadcastTo(x.size() == 1 ? hlo::Reshape(x, {}) : x, c.output().dims);
  }
  static Gradients Gradient(const GradientContext& c, const Params&) {
    return {SumToShape(c.dy(), c.inputs[0].shape())};
  }
};

struct FillOp : BroadcastToOp {
  static constexpr AttrInput kInputs[] = {{"shape", 0, AttrInput::Form::kVector}};
  static constexpr OpTraits kTraits = {.takes_host_scalars = true, .attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = "Fill", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    if (c.input(0).size() != 1 || c.input(0).shape.rank() > 1) {
      return Invalid("the value is no scalar. Give one, or use BroadcastTo.");
    }
    return c.AddOutput(c.input(0).dtype, Shape(p.dims));
  }
};

template <int kValue>
struct LikeOp : BuiltInOp {
  static constexpr OpDef kDef = {.name = kValue == 0 ? "ZerosLike" : "OnesLike",
                                 .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, Params) { return SameAsInput(c); }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    StridedCopy copy;
    VisitDType<kEveryType>(c.output().dtype, [&]<typename T>(T) {
      const T element(kValue);
      copy = FillCopy(c.output(), &element);
    });
    return Copy(target, copy, c);
  }
  static hlo::Value Lower(const Lowering& c, Params) {
    return hlo::BroadcastTo(hlo::ScalarLike(c.input(0), kValue), c.output().dims);
  }
};

template <typename Op>
Tensor CallWithShape(const Tensor& x, const Shape& shape) {
  // Check the shape here, because DimsOf drops the error that an invalid Shape carries.
  if (!shape.status().ok()) return Reject(Op::kDef.name, {&x}, shape.status());
  return Call<Op>({&x}, {DimsOf(shape)});
}

}  // namespace

OpDefs FillOps() { return {&kOp<BroadcastToOp>, &kOp<FillOp>, &kOp<LikeOp<0>>, &kOp<LikeOp<1>>}; }

}  // namespace internal

Tensor BroadcastTo(const Tensor& x, const Shape& shape) {
  return internal::CallWithShape<internal::BroadcastToOp>(x, shape);
}

Tensor Fill(const Shape& shape, Scalar value, DType dtype) {
  const Tensor element = internal::ScalarTensor(value, dtype, internal::DeviceFor({}));
  return internal::CallWithShape<internal::FillOp>(element, shape);
}

Tensor ZerosLike(const Tensor& x) { return internal::Call<internal::LikeOp<0>>({&x}); }

Tensor OnesLike(const Tensor& x) { return internal::Call<internal::LikeOp<1>>({&x}); }

}  // namespace tessera
