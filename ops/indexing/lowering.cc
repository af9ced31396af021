#include "tessera/ops/indexing/lowering.h"

namespace tessera::internal::hlo {
namespace {

Value FlatInt64Indices(const Value& indices) { return Flatten(Convert(indices, DType::kInt64)); }

// The table as [outer, rows, inner].
Ints AroundAxis(const Shape& table, int axis) {
  return {table.Product(0, axis), table[axis], table.Product(axis + 1, table.rank())};
}

Value Second(const Value&, const Value& b) { return b; }

// Where several updates target one row, replaces the row number of all but the last by -1, which
// ScatterRows skips. StableHLO does not define the order in which updates are applied.
Value KeepLastOfEachRow(const Value& numbers, int64_t rows) {
  const Value order = Iota(*numbers.builder, {DType::kInt64, {1, numbers.size(), 1}}, 1);
  const Value none = BroadcastTo(ScalarLike(order, -1), {1, rows, 1});
  const Value last = GatherRows(ScatterRows(none, numbers, order, Larger), numbers);
  return Select(Flatten(Equal(last, order)), numbers, -1);
}

}  // namespace

Value LowerGather(const LoweringContext& context, int axis) {
  const Value& table = context.input(0);
  const Value numbers = FlatInt64Indices(context.input(1));
  const int64_t rows = table.dims[axis];
  context.ReportBadIndex((numbers < 0) | (numbers >= rows), numbers, rows);
  return GatherRows(Reshape(table, AroundAxis(Shape(table.dims), axis)), numbers);
}

Value LowerScatterSum(const LoweringContext& context, int axis) {
  const Ints dims = AroundAxis(context.outputs[0]->shape, axis);
  const Value numbers = FlatInt64Indices(context.input(1));
  const Value updates = Reshape(Widen(context.input(0)), {dims[0], numbers.size(), dims[2]});
  return ScatterRows(BroadcastTo(ScalarLike(updates, 0), dims), numbers, updates, Plus);
}

Value LowerOneHot(const LoweringContext& context, int axis) {
  Ints dims = context.output().dims;
  const Value positions = Iota(context.builder(), {DType::kInt64, dims}, axis);
  dims[axis] = 1;
  const Value is_on = Equal(positions, Reshape(FlatInt64Indices(context.input(0)), dims));
  return Select(is_on, context.input(1), context.input(2));
}

Value LowerOffsets(const LoweringContext& context, const OffsetRule& rule) {
  const int64_t depth = std::ssize(rule.bounds);
  const int64_t count = context.output().size();
  if (depth == 0) return BroadcastTo(ToValue(context.builder(), DType::kInt64, 0), {count});
  const Value bounds = context.builder().AddConstant({DType::kInt64, {depth}}, rule.bounds.data());
  const Value strides = context.builder().AddConstant(bounds, rule.strides.data());
  const Value given = Reshape(FlatInt64Indices(context.input(0)), {count, depth});
  const Value indices = rule.counts_from_end ? Select(given < 0, given + bounds, given) : given;
  const Value is_bad = (indices < 0) | (indices >= bounds);
  Value offsets = Sum(indices * strides, {1});
  if (depth > 1) {
    context.ReportFault(is_bad, given, bounds);
    return offsets;
  }
  context.ReportBadIndex(is_bad, given, rule.bounds[0]);
  // With a stride of 1, an index that is not negative is its own offset.
  if (rule.strides[0] == 1) offsets.source = given.source;
  return offsets;
}

Value LowerUpdateSlice(const LoweringContext& context) {
  const Value& whole = context.input(0);
  const Shape shape(whole.dims);
  const Value offset = Reshape(context.input(2), {});
  Values operands = {whole, context.input(1)};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    operands.push_back(offset / shape.Product(axis + 1, shape.rank()) % shape[axis]);
  }
  return context.builder().Add({"stablehlo.dynamic_update_slice", operands, {whole}});
}

Value LowerScatter(const LoweringContext& context, Combiner combiner) {
  const auto as_rows = [](const Value& x) {
    const Value wide = x.type.is_bool() ? Convert(x, DType::kInt32) : Widen(x);
    return Reshape(wide, {1, x.dims[0], x.dims[1]});
  };
  const Value table = as_rows(context.input(0));
  Value numbers = context.input(1);
  if (combiner == Combiner::kUpdate) numbers = KeepLastOfEachRow(numbers, table.dims[1]);
  // In the order of Combiner.
  constexpr Merge kMerges[] = {Second, Plus, Times, Smaller, Larger};
  return ScatterRows(table, numbers, as_rows(context.input(2)),
                     kMerges[static_cast<int>(combiner)]);
}

}  // namespace tessera::internal::hlo
