// The ops of neural networks. The rules at the top of tessera/ops/ops.h apply.
//
// Images have 1 to 3 spatial axes. They are [batch, spatial..., channels] as in TensorFlow, or with
// `channels_first`, [batch, channels, spatial...] as in PyTorch.
#pragma once

#include <optional>

#include "tessera/ops/math.h"
#include "tessera/ops/ops.h"

#pragma GCC visibility push(default)
namespace tessera {

Tensor Softplus(Operand x);
Tensor Softsign(const Tensor& x);
Tensor Elu(Operand x);
Tensor Selu(const Tensor& x);
Tensor LeakyRelu(const Tensor& x, double alpha = 0.2);
Tensor Relu6(const Tensor& x);
Tensor Silu(const Tensor& x);
Tensor Mish(const Tensor& x);
Tensor HardSigmoid(const Tensor& x);  // Relu6(x + 3) / 6
Tensor HardSwish(const Tensor& x);
Tensor GeluTanh(const Tensor& x);  // The approximation of Gelu that GPT-2 uses.

// In these options, a list has a number for each spatial axis, or one for all. `padding` may also
// have two for each axis: first all that go before, then all that go after.
struct ConvOptions {
  Ints strides = {1};
  Ints padding = {0};
  // TensorFlow's "SAME", in place of `padding`: the result's size is the image's size divided by
  // the stride, rounded up.
  bool same_padding = false;
  Ints dilations = {1};
  int64_t groups = 1;
  bool channels_first = false;
  // Lets a GPU round float32 operands to 10 bits of mantissa, for speed.
  bool allow_tf32 = false;
};
// The filter is [spatial..., in / groups, out], or with `channels_first`,
// [out, in / groups, spatial...].
Tensor Conv(const Tensor& x, const Tensor& filter, const ConvOptions& options = {});
// The gradient of Conv with respect to its image. The filter is therefore laid out as for the Conv
// that maps this op's result to `x`. `output_padding` adds elements at the end of each spatial
// axis.
Tensor ConvTranspose(const Tensor& x, const Tensor& filter, const ConvOptions& options = {},
                     const Ints& output_padding = {0});

struct PoolOptions {
  Ints strides = {};  // By default, the window's size.
  Ints padding = {0};
  bool same_padding = false;
  Ints dilations = {1};
  // Keeps a last window that reaches beyond the padding.
  bool ceil_mode = false;
  // AvgPool counts the padding among the elements that it divides by.
  bool count_include_pad = false;
  bool channels_first = false;
};
Tensor MaxPool(const Tensor& x, const Ints& window, const PoolOptions& options = {});
// The indices are positions in the flattened `x`.
ValuesAndIndices MaxPoolWithArgmax(const Tensor& x, const Ints& window,
                                   const PoolOptions& options = {});
Tensor AvgPool(const Tensor& x, const Ints& window, const PoolOptions& options = {});

struct ResizeOptions {
  enum class Method { kNearest, kLinear, kCubic };
  // Where element i of the result is sampled in an image that is s times as long as the result.
  // kHalfPixel: at (i + 0.5) * s - 0.5. kAsymmetric: at i * s. kAlignCorners: so that the first
  // elements of both coincide, and so do the last.
  enum class Coordinates { kHalfPixel, kAsymmetric, kAlignCorners };

  Method method = Method::kLinear;
  Coordinates coordinates = Coordinates::kHalfPixel;
  bool channels_first = false;
};
Tensor Resize(const Tensor& x, const Ints& size, const ResizeOptions& options = {});

// In the norms, `scale` and `offset` have one element for each channel; pass a null tensor to omit
// either. They may be float32 when `x` has a 16-bit type. Statistics are computed in float32 or
// wider.
struct NormOptions {
  double epsilon = 1e-5;
  bool channels_first = false;
};
struct ChannelMoments {
  Tensor mean;
  Tensor variance;  // The biased variance: divided by n, not by n - 1.
};
// Reduces over every axis except the channel axis.
ChannelMoments BatchMoments(const Tensor& x, const NormOptions& options = {});
Tensor BatchNorm(const Tensor& x, const ChannelMoments& moments, const Tensor& scale,
                 const Tensor& offset, const NormOptions& options = {});
Tensor GroupNorm(const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& offset,
                 const NormOptions& options = {});
// Along the last axis.
Tensor RmsNorm(const Tensor& x, const Tensor& scale, double epsilon = 1e-6);

struct AttentionOptions {
  // A query sees no key after its own position.
  bool causal = false;
  // The position of the first query among the keys. By default the last query is aligned with the
  // last key.
  std::optional<int64_t> query_offset{};
  // By default 1 / sqrt(width), where width is the size of the queries' last axis.
  std::optional<double> scale{};
  // Broadcast to [batch, heads, queries, keys]. A bool mask is true where a query may attend to a
  // key. A floating mask is added to the scores.
  Tensor mask{};
  // The number of valid keys, as a scalar or for each batch entry. The number is read on the
  // device. The keys and values beyond it, such as the unused end of a cache, may hold anything.
  Tensor key_length{};
};
// Softmax(query key^T scale + mask) value, in memory that is linear in the sequences' lengths. The
// operands are [batch, heads, sequence, width]. Consecutive query heads may share a key head. A
// query that sees no key gives zeros.
Tensor Attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

// Rotates pairs of elements on the last axis. `cos` and `sin` have an element for each pair, and
// broadcast to the other axes. Elements beyond the pairs are unchanged. With n pairs, pair i is the
// elements i and n + i, or, if `interleaved`, 2i and 2i + 1.
Tensor RotaryEmbedding(const Tensor& x, const Tensor& cos, const Tensor& sin,
                       bool interleaved = false);

}  // namespace tessera
#pragma GCC visibility pop
