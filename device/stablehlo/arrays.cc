#include "tessera/device/stablehlo/arrays.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tessera::internal::hlo {
namespace {

std::string WriteReducer(const Values& xs, Reducer reducer) {
  std::vector<TensorType> scalars;
  scalars.reserve(2 * xs.size());
  for (size_t i = 0; i < 2 * xs.size(); ++i) scalars.push_back({xs[i % xs.size()].type});
  return xs[0].builder->WriteRegion(scalars, reducer);
}

auto ReducerOf(Merge merge) {
  return [merge](const Values& pair) { return Values{merge(pair[0], pair[1])}; };
}

// Adds one instruction that reduces all of `xs` together, starting from `identities`. Returns an
// array of `dims` for each of `xs`.
Values AddReduction(Instruction instruction, const Values& xs, const Values& identities,
                    const Ints& dims, Reducer reducer) {
  instruction.operands = xs;
  instruction.operands.insert(instruction.operands.end(), identities.begin(), identities.end());
  for (const Value& x : xs) instruction.results.push_back({x.type, dims});
  instruction.regions = {WriteReducer(xs, reducer)};
  return xs[0].builder->AddAll(instruction);
}

}  // namespace

Ints Sequence(int count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Value Reshape(const Value& x, const Ints& dims) {
  return x.dims == dims ? x : x.builder->Add({"stablehlo.reshape", {x}, {{x.type, dims}}});
}

Value BroadcastTo(const Value& x, const Ints& dims) {
  if (x.dims == dims) return x;
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), std::ssize(dims) - x.rank());
  return x.builder->Add({"stablehlo.broadcast_in_dim",
                         {x},
                         {{x.type, dims}},
                         "broadcast_dimensions = " + IntArray(axes)});
}

Value Transpose(const Value& x, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  Ints dims;
  for (const int64_t axis : permutation) dims.push_back(x.dims[axis]);
  return x.builder->Add(
      {"stablehlo.transpose", {x}, {{x.type, dims}}, "permutation = " + IntArray(permutation)});
}

Value Reverse(const Value& x, const Ints& axes) {
  if (axes.empty()) return x;
  return x.builder->Add({"stablehlo.reverse", {x}, {x}, "dimensions = " + IntArray(axes)});
}

Value Concat(const Values& parts, int axis) {
  TensorType whole = parts[0];
  whole.dims[axis] = 0;
  for (const Value& part : parts) whole.dims[axis] += part.dims[axis];
  return parts[0].builder->Add(
      {"stablehlo.concatenate", parts, {whole}, absl::StrCat("dimension = ", axis, " : i64")});
}

Value Iota(Builder& builder, const TensorType& type, int axis) {
  return builder.Add(
      {"stablehlo.iota", {}, {type}, absl::StrCat("iota_dimension = ", axis, " : i64")});
}

Value Slice(const Value& x, const Ints& begin, const Ints& size, Ints step) {
  step.resize(x.rank(), 1);
  Ints limit = begin;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (size[axis] > 0) limit[axis] += (size[axis] - 1) * step[axis] + 1;
  }
  return x.builder->Add({"stablehlo.slice",
                         {x},
                         {{x.type, size}},
                         absl::StrCat("start_indices = ", IntArray(begin), ", limit_indices = ",
                                      IntArray(limit), ", strides = ", IntArray(step))});
}

Value SliceAxis(const Value& x, int axis, int64_t begin, int64_t size) {
  Ints corner(x.rank(), 0);
  corner[axis] = begin;
  Ints dims = x.dims;
  dims[axis] = size;
  return Slice(x, corner, dims);
}

Value Place(const Value& x, const Ints& dims, const Ints& begin, const Term& filler, Ints step) {
  const Value scalar = ScalarLike(x, filler);
  if (x.size() == 0) return BroadcastTo(scalar, dims);
  step.resize(x.rank(), 1);
  Ints between;
  Ints after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    between.push_back(step[axis] - 1);
    after.push_back(dims[axis] - begin[axis] - (x.dims[axis] - 1) * step[axis] - 1);
  }
  return x.builder->Add({"stablehlo.pad",
                         {x, scalar},
                         {{x.type, dims}},
                         absl::StrCat("edge_padding_low = ", IntArray(begin),
                                      ", edge_padding_high = ", IntArray(after),
                                      ", interior_padding = ", IntArray(between))});
}

Values Reduce(const Values& xs, const Values& identities, const Ints& axes, Reducer reducer) {
  if (axes.empty()) return xs;
  Ints kept = xs[0].dims;
  Ints others;
  for (int axis = 0; axis < xs[0].rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      kept[axis] = 1;
    } else {
      others.push_back(kept[axis]);
    }
  }
  Values results =
      AddReduction({.name = "stablehlo.reduce", .attributes = "dimensions = " + IntArray(axes)}, xs,
                   identities, others, reducer);
  for (Value& result : results) result = Reshape(result, kept);
  return results;
}

