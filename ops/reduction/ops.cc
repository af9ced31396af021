#include <limits>
#include <numeric>

#include "tessera/ops/define.h"
#include "tessera/ops/reduction/kernels.h"
#include "tessera/ops/reduction/lowering.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"

namespace tessera {
namespace internal {
namespace {

// Bit i is set if axis i is among `axes`, which have been checked.
unsigned MaskOf(absl::Span<const int64_t> axes, const Shape& shape) {
  unsigned mask = 0;
  for (const int64_t axis : axes) mask |= 1U << AxisFromStart(axis, shape.rank());
  return mask;
}

Ints ReducedDims(const Shape& shape, unsigned axes, bool keep_dims) {
  Ints dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = (axes >> axis) & 1;
    if (!reduced || keep_dims) dims.push_back(reduced ? 1 : shape[axis]);
  }
  return dims;
}

struct ReduceParams {
  Ints axes;
  bool keep_dims = false;
};

// A result or its gradient, with the reduced axes back as axes of size 1.
Tensor RestoreReducedAxes(const GradientContext& c, const ReduceParams& p, const Tensor& reduced) {
  const Shape& shape = c.inputs[0].shape();
  return Reshape(reduced, ReducedDims(shape, MaskOf(p.axes, shape), true));
}

template <Reduction kReduction>
struct ReduceOp : BuiltInOp {
  using Params = ReduceParams;
  static constexpr AttrDef kAttrs[] = {{"axes", AttrKind::kInts, true},
                                       {"keep_dims", AttrKind::kBool}};
  static constexpr AttrInput kInputs[] = {{"axes", 1, AttrInput::Form::kAny}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef Named(std::string_view name) {
    return {.name = name, .attrs = kAttrs, .dtypes = kArithmeticTypes};
  }

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape& shape = c.input(0).shape;
    unsigned axes = 0;
    for (const int64_t given : p.axes) {
      TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given, shape.rank()));
      if ((axes >> axis) & 1) return Invalid("axis ", axis, " is given twice. Give it once.");
      axes |= 1U << axis;
    }
    return c.AddOutput(c.input(0).dtype, Shape(ReducedDims(shape, axes, p.keep_dims)));
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params& p) {
    return ReduceScratch(target, {kReduction, MaskOf(p.axes, c.input(0).shape)}, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Reduce(target, {kReduction, MaskOf(p.axes, c.input(0).shape)}, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerReduction(c.input(0), kReduction, AxesFromStart(p.axes, c.input(0).rank()));
  }
};

struct SumOp : ReduceOp<Reduction::kSum> {
  static constexpr OpDef kDef = Named("Sum");
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {BroadcastTo(RestoreReducedAxes(c, p, c.dy()), c.inputs[0].shape())};
  }
};

struct MeanOp : ReduceOp<Reduction::kMean> {
  static constexpr OpDef kDef = Named("Mean");
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const Shape& shape = c.inputs[0].shape();
    const int64_t results = std::max<int64_t>(1, c.dy().shape().num_elements());
    const int64_t count = shape.num_elements() / results;
    // A large count does not fit a half type.
    const Tensor share = CastIfNeeded(Widen(c.dy()) / count, c.dy().dtype());
    return {BroadcastTo(RestoreReducedAxes(c, p, share), shape)};
  }
};

// For each element, how many of the others that it is reduced with satisfy `condition`.
Tensor CountOthers(const Tensor& condition, const Ints& axes) {
  const Tensor own = Cast(condition, DType::kInt32);
  return Sum(own, axes, true) - own;
}

Tensor SignOf(const Tensor& x) { return Select(x < 0, -1, OnesLike(StopGradient(x))); }

// For each element of a float64 tensor without zeros or infinities, the product of the others.
// `has_full_range` is false if the values came from a narrower type.
Tensor ProductOfOthers(const Tensor& x, const Ints& axes, bool has_full_range) {
  const Tensor all = Prod(x, axes, true);
  if (!has_full_range) return all / x;
  // The full product may overflow or underflow although the product of the others does not. In that
  // case the product of the square roots is in range, so compute with that and square it.
  const Tensor fits = LogicalAnd(IsFinite(all), Abs(all) >= std::numeric_limits<double>::min());
  const Tensor signs = SignOf(x);
  const Tensor roots = Sqrt(Select(fits, 1, StopGradient(Abs(x))));
  const Tensor by_roots = Square(Prod(roots, axes, true) / roots) * Prod(signs, axes, true) * signs;
  return Select(fits, all / x, by_roots);
}

struct ProdOp : ReduceOp<Reduction::kProd> {
  static constexpr OpDef kDef = Named("Prod");
  // The gradient of each element is the product of the others. Dividing the full product by the
  // element fails at a zero or an infinity, so those are left out and multiplied in separately.
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const DType dtype = c.dy().dtype();
    const Tensor x = CastIfNeeded(c.inputs[0], DType::kFloat64);
    const Tensor is_zero = Equal(x, 0);
    const Tensor is_nonfinite = LogicalNot(IsFinite(x));
    const Tensor ordinary = ProductOfOthers(Select(LogicalOr(is_zero, is_nonfinite), 1, x), p.axes,
                                            dtype == DType::kFloat64);

