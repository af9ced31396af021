// Ops whose result shares the storage of their input.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "tessera/ops/families.h"

namespace tessera {
namespace internal {
namespace {

absl::Status InferReshape(ShapeContext& c) {
  const int64_t size = c.input(0).size();
  const Ints wanted = c.attrs.Get<Ints>("shape");
  Ints dims = wanted;
  const auto open = std::ranges::find(dims, -1);
  if (open != dims.end()) {
    if (std::ranges::count(dims, -1) > 1 || std::ranges::count(dims, 0) > 0) {
      return Invalid("[", absl::StrJoin(wanted, ","), "] leaves its -1 open to any size. Use one ",
                     "-1 at most, and none beside a 0.");
    }
    *open = 1;
    TESSERA_RETURN_IF_ERROR(Shape(dims).status());
    *open = size / Shape(dims).num_elements();
  }
  const Shape shape(dims);
  if (shape.status().ok() && shape.num_elements() != size) {
    return Invalid("its ", size, " elements do not fill [", absl::StrJoin(wanted, ","),
                   "]. Give dimensions whose product is ", size, ".");
  }
  return c.AddOutput(c.input(0).dtype, shape);
}

absl::Status InferExpandDims(ShapeContext& c) {
  const Shape& shape = c.input(0).shape;
  TESSERA_ASSIGN_OR_RETURN(const int axis,
                           CheckAxis(c.attrs.Get<int64_t>("axis"), shape.rank() + 1));
  Ints dims = DimsOf(shape);
  dims.insert(dims.begin() + axis, 1);
  return c.AddOutput(c.input(0).dtype, Shape(dims));
}

absl::Status InferSqueeze(ShapeContext& c) {
  const Shape& shape = c.input(0).shape;
  unsigned chosen = 0;
  for (const int64_t given : c.attrs.Get<Ints>("axis")) {
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given, shape.rank()));
    if (shape[axis] != 1) {
      return Invalid("axis ", given, " has size ", shape[axis], ". Name only axes of size 1.");
    }
    chosen |= 1U << axis;
  }
  Ints dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (chosen == 0 ? shape[axis] != 1 : !((chosen >> axis) & 1)) dims.push_back(shape[axis]);
  }
  return c.AddOutput(c.input(0).dtype, Shape(dims));
}

Gradients ReshapeBack(const GradientContext& c) {
  const Shape& shape = c.inputs[0].shape();
  return {c.dy().shape() == shape ? c.dy() : Reshape(c.dy(), DimsOf(shape))};
}

constexpr OpDef Define(std::string_view name, absl::Status (*infer)(ShapeContext&),
                       absl::Span<const AttrDef> attrs = {}) {
  return {.name = name,
          .attrs = attrs,
          .infer = infer,
          .gradient = ReshapeBack,
          .traits = {.form = OpTraits::Form::kView}};
}

constexpr AttrDef kReshapeAttrs[] = {{"shape", AttrKind::kInts, true, {1, InputForm::kVector}}};
constexpr AttrDef kExpandAttrs[] = {{"axis", AttrKind::kInt, true, {1, InputForm::kOneElement}}};
constexpr AttrDef kSqueezeAttrs[] = {{"axis", AttrKind::kInts}};
constexpr OpDef kIdentity = Define("Identity", SameAsInput);
constexpr OpDef kReshape = Define("Reshape", InferReshape, kReshapeAttrs);
constexpr OpDef kExpandDims = Define("ExpandDims", InferExpandDims, kExpandAttrs);
constexpr OpDef kSqueeze = Define("Squeeze", InferSqueeze, kSqueezeAttrs);
constexpr OpDef kStopGradient = {
    .name = "StopGradient", .infer = SameAsInput, .traits = {.form = OpTraits::Form::kView}};

}  // namespace

OpDefs ViewOps() { return {&kIdentity, &kReshape, &kExpandDims, &kSqueeze, &kStopGradient}; }

}  // namespace internal

Tensor Identity(const Tensor& x) { return internal::Run(internal::kIdentity, {&x}); }

Tensor StopGradient(const Tensor& x) { return internal::Run(internal::kStopGradient, {&x}); }

Tensor Reshape(const Tensor& x, const Ints& dims) {
  return internal::Run(internal::kReshape, {&x}, {{"shape", dims}});
}

Tensor ExpandDims(const Tensor& x, int64_t axis) {
  return internal::Run(internal::kExpandDims, {&x}, {{"axis", axis}});
}

Tensor Squeeze(const Tensor& x, const Ints& axes) {
  return internal::Run(internal::kSqueeze, {&x}, {{"axis", axes}});
}

}  // namespace tessera
