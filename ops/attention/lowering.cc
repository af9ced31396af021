#include "tessera/ops/attention/lowering.h"

#include <cmath>
#include <limits>

#include "tessera/ops/rows/lowering.h"

namespace tessera::internal::hlo {
namespace {

// For grouped-query attention: merges the query heads that share a key head into one head with more
// queries.
Value Grouped(const Value& x, int64_t key_heads) {
  return Reshape(x, {x.dims[0], key_heads, x.dims[1] / key_heads * x.dims[2], x.dims[3]});
}

Value MaskScores(Value scores, const Value& lengths, const LoweringContext& context,
                 const AttentionParams& params) {
  if (!params.has_lengths && !params.causal && !params.has_mask) return scores;
  const TensorType grid = {DType::kInt64, {scores.dims[2], scores.dims[3]}};
  const Value keys = Iota(context.builder(), grid, 1);
  Value is_seen = keys < lengths;
  if (params.causal) {
    const Value queries = Iota(context.builder(), grid, 0);
    const Value own = params.queries_are_last ? queries + (lengths - scores.dims[2])
                                              : queries + params.query_offset;
    is_seen = is_seen & (keys <= own);
  }
  if (params.has_mask && context.input(3).type.is_bool()) {
    is_seen = is_seen & context.input(3);
  } else if (params.has_mask) {
    scores = scores + Widen(context.input(3));
  }
  return Select(is_seen, scores, -INFINITY);
}

}  // namespace

Value LowerAttention(const LoweringContext& context, const AttentionParams& params) {
  const Value& queries = context.input(0);
  const Value& keys = context.input(1);
  Value values = context.input(2);
  const int64_t key_heads = keys.dims[1];
  const int64_t key_count = keys.dims[2];
  const Type wide = queries.type.bits == 16 ? DType::kFloat32 : queries.type;

  Value lengths = ToValue(context.builder(), DType::kInt64, key_count);
  if (params.has_lengths) {
    lengths = Reshape(context.inputs.back(), {context.inputs.back().size(), 1, 1, 1});
    // Zero the values beyond the length. A key-value cache may hold anything there, and a NaN times
    // a weight of 0 would still be NaN.
    const Value positions = Iota(context.builder(), {DType::kInt64, {key_count, 1}}, 0);
    values = Select(positions < lengths, values, 0);
  }

  Ints dims = queries.dims;
  dims[3] = key_count;
  const Value products = Dot(Grouped(queries, key_heads), keys, wide, {.transpose_b = true});
  const Value scores = MaskScores(Reshape(products, dims) * params.scale, lengths, context, params);
  // A row with no visible key has a maximum of minus infinity and a sum of 0. Bounding both by a
  // constant, unlike a Select, leaves a softmax that XLA fuses into one kernel.
  const double lowest = wide.bits == 64 ? std::numeric_limits<double>::lowest()
                                        : std::numeric_limits<float>::lowest();
  const Value exponentials = Exp(scores - Binary("stablehlo.maximum", RowMaxima(scores), lowest));
  Value sums = Sum(exponentials, {3});
  if (!params.hidden_rows_are_nan) sums = Binary("stablehlo.maximum", sums, 0x1p-100);
  const Value weights = exponentials / sums;
  return Dot(Grouped(Convert(weights, values.type), key_heads), values, wide, {});
}

}  // namespace tessera::internal::hlo
