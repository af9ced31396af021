// Ops that rearrange, cut and join tensors.
#include <numeric>

#include "absl/strings/str_join.h"
#include "tessera/ops/families.h"
#include "tessera/ops/strided.h"

namespace tessera {
namespace internal {
namespace {

int64_t AxisOf(const Attrs& attrs, int rank) {
  const auto axis = attrs.Get<int64_t>("axis");
  return axis < 0 ? axis + rank : axis;
}

absl::Status InferTranspose(ShapeContext& c) {
  const Shape& shape = c.input(0).shape;
  const Ints permutation = c.attrs.Get<Ints>("perm");
  Ints dims;
  unsigned seen = 0;
  for (const int64_t given : permutation) {
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given, shape.rank()));
    seen |= 1U << axis;
    dims.push_back(shape[axis]);
  }
  if (std::ssize(dims) != shape.rank() || seen + 1 != 1U << shape.rank()) {
    return Invalid("[", absl::StrJoin(permutation, ","), "] is no permutation. Name each of the ",
                   shape.rank(), " axes once.");
  }
  return c.AddOutput(c.input(0).dtype, Shape(dims));
}

template <auto kCopy>
absl::Status TransposeKernel(const KernelContext& c) {
  const Shape& shape = c.input(0).shape;
  StridedCopy copy = BoxCopy(c.output().shape, c.input(0), c.output());
  int axis = 0;
  for (const int64_t given : c.attrs.Get<Ints>("perm")) {
    copy.walk.strides[0][axis++] =
        shape.Product((given + shape.rank()) % shape.rank() + 1, shape.rank());
  }
  return kCopy(copy, c);
}

Gradients TransposeGradient(const GradientContext& c) {
  const Ints permutation = c.attrs.Get<Ints>("perm");
  const int64_t rank = std::ssize(permutation);
  Ints inverse(rank);
  for (int64_t i = 0; i < rank; ++i) inverse[(permutation[i] + rank) % rank] = i;
  return {Transpose(c.dy(), inverse)};
}

constexpr AttrDef kTransposeAttrs[] = {{"perm", AttrKind::kInts, true, {1, InputForm::kVector}}};
constexpr OpDef kTranspose = {.name = "Transpose",
                              .attrs = kTransposeAttrs,
                              .infer = InferTranspose,
                              TESSERA_COPY_KERNELS(TransposeKernel),
                              .gradient = TransposeGradient};

// The shape of the box that "begin" and `size` mark in `whole`.
absl::StatusOr<Shape> CheckBox(const Shape& whole, const Attrs& attrs, Ints size) {
  const Ints begin = attrs.Get<Ints>("begin");
  if (std::ssize(begin) != whole.rank() || std::ssize(size) != whole.rank()) {
    return Invalid("begin has ", begin.size(), " numbers and size has ", size.size(),
                   ". Give each ", whole.rank(), ", one for each axis.");
  }
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (begin[axis] < 0 || begin[axis] > whole[axis] || size[axis] < -1 ||
        size[axis] > whole[axis] - begin[axis]) {
      return Invalid("on axis ", axis, ", ", size[axis], " elements from ", begin[axis],
                     " on are out of range. Stay within [0, ", whole[axis], ").");
    }
    if (size[axis] == -1) size[axis] = whole[axis] - begin[axis];
  }
  return Shape(size);
}

// `whole`, moved to the corner that "begin" names.
TensorView Corner(TensorView whole, const Attrs& attrs) {
  int64_t offset = 0;
  int axis = 0;
  for (const int64_t begin : attrs.Get<Ints>("begin"))
    offset = offset * whole.shape[axis++] + begin;
  whole.data = whole.as<char>() + offset * SizeOf(whole.dtype);
  return whole;
}

template <auto kCopy>
absl::Status SliceKernel(const KernelContext& c) {
  return kCopy(BoxCopy(c.output().shape, Corner(c.input(0), c.attrs), c.output()), c);
}

template <auto kCopy>
absl::Status SliceGradKernel(const KernelContext& c) {
  constexpr int64_t kZero = 0;
  TESSERA_RETURN_IF_ERROR(kCopy(FillCopy(c.output(), &kZero), c));
  return kCopy(BoxCopy(c.input(0).shape, c.input(0), Corner(c.output(), c.attrs)), c);
}

