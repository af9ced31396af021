#include <cmath>

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

// Returns input `i` as [batch, heads, sequence, width]. For an input of rank 3, `attribute` names
// the attribute that gives the number of heads.
absl::StatusOr<Tensor> WithHeads(const Node& n, size_t i, std::string_view attribute) {
  const Shape& shape = n.shape(i);
  if (shape.rank() == 4) return n[i];
  const int64_t heads = n.Int(attribute);
  if (shape.rank() != 3 || heads < 1 || shape[2] % heads != 0) {
    return Invalid("input ", i, " is ", shape.ToString(), ". Give it rank 4, or rank 3 and a ",
                   attribute, " that divides its last axis.");
  }
  return Permuted(Reshape(n[i], {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

// Undoes WithHeads, so that `y` has the rank of the first input.
Tensor LikeFirstInput(const Node& n, const Tensor& y) {
  if (n.rank() == 4) return y;
  const Shape& shape = y.shape();
  return Reshape(Permuted(y, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

// If the mask is shorter than the keys, it is padded so that it hides the remaining keys.
Tensor MaskFor(const Node& n, int64_t keys) {
  if (!n.has(3)) return {};
  const bool is_bool = n.dtype(3) == DType::kBool;
  const Tensor mask = is_bool ? n[3] : CastIfNeeded(n[3], n.dtype());
  const int64_t length = n.shape(3)[-1];
  if (length >= keys || length == 1) return mask;
  Ints after(n.shape(3).rank(), 0);
  after.back() = keys - length;
  return Pad(mask, Ints(after.size(), 0), after,
             {.value = is_bool ? Tensor() : Fill({}, -INFINITY, n.dtype())});
}

// Attention from separate ops, for a node with a softcap or one that outputs its scores. Both need
// the whole matrix of scores.
Result UnfusedAttention(const Node& n, const Tensor& query, const Tensor& key, const Tensor& value,
                        const AttentionOptions& options) {
  const Shape& q = query.shape();
  const int64_t key_heads = key.shape()[1];
  const int64_t keys = key.shape()[2];
  const auto grouped = [&](const Tensor& x) {
    return Reshape(x, {q[0], key_heads, -1, x.shape()[3]});
  };
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q[3])));
  const Tensor products = MatMul(grouped(Widen(query)), Widen(key), {.transpose_b = true});
  const Tensor raw = Reshape(products, {q[0], q[1], q[2], keys}) * scale;

  Tensor masked = raw;
  const auto hide_unless = [&](const Tensor& seen) { masked = Select(seen, masked, -INFINITY); };
  const Tensor positions = Range(0, keys, 1, DType::kInt64);
  if (!options.mask.is_null() && options.mask.dtype() == DType::kBool) {
    hide_unless(options.mask);
  } else if (!options.mask.is_null()) {
    masked = masked + Widen(options.mask);
  }
  if (options.causal) {
    const Tensor own = Range(0, q[2], 1, DType::kInt64) + options.query_offset.value_or(0);
    hide_unless(positions <= ExpandDims(own, 1));
  }
  if (n.has(6)) hide_unless(positions < Reshape(options.key_length, {-1, 1, 1, 1}));

  const double cap = n.Float("softcap", 0);
  // ONNX caps the scores after it has masked them, which would let a query see hidden keys. So a
  // score that the mask has lowered by this much stays as it is.
  constexpr double kHidingBias = -1000;
  const Tensor capped =
      cap > 0 ? Select(masked - raw < kHidingBias, masked, Tanh(masked / cap) * cap) : masked;
  const Tensor weights = Softmax(capped);
  const Tensor y =
      Reshape(MatMul(grouped(weights), Widen(value)), {q[0], q[1], q[2], value.shape()[3]});
  const Tensor stages[] = {raw, masked, capped, weights};
  const int64_t stage = n.Int("qk_matmul_output_mode");
  if (stage < 0 || stage > 3) return Invalid("qk_matmul_output_mode is ", stage, ". Give 0 to 3.");
  return {LikeFirstInput(n, Cast(y, n.dtype())), key, value, Cast(stages[stage], n.dtype())};
}

Result LowerAttention(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor query, WithHeads(n, 0, "q_num_heads"));
  TESSERA_ASSIGN_OR_RETURN(Tensor key, WithHeads(n, 1, "kv_num_heads"));
  TESSERA_ASSIGN_OR_RETURN(Tensor value, WithHeads(n, 2, "kv_num_heads"));
  if (n.has(4)) key = Concat({n[4], key}, 2);
  if (n.has(5)) value = Concat({n[5], value}, 2);
  AttentionOptions options = {.causal = n.Flag("is_causal"),
                              .query_offset = n.has(4) ? n.shape(4)[2] : 0,
                              .mask = MaskFor(n, key.shape()[2]),
                              .key_length = n[6]};
  if (n.Has("scale")) options.scale = n.Float("scale", 1);
  if (n.wants(3) || n.Float("softcap", 0) > 0)
    return UnfusedAttention(n, query, key, value, options);
  return {LikeFirstInput(n, Attention(query, key, CastIfNeeded(value, n.dtype()), options)), key,
          value};
}

Result LowerRotaryEmbedding(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor x, WithHeads(n, 0, "num_heads"));
  const int64_t turned = n.Int("rotary_embedding_dim");
  const int64_t pairs = (turned > 0 ? turned : x.shape()[3]) / 2;
  const auto angles = [&](size_t i) {
    const Tensor table = n.has(3) ? Gather(n[i], n[3]) : n[i];
    const Tensor for_all_heads = ExpandDims(table, 1);
    return Narrow(for_all_heads, for_all_heads.shape().rank() - 1, 0, pairs);
  };
  return LikeFirstInput(n, RotaryEmbedding(x, angles(1), angles(2), n.Flag("interleaved")));
}

}  // namespace

Operators AttentionOperators() {
  return {
      {.name = "Attention",
       .lower = LowerAttention,
       .inputs = {3, 7},
       .attributes = {IntAttr("is_causal"), IntAttr("kv_num_heads"), IntAttr("q_num_heads"),
                      IntAttr("qk_matmul_output_mode"), FloatAttr("scale"), FloatAttr("softcap"),
                      TypeAttr("softmax_precision")},
       .most_outputs = 4},
      {"RotaryEmbedding",
       LowerRotaryEmbedding,
       {3, 4},
       {IntAttr("interleaved"), IntAttr("num_heads"), IntAttr("rotary_embedding_dim")}},
  };
}

}  // namespace tessera::internal::onnx