    // If exactly one other element is zero, take that zero from `x` instead of using a constant, so
    // that second derivatives flow through it.
    const Tensor zeros = Select(is_zero, x, 0);
    const Tensor other_zeros = CountOthers(is_zero, p.axes);
    const Tensor zero = Select(Equal(other_zeros, 1), Sum(zeros, p.axes, true) - zeros, 0);
    const Tensor finite =
        Select(Equal(other_zeros, 0), ordinary, Select(IsFinite(ordinary), ordinary, 1) * zero);

    const Tensor nonfinite = Select(is_nonfinite, StopGradient(x), 1);
    const Tensor unbounded = Select(Equal(CountOthers(is_nonfinite, p.axes), 0), 1,
                                    Prod(nonfinite, p.axes, true) * SignOf(nonfinite));
    const Tensor dy = CastIfNeeded(RestoreReducedAxes(c, p, c.dy()), DType::kFloat64);
    return {CastIfNeeded(finite * unbounded * dy, dtype)};
  }
};

template <Reduction kReduction>
struct ExtremeOp : ReduceOp<kReduction> {
  static constexpr OpDef kDef =
      ReduceOp<kReduction>::Named(kReduction == Reduction::kMax ? "Max" : "Min");
  // Equal extremes share the gradient.
  static Gradients Gradient(const GradientContext& c, const ReduceParams& p) {
    const Tensor is_extreme = Equal(c.inputs[0], RestoreReducedAxes(c, p, c.outputs[0]));
    // The count of ties may not fit a half type.
    const Tensor dy = Widen(RestoreReducedAxes(c, p, c.dy()));
    const Tensor hits = Cast(is_extreme, dy.dtype());
    return {CastIfNeeded(hits * (dy / Sum(hits, p.axes, true)), c.dy().dtype())};
  }
};
using MaxOp = ExtremeOp<Reduction::kMax>;
using MinOp = ExtremeOp<Reduction::kMin>;

struct ArgParams {
  int64_t axis = 0;
  DType output_type = DType::kInt64;
};

template <Reduction kReduction>
struct ArgOp : BuiltInOp {
  using Params = ArgParams;
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInt, true},
                                       {"output_type", AttrKind::kDType}};
  static constexpr AttrInput kInputs[] = {{"axis", 1}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = kReduction == Reduction::kArgMax ? "ArgMax" : "ArgMin",
                                 .attrs = kAttrs,
                                 .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape& shape = c.input(0).shape;
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(p.axis, shape.rank()));
    if (shape[axis] == 0) return Invalid("axis ", axis, " is empty. Give it at least one element.");
    const DType dtype = p.output_type;
    if (dtype != DType::kInt64 && (dtype != DType::kInt32 || shape[axis] > INT32_MAX)) {
      return Invalid("its indices do not fit in ", DTypeName(dtype), ". Ask for int64.");
    }
    return c.AddOutput(dtype, Shape(ReducedDims(shape, 1U << axis, false)));
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params& p) {
    return ReduceScratch(target, {kReduction, MaskOf({p.axis}, c.input(0).shape)}, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Reduce(target, {kReduction, MaskOf({p.axis}, c.input(0).shape)}, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerReduction(c.input(0), kReduction, AxesFromStart({p.axis}, c.input(0).rank()));
  }
};
using ArgMaxOp = ArgOp<Reduction::kArgMax>;
using ArgMinOp = ArgOp<Reduction::kArgMin>;

Ints AllAxes(const Tensor& x) {
  Ints axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

OpDefs ReductionOps() {
  return {&kOp<SumOp>, &kOp<MeanOp>,   &kOp<ProdOp>,  &kOp<MaxOp>,
          &kOp<MinOp>, &kOp<ArgMaxOp>, &kOp<ArgMinOp>};
}

}  // namespace internal

#define TESSERA_REDUCTION(Name)                                          \
  Tensor Name(const Tensor& x) { return Name(x, internal::AllAxes(x)); } \
  Tensor Name(const Tensor& x, const Ints& axes, bool keep_dims) {       \
    return internal::Call<internal::Name##Op>({&x}, {axes, keep_dims});  \
  }

TESSERA_REDUCTION(Sum)
TESSERA_REDUCTION(Mean)
TESSERA_REDUCTION(Prod)
TESSERA_REDUCTION(Max)
TESSERA_REDUCTION(Min)

Tensor ArgMax(const Tensor& x, int64_t axis, DType output_type) {
  return internal::Call<internal::ArgMaxOp>({&x}, {axis, output_type});
}

Tensor ArgMin(const Tensor& x, int64_t axis, DType output_type) {
  return internal::Call<internal::ArgMinOp>({&x}, {axis, output_type});
}

}  // namespace tessera