// Places its input in zeros of the given shape.
constexpr AttrDef kSliceGradAttrs[] = {{"begin", AttrKind::kInts, true},
                                       {"shape", AttrKind::kInts, true}};
constexpr OpDef kSliceGrad = {
    .name = "SliceGrad",
    .attrs = kSliceGradAttrs,
    .infer =
        [](ShapeContext& c) {
          const Shape whole(c.attrs.Get<Ints>("shape"));
          TESSERA_RETURN_IF_ERROR(whole.status());
          TESSERA_RETURN_IF_ERROR(CheckBox(whole, c.attrs, DimsOf(c.input(0).shape)).status());
          return c.AddOutput(c.input(0).dtype, whole);
        },
    TESSERA_COPY_KERNELS(SliceGradKernel),
    .gradient = [](const GradientContext& c) -> Gradients {
      return {Slice(c.dy(), c.attrs.Get<Ints>("begin"), DimsOf(c.inputs[0].shape()))};
    }};

constexpr AttrDef kSliceAttrs[] = {{"begin", AttrKind::kInts, true, {1, InputForm::kVector}},
                                   {"size", AttrKind::kInts, true, {2, InputForm::kVector}}};
constexpr OpDef kSlice = {
    .name = "Slice",
    .attrs = kSliceAttrs,
    .infer = [](ShapeContext& c) -> absl::Status {
      TESSERA_ASSIGN_OR_RETURN(const Shape box,
                               CheckBox(c.input(0).shape, c.attrs, c.attrs.Get<Ints>("size")));
      return c.AddOutput(c.input(0).dtype, box);
    },
    TESSERA_COPY_KERNELS(SliceKernel),
    .gradient = [](const GradientContext& c) -> Gradients {
      return {RunWithShape(kSliceGrad, {&c.dy()}, {{"begin", c.attrs.Get<Ints>("begin")}},
                           c.inputs[0].shape())};
    }};

// Seen as matrices with a row for each position before the axis, the parts lie side by side.
template <auto kCopy, bool kJoin>
absl::Status PartsKernel(const KernelContext& c) {
  TensorView whole = kJoin ? c.output() : c.input(0);
  const int64_t rows = whole.shape.Product(0, AxisOf(c.attrs, whole.shape.rank()));
  whole.shape = {rows, whole.size() / rows};
  for (const TensorView* given : kJoin ? c.inputs : c.outputs) {
    TensorView part = *given;
    part.shape = {rows, part.size() / rows};
    TESSERA_RETURN_IF_ERROR(
        kCopy(kJoin ? BoxCopy(part.shape, part, whole) : BoxCopy(part.shape, whole, part), c));
    whole.data = whole.as<char>() + part.bytes() / rows;
  }
  return absl::OkStatus();
}
template <auto kCopy>
constexpr auto JoinKernel = PartsKernel<kCopy, true>;
template <auto kCopy>
constexpr auto SplitKernel = PartsKernel<kCopy, false>;

absl::Status InferConcat(ShapeContext& c) {
  TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
  const Shape& first = c.input(0).shape;
  TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(c.attrs.Get<int64_t>("axis"), first.rank()));
  Ints dims = DimsOf(first);
  int64_t total = 0;
  for (const TensorView* part : c.inputs) {
    dims[axis] = part->shape[axis];
    if (DimsOf(part->shape) != dims) {
      return Invalid("the shapes ", first.ToString(), " and ", part->shape.ToString(),
                     " do not join. Make them agree on every axis but ", axis, ".");
    }
    total = std::min(total + dims[axis], 2 * Shape::kMaxElements);
  }
  dims[axis] = total;
  return c.AddOutput(c.input(0).dtype, Shape(dims));
}

absl::Status InferPack(ShapeContext& c) {
  TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
  const Shape& first = c.input(0).shape;
  TESSERA_ASSIGN_OR_RETURN(const int axis,
                           CheckAxis(c.attrs.Get<int64_t>("axis"), first.rank() + 1));
  for (const TensorView* part : c.inputs) {
    if (part->shape == first) continue;
    return Invalid("the shapes ", first.ToString(), " and ", part->shape.ToString(),
                   " differ. Make them equal, or use Concat.");
  }
  Ints dims = DimsOf(first);
  dims.insert(dims.begin() + axis, std::ssize(c.inputs));
  return c.AddOutput(c.input(0).dtype, Shape(dims));
}

