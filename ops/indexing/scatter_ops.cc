#include "tessera/ops/indexing/scatter_ops.h"

#include "tessera/ops/define.h"
#include "tessera/ops/indexing/lowering.h"
#include "tessera/ops/movement/kernels.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

struct OffsetsOp : BuiltInOp {
  struct Params {
    int64_t count;
    Ints bounds;
    Ints strides;
    bool counts_from_end;
  };
  static constexpr OpDef kDef = {
      .name = "CheckIndices",
      .dtypes = kIndexTypes,
      .fault_message = "the index $0 is outside [0, $1). Clamp it, or use a larger tensor."};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    return c.AddOutput(DType::kInt64, {p.count});
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Offsets(target, {p.bounds, p.strides, p.counts_from_end}, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerOffsets(c, {p.bounds, p.strides, p.counts_from_end});
  }
};

// The offset of each element of a box from its first, in an array of the shape `whole`.
Tensor OffsetsInBox(const Shape& box, const Shape& whole) {
  Tensor offsets = Fill({}, 0, DType::kInt64);
  for (int axis = 0; axis < box.rank(); ++axis) {
    const Tensor steps = Range(0, box[axis], 1, DType::kInt64);
    offsets = ExpandDims(offsets * whole[axis], -1) + steps;
  }
  return offsets;
}

struct UpdateSliceOp : BuiltInOp {
  static constexpr OpTraits kTraits = {.updates_inputs = true, .skips_after_fault = true};
  static constexpr OpDef kDef = {.name = "UpdateSlice", .min_inputs = 3, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, Params) { return SameAsInput(c); }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    if (c.output().data != c.input(0).data) {
      TESSERA_RETURN_IF_ERROR(Copy(target, BoxCopy(c.output().shape, c.input(0), c.output()), c));
    }
    return WriteSlice(target, c);
  }
  static hlo::Value Lower(const Lowering& c, Params) { return hlo::LowerUpdateSlice(c); }
  static Gradients Gradient(const GradientContext& c, Params) {
    const Tensor& update = c.inputs[1];
    const Tensor& offset = c.inputs[2];
    Gradients gradients(2);
    if (c.needed[0]) gradients[0] = WriteSliceAt(c.dy(), ZerosLike(update), offset);
    if (c.needed[1]) {
      const Tensor offsets = OffsetsInBox(update.shape(), c.dy().shape()) + Reshape(offset, {});
      gradients[1] = Gather(Reshape(c.dy(), {-1}), offsets);
    }
    return gradients;
  }
};

struct ScatterOp : BuiltInOp {
  struct Params {
    Combiner combiner;
  };
  static constexpr OpDef kDef = {.name = "Scatter", .min_inputs = 3, .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, const Params&) { return SameAsInput(c); }
  static size_t Scratch(auto target, const KernelContext& c, const Params&) {
    return ScatterRowsScratch(target, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return ScatterRows(target, p.combiner, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerScatter(c, p.combiner);
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const Tensor& table = c.inputs[0];
    const Tensor& rows = c.inputs[1];
    const Tensor& updates = c.inputs[2];
    switch (p.combiner) {
      case Combiner::kAdd:
        return {c.dy(), {}, Gather(c.dy(), rows)};
      case Combiner::kUpdate:
        return {ScatterIntoRows(c.dy(), rows, ZerosLike(updates), p.combiner),
                {},
                Select(IsLastOfItsRow(rows, table.shape()[0]), Gather(c.dy(), rows), 0)};
      case Combiner::kMul:
        return {ScatterIntoRows(c.dy(), rows, updates, p.combiner),
                {},
                Gather(c.dy() * table, rows) * OtherFactors(table, rows, updates)};
      default:
        return MinMaxGradient(c);
    }
  }

  static Tensor IsLastOfItsRow(const Tensor& rows, int64_t row_count) {
    const Tensor order = ExpandDims(Range(0, rows.shape()[0], 1, DType::kInt64), 1);
    const Tensor none = Fill({row_count, 1}, -1, DType::kInt64);
    return Equal(Gather(ScatterIntoRows(none, rows, order, Combiner::kUpdate), rows), order);
  }

  // For each update, returns the product of the other updates to the same element. Zeros cannot be
  // divided out of the full product, so they are counted separately.
  static Tensor OtherFactors(const Tensor& table, const Tensor& rows, const Tensor& updates) {
    const Tensor is_zero = Cast(Equal(updates, 0), updates.dtype());
    const Tensor factors = updates + is_zero;
    const Tensor product = ScatterIntoRows(OnesLike(table), rows, factors, Combiner::kMul);
    const Tensor zeros = ScatterIntoRows(ZerosLike(table), rows, is_zero, Combiner::kAdd);
    return Select(Gather(zeros, rows) > is_zero, 0, Gather(product, rows) / factors);
  }

  // The gradient of kMin and kMax. It is divided evenly among the table element and the updates
  // that equal the result.
  static Gradients MinMaxGradient(const GradientContext& c) {
    const Tensor& rows = c.inputs[1];
    // A half type could not count many ties.
    const Tensor dy = Widen(c.dy());
    const DType dtype = dy.dtype();
    const Tensor in_table = Cast(Equal(c.inputs[0], c.outputs[0]), dtype);
    const Tensor in_updates = Cast(Equal(c.inputs[2], Gather(c.outputs[0], rows)), dtype);
    const Tensor share = dy / ScatterIntoRows(in_table, rows, in_updates, Combiner::kAdd);
    return {Cast(share * in_table, c.dy().dtype()),
            {},
            Cast(Gather(share, rows) * in_updates, c.dy().dtype())};
  }
};

}  // namespace

Tensor CheckedOffsets(const Tensor& indices, int64_t count, const OffsetRule& rule) {
  return Call<OffsetsOp>({&indices}, {count, rule.bounds, rule.strides, rule.counts_from_end});
}

Tensor WriteSliceAt(const Tensor& x, const Tensor& update, const Tensor& offset,
                    RunOptions options) {
  return Run(kOp<UpdateSliceOp>, {&x, &update, &offset}, NoParams(), options);
}

Tensor ScatterIntoRows(const Tensor& table, const Tensor& rows, const Tensor& updates,
                       Combiner combiner) {
  // The kernels round after each update, so a sum in a half type would soon stop growing.
  const bool accumulates = combiner == Combiner::kAdd || combiner == Combiner::kMul;
  if (accumulates && IsHalf(table.dtype()) && updates.dtype() == table.dtype()) {
    return Cast(ScatterIntoRows(Widen(table), rows, Widen(updates), combiner), table.dtype());
  }
  return Call<ScatterOp>({&table, &rows, &updates}, {combiner});
}

}  // namespace tessera::internal