Value Reduce(const Value& x, const Term& identity, const Ints& axes, Merge merge) {
  return Reduce(Values{x}, {ScalarLike(x, identity)}, axes, ReducerOf(merge))[0];
}

Values ReduceWindows(const Values& xs, const Values& identities, const SlidingWindow& window,
                     Reducer reducer) {
  Ints dims = xs[0].dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t padded = window.padding_before[axis] + dims[axis] + window.padding_after[axis];
    const int64_t extent = (window.taps[axis] - 1) * window.dilations[axis] + 1;
    dims[axis] = (padded - extent) / window.strides[axis] + 1;
  }
  const std::string attributes =
      absl::StrCat("window_dimensions = ", IntArray(window.taps),
                   ", window_strides = ", IntArray(window.strides),
                   ", window_dilations = ", IntArray(window.dilations),
                   ", padding = ", PaddingPairs(window.padding_before, window.padding_after));
  return AddReduction({.name = "stablehlo.reduce_window", .attributes = attributes}, xs, identities,
                      dims, reducer);
}

Value ReduceWindows(const Value& x, const Term& identity, const SlidingWindow& window,
                    Merge merge) {
  return ReduceWindows(Values{x}, {ScalarLike(x, identity)}, window, ReducerOf(merge))[0];
}

std::string PaddingPairs(const Ints& before, const Ints& after) {
  std::vector<std::string> pairs;
  pairs.reserve(before.size());
  for (size_t axis = 0; axis < before.size(); ++axis) {
    pairs.push_back(absl::StrCat("[", before[axis], ", ", after[axis], "]"));
  }
  return absl::StrCat("dense<[", absl::StrJoin(pairs, ", "), "]> : tensor<", pairs.size(),
                      "x2xi64>");
}

Value Dot(const Value& a, const Value& b, Type result, const DotOptions& options) {
  const int inner_of_a = a.rank() - (options.transpose_a ? 2 : 1);
  const int inner_of_b = b.rank() - (options.transpose_b ? 1 : 2);
  Ints dims = a.dims;
  dims.erase(dims.begin() + inner_of_a);
  dims.push_back(b.dims[b.rank() - (options.transpose_b ? 2 : 1)]);
  const std::string batch = absl::StrJoin(Sequence(b.rank() - 2), ", ");
  const std::string attributes =
      absl::StrCat("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [", batch,
                   "], rhs_batching_dimensions = [", batch, "], lhs_contracting_dimensions = [",
                   inner_of_a, "], rhs_contracting_dimensions = [", inner_of_b, "]>, ",
                   // A 16-bit type loses no precision in TF32.
                   PrecisionAttribute(options.allow_tf32 || a.type.bits == 16));
  return a.builder->Add({"stablehlo.dot_general", {a, b}, {{result, dims}}, attributes});
}

std::string PrecisionAttribute(bool allow_tf32) {
  const std::string_view each =
      allow_tf32 ? "#stablehlo<precision DEFAULT>" : "#stablehlo<precision HIGHEST>";
  return absl::StrCat("precision_config = [", each, ", ", each, "]");
}

Value GatherRows(const Value& table, const Value& numbers) {
  const Ints dims = {table.dims[0], numbers.size(), table.dims[2]};
  if (table.size() == 0) return BroadcastTo(ScalarLike(table, 0), dims);
  const std::string attributes =
      "dimension_numbers = #stablehlo.gather<offset_dims = [0, 2], collapsed_slice_dims = [1], "
      "start_index_map = [1], index_vector_dim = 1>, slice_sizes = " +
      IntArray({dims[0], 1, dims[2]});
  return table.builder->Add({"stablehlo.gather",
                             {table, Reshape(numbers, {numbers.size(), 1})},
                             {{table.type, dims}},
                             attributes});
}

Value ScatterRows(const Value& table, const Value& numbers, const Value& updates, Merge merge) {
  if (table.size() == 0 || updates.size() == 0) return table;
  // Replace every out-of-range index with `rows`. A plug-in may narrow indices to 32 bits, which
  // could otherwise wrap a large one back into range.
  const int64_t rows = table.dims[1];
  const Value bounded = Select((numbers >= 0) & (numbers < rows), numbers, rows);
  return table.builder->Add(
      {"stablehlo.scatter",
       {table, Reshape(bounded, {numbers.size(), 1}), updates},
       {table},
       "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 2], "
       "inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>",
       {WriteReducer({table}, ReducerOf(merge))}});
}

Values While(const Values& initial, absl::FunctionRef<Value(const Values&)> condition,
             absl::FunctionRef<Values(const Values&)> body) {
  Builder& builder = *initial[0].builder;
  const std::vector<TensorType> types(initial.begin(), initial.end());
  const auto test = [&](const Values& state) { return Values{condition(state)}; };
  return builder.AddAll(
      {.name = "stablehlo.while",
       .operands = initial,
       .results = types,
       .regions = {builder.WriteRegion(types, test), builder.WriteRegion(types, body)}});
}

}  // namespace tessera::internal::hlo