Gradients JoinGradient(const GradientContext& c) {
  const Shape& whole = c.dy().shape();
  const int64_t axis = AxisOf(c.attrs, whole.rank());
  Ints begin(whole.rank(), 0);
  Ints size = DimsOf(whole);
  Gradients gradients(c.inputs.size());
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const Shape& part = c.inputs[i].shape();
    size[axis] = part.rank() == whole.rank() ? part[axis] : 1;
    if (c.needed[i]) gradients[i] = Reshape(Slice(c.dy(), begin, size), DimsOf(part));
    begin[axis] += size[axis];
  }
  return gradients;
}

constexpr AttrDef kConcatAttrs[] = {{"axis", AttrKind::kInt, true, {-1, InputForm::kOneElement}}};
constexpr OpDef kConcat = {.name = "ConcatV2",
                           .min_inputs = 2,
                           .max_inputs = OpDef::kAnyCount,
                           .attrs = kConcatAttrs,
                           .infer = InferConcat,
                           TESSERA_COPY_KERNELS(JoinKernel),
                           .gradient = JoinGradient};

constexpr AttrDef kPackAttrs[] = {{"axis", AttrKind::kInt}};
constexpr OpDef kPack = {.name = "Pack",
                         .max_inputs = OpDef::kAnyCount,
                         .attrs = kPackAttrs,
                         .infer = InferPack,
                         TESSERA_COPY_KERNELS(JoinKernel),
                         .gradient = JoinGradient};

absl::Status InferSplit(ShapeContext& c) {
  const Shape& whole = c.input(0).shape;
  TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(c.attrs.Get<int64_t>("axis"), whole.rank()));
  const auto count = c.attrs.Get<int64_t>("num_split");
  if (count < 1 || whole[axis] % count != 0) {
    return Invalid("axis ", axis, " does not split into ", count,
                   " equal parts. Give a count that ", "divides ", whole[axis], ", or use Slice.");
  }
  Ints dims = DimsOf(whole);
  dims[axis] /= count;
  for (int64_t i = 0; i < count; ++i)
    TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(0).dtype, Shape(dims)));
  return absl::OkStatus();
}

Gradients SplitGradient(const GradientContext& c) {
  std::vector<Tensor> parts(c.upstream.begin(), c.upstream.end());
  for (Tensor& part : parts) {
    if (part.is_null()) part = ZerosLike(c.outputs[0]);
  }
  return {Concat(parts, c.attrs.Get<int64_t>("axis"))};
}

constexpr AttrDef kSplitAttrs[] = {{"axis", AttrKind::kInt, true, {0}},
                                   {"num_split", AttrKind::kInt, true}};
constexpr OpDef kSplit = {.name = "Split",
                          .outputs_attr = "num_split",
                          .attrs = kSplitAttrs,
                          .infer = InferSplit,
                          TESSERA_COPY_KERNELS(SplitKernel),
                          .gradient = SplitGradient};

}  // namespace

OpDefs MovementOps() { return {&kTranspose, &kSlice, &kSliceGrad, &kConcat, &kPack, &kSplit}; }

}  // namespace internal

Tensor Transpose(const Tensor& x) {
  Ints reversed(x.shape().rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return Transpose(x, reversed);
}

Tensor Transpose(const Tensor& x, const Ints& permutation) {
  return internal::Run(internal::kTranspose, {&x}, {{"perm", permutation}});
}

Tensor Slice(const Tensor& x, const Ints& begin, const Ints& size) {
  return internal::Run(internal::kSlice, {&x}, {{"begin", begin}, {"size", size}});
}

Tensor Concat(absl::Span<const Tensor> parts, int64_t axis) {
  if (parts.size() == 1 && internal::CheckAxis(axis, parts[0].shape().rank()).ok()) {
    return Identity(parts[0]);
  }
  return internal::Run(internal::kConcat, internal::Pointers(parts), {{"axis", axis}});
}

Tensor Stack(absl::Span<const Tensor> parts, int64_t axis) {
  return internal::Run(internal::kPack, internal::Pointers(parts), {{"axis", axis}});
}

std::vector<Tensor> Split(const Tensor& x, int64_t count, int64_t axis) {
  const internal::Outputs parts =
      internal::RunAll(internal::kSplit, {&x}, {{"axis", axis}, {"num_split", count}});
  return {parts.begin(), parts.end()};
}

}  // namespace tessera
