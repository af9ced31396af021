// Ops that rearrange, cut and join tensors.
#include <numeric>

#include "absl/strings/str_join.h"
#include "tessera/ops/define.h"
#include "tessera/ops/movement/kernels.h"
#include "tessera/ops/movement/lowering.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"

namespace tessera {
namespace internal {
namespace {

struct TransposeOp : BuiltInOp {
  struct Params {
    Ints permutation;
  };
  static constexpr AttrDef kAttrs[] = {{"perm", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"perm", 1, AttrInput::Form::kVector}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = "Transpose", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape& shape = c.input(0).shape;
    Ints dims;
    unsigned seen = 0;
    for (const int64_t given : p.permutation) {
      TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given, shape.rank()));
      seen |= 1U << axis;
      dims.push_back(shape[axis]);
    }
    if (std::ssize(dims) != shape.rank() || seen + 1 != 1U << shape.rank()) {
      return Invalid("[", absl::StrJoin(p.permutation, ","),
                     "] is no permutation. Name each of the ", shape.rank(), " axes once.");
    }
    return c.AddOutput(c.input(0).dtype, Shape(dims));
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    const Shape& shape = c.input(0).shape;
    StridedCopy copy = BoxCopy(c.output().shape, c.input(0), c.output());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int source_axis = AxisFromStart(p.permutation[axis], shape.rank());
      copy.walk.strides[0][axis] = shape.Product(source_axis + 1, shape.rank());
    }
    return Copy(target, copy, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::Transpose(c.input(0), AxesFromStart(p.permutation, c.input(0).rank()));
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const auto rank = static_cast<int>(p.permutation.size());
    Ints inverse(rank);
    for (int axis = 0; axis < rank; ++axis)
      inverse[AxisFromStart(p.permutation[axis], rank)] = axis;
    return {Transpose(c.dy(), inverse)};
  }
};

// The shape of the box that `begin` and `size` mark in `whole`.
absl::StatusOr<Shape> CheckBox(const Shape& whole, const Ints& begin, Ints size) {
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

// Returns `whole` with its data pointer advanced to the element at `begin`.
TensorView Corner(TensorView whole, const Ints& begin) {
  int64_t offset = 0;
  for (int axis = 0; axis < whole.shape.rank(); ++axis) {
    offset = offset * whole.shape[axis] + begin[axis];
  }
  whole.data = whole.as<char>() + offset * SizeOf(whole.dtype);
  return whole;
}

// Writes the input at `begin` into a zero-filled tensor of the given shape.
struct SliceGradOp : BuiltInOp {
  struct Params {
    Ints begin;
    Ints whole_dims;
  };
  static constexpr AttrDef kAttrs[] = {{"begin", AttrKind::kInts, true},
                                       {"shape", AttrKind::kInts, true}};
  static constexpr OpDef kDef = {.name = "SliceGrad", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape whole(p.whole_dims);
    TESSERA_RETURN_IF_ERROR(whole.status());
    TESSERA_RETURN_IF_ERROR(CheckBox(whole, p.begin, DimsOf(c.input(0).shape)).status());
    return c.AddOutput(c.input(0).dtype, whole);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    constexpr int64_t kZero = 0;
    TESSERA_RETURN_IF_ERROR(Copy(target, FillCopy(c.output(), &kZero), c));
    return Copy(target, BoxCopy(c.input(0).shape, c.input(0), Corner(c.output(), p.begin)), c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::Place(c.input(0), p.whole_dims, p.begin, 0);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {Slice(c.dy(), p.begin, DimsOf(c.inputs[0].shape()))};
  }
};

struct SliceOp : BuiltInOp {
  struct Params {
    Ints begin;
    Ints size;
  };
  static constexpr AttrDef kAttrs[] = {{"begin", AttrKind::kInts, true},
                                       {"size", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"begin", 1, AttrInput::Form::kVector},
                                          {"size", 2, AttrInput::Form::kVector}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = "Slice", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_ASSIGN_OR_RETURN(const Shape box, CheckBox(c.input(0).shape, p.begin, p.size));
    return c.AddOutput(c.input(0).dtype, box);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Copy(target, BoxCopy(c.output().shape, Corner(c.input(0), p.begin), c.output()), c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::Slice(c.input(0), p.begin, c.output().dims);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return {Call<SliceGradOp>({&c.dy()}, {p.begin, DimsOf(c.inputs[0].shape())})};
  }
};

enum class Direction { kJoin, kSplit };

// Copies between a whole tensor and its parts along `axis`. Each is viewed as a matrix with one row
// for each index of the axes before `axis`, so that every part is a range of the whole's columns.
absl::Status CopyParts(auto target, Direction direction, int64_t axis, const KernelContext& c) {
  const bool joins = direction == Direction::kJoin;
  TensorView whole = joins ? c.output() : c.input(0);
  const int64_t rows = whole.shape.Product(0, AxisFromStart(axis, whole.shape.rank()));
  whole.shape = {rows, whole.size() / rows};
  for (const TensorView* given : joins ? c.inputs : c.outputs) {
    TensorView part = *given;
    part.shape = {rows, part.size() / rows};
    const StridedCopy copy =
        joins ? BoxCopy(part.shape, part, whole) : BoxCopy(part.shape, whole, part);
    TESSERA_RETURN_IF_ERROR(Copy(target, copy, c));
    whole.data = whole.as<char>() + part.bytes() / rows;
  }
  return absl::OkStatus();
}

struct JoinOp : BuiltInOp {
  struct Params {
    int64_t axis = 0;
  };

  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return CopyParts(target, Direction::kJoin, p.axis, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerJoin(c, AxisFromStart(p.axis, c.output().rank()));
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const Shape& whole = c.dy().shape();
    const int axis = AxisFromStart(p.axis, whole.rank());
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
};

struct ConcatOp : JoinOp {
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInt, true}};
  static constexpr AttrInput kInputs[] = {{"axis", -1, AttrInput::Form::kOneElement}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {.name = "ConcatV2",
                                 .min_inputs = 2,
                                 .max_inputs = OpDef::kAnyCount,
                                 .attrs = kAttrs,
                                 .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
    const Shape& first = c.input(0).shape;
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(p.axis, first.rank()));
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
};

struct PackOp : JoinOp {
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInt}};
  static constexpr OpDef kDef = {
      .name = "Pack", .max_inputs = OpDef::kAnyCount, .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
    const Shape& first = c.input(0).shape;
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(p.axis, first.rank() + 1));
    for (const TensorView* part : c.inputs) {
      if (part->shape == first) continue;
      return Invalid("the shapes ", first.ToString(), " and ", part->shape.ToString(),
                     " differ. Make them equal, or use Concat.");
    }
    Ints dims = DimsOf(first);
    dims.insert(dims.begin() + axis, std::ssize(c.inputs));
    return c.AddOutput(c.input(0).dtype, Shape(dims));
  }
};

struct SplitOp : BuiltInOp {
  struct Params {
    int64_t output_count() const { return count; }

