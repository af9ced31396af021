#include <numeric>

#include "tessera/ops/families.h"
#include "tessera/ops/kernels/reduction.h"

namespace tessera {
namespace internal {
namespace {

Ints ReducedDims(const Shape& shape, unsigned axes, bool keep_dims) {
  Ints dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = (axes >> axis) & 1;
    if (!reduced || keep_dims) dims.push_back(reduced ? 1 : shape[axis]);
  }
  return dims;
}

absl::Status InferReduce(ShapeContext& c) {
  const Shape& shape = c.input(0).shape;
  unsigned axes = 0;
  for (const int64_t given : c.attrs.Get<Ints>("axes")) {
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given, shape.rank()));
    if ((axes >> axis) & 1) return Invalid("axis ", axis, " is given twice. Give it once.");
    axes |= 1U << axis;
  }
  return c.AddOutput(c.input(0).dtype,
                     Shape(ReducedDims(shape, axes, c.attrs.Get<bool>("keep_dims"))));
}

absl::Status InferArg(ShapeContext& c) {
  const Shape& shape = c.input(0).shape;
  TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(c.attrs.Get<int64_t>("axis"), shape.rank()));
  if (shape[axis] == 0) return Invalid("axis ", axis, " is empty. Give it at least one element.");
  const DType dtype = c.attrs.Get<DType>("output_type", DType::kInt64);
  if (dtype != DType::kInt64 && (dtype != DType::kInt32 || shape[axis] > INT32_MAX)) {
    return Invalid("its indices do not fit in ", DTypeName(dtype), ". Ask for int64.");
  }
  return c.AddOutput(dtype, Shape(ReducedDims(shape, 1U << axis, false)));
}

// A result or its gradient, with the reduced axes back as axes of size 1.
Tensor Unreduce(const GradientContext& c, const Tensor& reduced) {
  const Shape& shape = c.inputs[0].shape();
  return Reshape(reduced, ReducedDims(shape, ReducedAxes(c.attrs, shape.rank()), true));
}

Gradients SumGradient(const GradientContext& c) {
  return {BroadcastTo(Unreduce(c, c.dy()), c.inputs[0].shape())};
}

Gradients MeanGradient(const GradientContext& c) {
  const Shape& shape = c.inputs[0].shape();
  const int64_t count = shape.num_elements() / std::max<int64_t>(1, c.dy().shape().num_elements());
  // A large count does not fit a half type.
  const DType dtype = c.dy().dtype();
  const Tensor share =
      SizeOf(dtype) == 2 ? Cast(Cast(c.dy(), DType::kFloat32) / count, dtype) : c.dy() / count;
  return {BroadcastTo(Unreduce(c, share), shape)};
}

// Equal extremes share the gradient.
Gradients ExtremeGradient(const GradientContext& c) {
  const Tensor hits = Cast(Equal(c.inputs[0], Unreduce(c, c.outputs[0])), c.dy().dtype());
  return {hits / Sum(hits, c.attrs.Get<Ints>("axes"), true) * Unreduce(c, c.dy())};
}

// Each element gets the product of the others, which dividing would lose at a zero.
Gradients ProdGradient(const GradientContext& c) {
  const Ints axes = c.attrs.Get<Ints>("axes");
  const Tensor is_zero = Equal(c.inputs[0], 0);
  const Tensor nonzero = Select(is_zero, 1, c.inputs[0]);
  const Tensor zeros = Cast(is_zero, DType::kInt32);
  const Tensor other_zeros = Sum(zeros, axes, true) - zeros;
  // One other zero is a factor of its own, so that second derivatives see it.
  const Tensor that_zero =
      Sum(Select(is_zero, c.inputs[0], 0), axes, true) - Select(is_zero, c.inputs[0], 0);
  const Tensor factor =
      Select(Equal(other_zeros, 0), 1, Select(Equal(other_zeros, 1), that_zero, 0));
  return {Prod(nonzero, axes, true) / nonzero * factor * Unreduce(c, c.dy())};
}

constexpr AttrDef kReduceAttrs[] = {{"axes", AttrKind::kInts, true, {1, InputForm::kAny}},
                                    {"keep_dims", AttrKind::kBool}};
constexpr AttrDef kArgAttrs[] = {{"axis", AttrKind::kInt, true, {1}},
                                 {"output_type", AttrKind::kDType}};

template <Reduction kKind>
constexpr OpDef Define(std::string_view name, Gradients (*gradient)(const GradientContext&)) {
  constexpr bool kArg = kKind >= Reduction::kArgMax;
  return {.name = name,
          .attrs = kArg ? kArgAttrs : kReduceAttrs,
          .dtypes = kArg ? kAllTypes : kNumericTypes,
          .infer = kArg ? InferArg : InferReduce,
          .cpu = {With<cpu::Reduce, kKind>, With<cpu::ReduceScratch, kKind>},
          .cuda = TESSERA_CUDA_KERNEL(With<cuda::Reduce, kKind>, With<cuda::ReduceScratch, kKind>),
          .gradient = gradient};
}

constexpr OpDef kSum = Define<Reduction::kSum>("Sum", SumGradient);
constexpr OpDef kMean = Define<Reduction::kMean>("Mean", MeanGradient);
constexpr OpDef kProd = Define<Reduction::kProd>("Prod", ProdGradient);
constexpr OpDef kMax = Define<Reduction::kMax>("Max", ExtremeGradient);
constexpr OpDef kMin = Define<Reduction::kMin>("Min", ExtremeGradient);
constexpr OpDef kArgMax = Define<Reduction::kArgMax>("ArgMax", nullptr);
constexpr OpDef kArgMin = Define<Reduction::kArgMin>("ArgMin", nullptr);

Ints AllAxes(const Tensor& x) {
  Ints axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

OpDefs ReductionOps() { return {&kSum, &kMean, &kProd, &kMax, &kMin, &kArgMax, &kArgMin}; }

}  // namespace internal

#define TESSERA_REDUCTION(Name)                                                                \
  Tensor Name(const Tensor& x) { return Name(x, internal::AllAxes(x)); }                       \
  Tensor Name(const Tensor& x, const Ints& axes, bool keep_dims) {                             \
    return internal::Run(internal::k##Name, {&x}, {{"axes", axes}, {"keep_dims", keep_dims}}); \
  }

TESSERA_REDUCTION(Sum)
TESSERA_REDUCTION(Mean)
TESSERA_REDUCTION(Prod)
TESSERA_REDUCTION(Max)
TESSERA_REDUCTION(Min)

Tensor ArgMax(const Tensor& x, int64_t axis, DType output_type) {
  return internal::Run(internal::kArgMax, {&x}, {{"axis", axis}, {"output_type", output_type}});
}

Tensor ArgMin(const Tensor& x, int64_t axis, DType output_type) {
  return internal::Run(internal::kArgMin, {&x}, {{"axis", axis}, {"output_type", output_type}});
}

}  // namespace tessera
