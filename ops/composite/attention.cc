#include <algorithm>
#include <cmath>

#include "tessera/ops/array.h"
#include "tessera/ops/attention/ops.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/composite/gathering.h"
#include "tessera/ops/nn.h"

namespace tessera {
namespace internal {
namespace {

absl::Status CheckAttentionOperands(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    return Invalid("the dtypes differ. Cast the query, the key and the value to one.");
  }
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  const Shape& v = value.shape();
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4 || q[0] != k[0] || q[3] != k[3] ||
      q[3] == 0 || k.dims().first(3) != v.dims().first(3)) {
    return Invalid("the shapes do not match. Give [batch, heads, queries, width], [batch, key ",
                   "heads, keys, width] and [batch, key heads, keys, value width].");
  }
  if (k[1] == 0 || q[1] % k[1] != 0) {
    return Invalid(q[1], " query heads cannot share ", k[1], " key heads. Give a multiple.");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> MaskOfRank4(const Tensor& mask, DType dtype, const Shape& scores) {
  TESSERA_RETURN_IF_ERROR(mask.status());
  if (mask.dtype() != DType::kBool && mask.dtype() != dtype) {
    return Invalid("the mask is ", DTypeName(mask.dtype()), ". Give bool or ", DTypeName(dtype),
                   ".");
  }
  const Shape& shape = mask.shape();
  if (BroadcastShapes(shape, scores).value_or(Shape()) != scores) {
    return Invalid("the mask is ", shape.ToString(), ". Give one that broadcasts to ",
                   scores.ToString(), ".");
  }
  return Reshaped(mask, {shape[-4], shape[-3], shape[-2], shape[-1]});
}

}  // namespace
}  // namespace internal

Tensor Attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  return internal::Compose("Attention", {&query, &key, &value}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_RETURN_IF_ERROR(internal::CheckAttentionOperands(query, key, value));
    const Shape& shape = query.shape();
    const int64_t keys = key.shape()[2];
    const internal::AttentionParams params = {
        .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(shape[3]))),
        .causal = options.causal,
        .queries_are_last = !options.query_offset,
        .query_offset = std::clamp(options.query_offset.value_or(0), -shape[2], keys),
        .has_mask = !options.mask.is_null(),
        .has_lengths = !options.key_length.is_null()};
    if (!std::isfinite(static_cast<float>(params.scale))) {
      return internal::Invalid("the scale is ", params.scale, ". Give one that float32 holds.");
    }
    std::vector<Tensor> inputs = {query, key, value};
    if (params.has_mask) {
      const Shape scores = {shape[0], shape[1], shape[2], keys};
      TESSERA_ASSIGN_OR_RETURN(inputs.emplace_back(),
                               internal::MaskOfRank4(options.mask, query.dtype(), scores));
    }
    if (params.has_lengths) {
      const Shape& lengths = options.key_length.shape();
      if (lengths.rank() > 1 || (lengths[0] != 1 && lengths[0] != shape[0])) {
        return internal::Invalid("key_length is ", lengths.ToString(),
                                 ". Give a scalar, or a vector of ", shape[0], ".");
      }
      inputs.push_back(
          internal::CheckedIndices(options.key_length, keys + 1, internal::NegativeIndices::kFail));
    }
    return internal::FusedAttention(internal::Pointers(inputs), params);
  });
}

Tensor RotaryEmbedding(const Tensor& x, const Tensor& cos, const Tensor& sin, bool interleaved) {
  return internal::Compose("RotaryEmbedding", {&x, &cos, &sin}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_RETURN_IF_ERROR(internal::CheckDType(x, kFloatingTypes));
    const int last = x.shape().rank() - 1;
    const int64_t pairs = cos.shape()[-1];
    Ints dims = internal::DimsOf(x.shape());
    if (last >= 0) dims.back() = pairs;
    if (last < 0 || cos.shape().rank() == 0 || cos.shape() != sin.shape() ||
        2 * pairs > x.shape()[-1] ||
        BroadcastShapes(cos.shape(), Shape(dims)).value_or(Shape()) != Shape(dims)) {
      return internal::Invalid("cos and sin do not match. Give both one shape, with at most half ",
                               "the tensor's width, that broadcasts to its other axes.");
    }
    const Tensor wide = internal::Widen(x);
    const auto every_pair = [&](int64_t member) {
      if (!interleaved) return internal::Narrow(wide, last, member * pairs, pairs);
      Ints begin(last + 1, 0);
      Ints end = dims;
      Ints strides(last + 1, 1);
      begin.back() = member;
      end.back() = 2 * pairs;
      strides.back() = 2;
      return StridedSlice(wide, begin, end, strides);
    };
    const Tensor a = every_pair(0);
    const Tensor b = every_pair(1);
    const Tensor c = internal::CastIfNeeded(cos, wide.dtype());
    const Tensor s = internal::CastIfNeeded(sin, wide.dtype());
    const Tensor turned[] = {a * c - b * s, a * s + b * c};
    dims.back() = 2 * pairs;
    Tensor result = interleaved ? Reshape(Stack(turned, -1), dims) : Concat(turned, -1);
    if (const int64_t rest = x.shape()[-1] - 2 * pairs; rest > 0) {
      result = Concat({result, internal::Narrow(wide, last, 2 * pairs, rest)}, -1);
    }
    return internal::CastIfNeeded(result, x.dtype());
  });
}

}  // namespace tessera