    int64_t axis;
    int64_t count;
  };
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInt, true},
                                       {"num_split", AttrKind::kInt, true}};
  static constexpr AttrInput kInputs[] = {{"axis", 0}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {
      .name = "Split", .outputs_attr = "num_split", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const Shape& whole = c.input(0).shape;
    TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(p.axis, whole.rank()));
    if (p.count < 1 || whole[axis] % p.count != 0) {
      return Invalid("axis ", axis, " does not split into ", p.count,
                     " equal parts. Give a count that divides ", whole[axis], ", or use Slice.");
    }
    Ints dims = DimsOf(whole);
    dims[axis] /= p.count;
    for (int64_t i = 0; i < p.count; ++i) {
      TESSERA_RETURN_IF_ERROR(c.AddOutput(c.input(0).dtype, Shape(dims)));
    }
    return absl::OkStatus();
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return CopyParts(target, Direction::kSplit, p.axis, c);
  }
  static hlo::Values Lower(const Lowering& c, const Params& p) {
    return hlo::LowerSplit(c, AxisFromStart(p.axis, c.output().rank()));
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    std::vector<Tensor> parts(c.upstream.begin(), c.upstream.end());
    for (Tensor& part : parts) {
      if (part.is_null()) part = ZerosLike(c.outputs[0]);
    }
    return {Concat(parts, p.axis)};
  }
};

}  // namespace

OpDefs MovementOps() {
  return {&kOp<TransposeOp>, &kOp<SliceOp>, &kOp<SliceGradOp>,
          &kOp<ConcatOp>,    &kOp<PackOp>,  &kOp<SplitOp>};
}

}  // namespace internal

Tensor Transpose(const Tensor& x) {
  Ints reversed(x.shape().rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return Transpose(x, reversed);
}

Tensor Transpose(const Tensor& x, const Ints& permutation) {
  return internal::Call<internal::TransposeOp>({&x}, {permutation});
}

Tensor Slice(const Tensor& x, const Ints& begin, const Ints& size) {
  return internal::Call<internal::SliceOp>({&x}, {begin, size});
}

Tensor Concat(absl::Span<const Tensor> parts, int64_t axis) {
  if (parts.size() == 1 && internal::CheckAxis(axis, parts[0].shape().rank()).ok()) {
    return Identity(parts[0]);
  }
  return internal::Call<internal::ConcatOp>(internal::Pointers(parts), {axis});
}

Tensor Stack(absl::Span<const Tensor> parts, int64_t axis) {
  return internal::Call<internal::PackOp>(internal::Pointers(parts), {axis});
}

std::vector<Tensor> Split(const Tensor& x, int64_t count, int64_t axis) {
  const internal::Outputs parts = internal::CallAll<internal::SplitOp>({&x}, {axis, count});
  return {parts.begin(), parts.end()};
}

}  // namespace tessera
