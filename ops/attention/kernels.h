// Attention without the matrix of all scores. The kernels go through the keys a block at a time,
// and keep each query's largest score so far, the sum of its weights, and its weighted values.
#pragma once

#include <algorithm>
#include <limits>

#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/walk.h"

namespace tessera::internal {

// The inputs are the queries, the keys and the values, then the mask and the int64 lengths, if any.
struct AttentionParams {
  double scale = 1;
  bool causal = false;
  bool queries_are_last = false;  // Aligns the queries with the last keys; ignores query_offset.
  int64_t query_offset = 0;
  bool has_mask = false;
  bool has_lengths = false;
  // A query that sees no key gives NaN, as a softmax of its scores would.
  bool hidden_rows_are_nan = false;
};

template <typename T>
struct AttentionProblem {
  using F = ComputeType<T>;
  // The score of a key that is masked out.
  static constexpr F kHidden = -std::numeric_limits<F>::infinity();

  // One query head of one batch entry.
  struct Head {
    const T* queries;
    const T* keys;
    const T* values;
    T* results;
    int64_t mask_start;
    int64_t length;
    int64_t query_offset;
  };

  AttentionProblem(const AttentionParams& params, const KernelContext& c)
      : p(params),
        heads(c.input(0).shape[1]),
        key_heads(c.input(1).shape[1]),
        query_count(c.input(0).shape[2]),
        key_count(c.input(1).shape[2]),
        width(c.input(0).shape[3]),
        value_width(c.input(2).shape[3]),
        queries(c.input(0).as<T>()),
        keys(c.input(1).as<T>()),
        values(c.input(2).as<T>()),
        results(c.output().as<T>()) {
    if (p.has_mask) {
      const TensorView& given = c.input(3);
      mask_walk = BroadcastWalk({1, 1, 1, 1}, {&given.shape});
      mask = given.data;
      mask_is_bool = given.dtype == DType::kBool;
    }
    if (p.has_lengths) {
      lengths = c.inputs.back()->as<int64_t>();
      length_stride = c.inputs.back()->size() == 1 ? 0 : 1;
    }
  }

  // `index` counts through the heads of all batch entries.
  TESSERA_HOST_DEVICE Head HeadAt(int64_t index) const {
    const int64_t entry = index / heads;
    const int64_t shared = index / (heads / key_heads);
    // CheckedIndices has already reported a length that is out of range, and replaced it by -1.
    const int64_t length =
        lengths == nullptr ? key_count : std::max<int64_t>(0, lengths[entry * length_stride]);
    return {queries + index * query_count * width,
            keys + shared * key_count * width,
            values + shared * key_count * value_width,
            results + index * query_count * value_width,
            entry * mask_walk.strides[0][0] + index % heads * mask_walk.strides[0][1],
            length,
            p.queries_are_last ? length - query_count : p.query_offset};
  }

  // Returns one past the last key that `query` may attend to.
  TESSERA_HOST_DEVICE int64_t KeyEnd(const Head& head, int64_t query) const {
    if (!p.causal) return head.length;
    return std::max<int64_t>(0, std::min(head.length, query + head.query_offset + 1));
  }

  // Scales and masks the dot product of a query and a key. Requires key < KeyEnd(head, query).
  TESSERA_HOST_DEVICE F Score(const Head& head, int64_t query, int64_t key, F product) const {
    const F score = product * static_cast<F>(p.scale);
    if (mask == nullptr) return score;
    const int64_t at =
        head.mask_start + query * mask_walk.strides[0][2] + key * mask_walk.strides[0][3];
    if (!mask_is_bool) return score + static_cast<F>(static_cast<const T*>(mask)[at]);
    if (static_cast<const bool*>(mask)[at]) return score;
    return kHidden;
  }

  AttentionParams p;
  int64_t heads, key_heads, query_count, key_count, width, value_width;
  const T* queries;
  const T* keys;
  const T* values;
  T* results;
  Walk mask_walk{};
  const void* mask = nullptr;
  bool mask_is_bool = false;
  const int64_t* lengths = nullptr;
  int64_t length_stride = 0;
};

namespace cpu {
size_t AttentionScratch(Target, const KernelContext& context);
absl::Status Attend(Target, const AttentionParams& params, const KernelContext& context);
}  // namespace cpu
namespace cuda {
inline size_t AttentionScratch(Target, const KernelContext&) { return 0; }
absl::Status Attend(Target, const AttentionParams& params, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
