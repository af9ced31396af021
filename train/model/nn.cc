#include "tessera/train/nn.h"

#include <algorithm>

#include "tessera/ops/composite/compose.h"
#include "tessera/train/model/initializers.h"
#include "tessera/train/replica.h"

namespace tessera::nn {
namespace {

using internal::FilledWith;

absl::Status CheckConvolution(int rank, bool transposed, int64_t in_channels, int64_t out_channels,
                              const Ints& kernel_size, const ConvLayerOptions& options) {
  TESSERA_RETURN_IF_ERROR(internal::Repeated("kernel_size", kernel_size, rank, 1).status());
  if (options.groups < 1 || in_channels % options.groups != 0 ||
      out_channels % options.groups != 0) {
    return internal::Invalid("groups is ", options.groups, ". Give a divisor of both ", in_channels,
                             " and ", out_channels, ".");
  }
  if (!transposed && options.output_padding != Ints{0}) {
    return internal::Invalid("only a transposed layer takes output_padding. Leave it out.");
  }
  return absl::OkStatus();
}

int64_t FanIn(const Shape& filter) {
  return filter.status().ok() ? filter.Product(1, filter.rank()) : 0;
}

Parameter NewFilter(int rank, int64_t first, int64_t second, const Ints& kernel_size,
                    int64_t groups) {
  Ints dims = kernel_size.size() == 1 ? Ints(rank, kernel_size[0]) : kernel_size;
  dims.insert(dims.begin(), {first, second / std::max<int64_t>(1, groups)});
  return {Shape(dims), internal::UniformFor(FanIn(Shape(dims)))};
}

// Moves a running statistic toward the latest one.
absl::Status Track(const Parameter& running, const Tensor& latest, double momentum) {
  const Variable& variable = running.variable();
  const Tensor target = internal::CastIfNeeded(StopGradient(latest), variable.dtype());
  return variable.AssignAdd((target - variable.Read()) * momentum);
}

}  // namespace

Convolution::Convolution(int rank, bool transposed, int64_t in_channels, int64_t out_channels,
                         const Ints& kernel_size, const ConvLayerOptions& options)
    : transposed_(transposed),
      options_(options),
      status_(CheckConvolution(rank, transposed, in_channels, out_channels, kernel_size, options)),
      weight_(Register("weight", NewFilter(rank, transposed ? in_channels : out_channels,
                                           transposed ? out_channels : in_channels, kernel_size,
                                           options.groups))) {
  if (!options.bias) return;
  bias_ = Register("bias", Parameter({out_channels}, internal::UniformFor(FanIn(weight_.shape()))));
}

Tensor Convolution::operator()(const Tensor& x) const {
  if (!status_.ok()) return internal::Reject("Conv", {&x}, status_);
  const ConvOptions options = {.strides = options_.stride,
                               .padding = options_.padding,
                               .dilations = options_.dilation,
                               .groups = options_.groups,
                               .channels_first = true};
  const Tensor weight = Autocast(weight_);
  Tensor y = transposed_ ? ConvTranspose(Autocast(x), weight, options, options_.output_padding)
                         : Conv(Autocast(x), weight, options);
  if (!bias_) return y;
  return std::move(y) + internal::AlongAxis(Autocast(*bias_), 1, weight_.shape().rank());
}

BatchNorm::BatchNorm(int64_t channels, double epsilon, double momentum)
    : epsilon_(epsilon),
      momentum_(momentum),
      weight_(Register("weight", Parameter({channels}, FilledWith(1)))),
      bias_(Register("bias", Parameter({channels}, FilledWith(0)))),
      running_mean_(Register("running_mean", Parameter::Buffer({channels}, FilledWith(0)))),
      running_var_(Register("running_var", Parameter::Buffer({channels}, FilledWith(1)))),
      num_batches_tracked_(
          Register("num_batches_tracked", Parameter::Buffer({}, FilledWith(0, DType::kInt64)))) {}

Tensor BatchNorm::operator()(const Tensor& x) const {
  const NormOptions options = {.epsilon = epsilon_, .channels_first = true};
  const Replica* replica = CurrentReplica();
  if (replica == nullptr || !replica->training) {
    return tessera::BatchNorm(x, {running_mean_, running_var_}, weight_, bias_, options);
  }
  return internal::Compose("BatchNorm", {&x}, [&]() -> absl::StatusOr<Tensor> {
    const ChannelMoments moments = BatchMoments(x, options);
    const Tensor y = tessera::BatchNorm(x, moments, weight_, bias_, options);
    if (internal::IsFailed(y) || x.shape().num_elements() == 0) return y;
    const int64_t count = x.shape().num_elements() / x.shape()[1];
    if (count == 1) {
      return internal::Invalid("training needs several values in each channel. Use a larger ",
                               "batch, or drop the last one.");
    }
    const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
    TESSERA_RETURN_IF_ERROR(Track(running_mean_, moments.mean, momentum_));
    TESSERA_RETURN_IF_ERROR(Track(running_var_, moments.variance * unbiased, momentum_));
    TESSERA_RETURN_IF_ERROR(num_batches_tracked_.variable().AssignAdd(1));
    return y;
  });
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, double epsilon)
    : groups_(groups),
      epsilon_(epsilon),
      weight_(Register("weight", Parameter({channels}, FilledWith(1)))),
      bias_(Register("bias", Parameter({channels}, FilledWith(0)))) {}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return tessera::GroupNorm(x, groups_, weight_, bias_, {epsilon_, true});
}

LayerNorm::LayerNorm(int64_t width, double epsilon)
    : epsilon_(epsilon),
      weight_(Register("weight", Parameter({width}, FilledWith(1)))),
      bias_(Register("bias", Parameter({width}, FilledWith(0)))) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  // Under mixed precision, the norm is computed in the parameters' dtype, float32.
  const Tensor weight = weight_;
  const Tensor input = weight.dtype() == DType::kFloat32 ? internal::Widen(x) : x;
  return tessera::LayerNorm(input, weight, bias_, epsilon_);
}

RMSNorm::RMSNorm(int64_t width, double epsilon)
    : epsilon_(epsilon), weight_(Register("weight", Parameter({width}, FilledWith(1)))) {}

Tensor RMSNorm::operator()(const Tensor& x) const { return RmsNorm(x, weight_, epsilon_); }

Embedding::Embedding(int64_t count, int64_t width)
    : weight_(Register("weight",
                       Parameter({count, width}, [](const Generator& random, const Shape& shape) {
                         return random.Normal(shape);
                       }))) {}

Tensor Embedding::operator()(const Tensor& indices) const { return Gather(weight_, indices); }

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads)
    : heads_(heads),
      in_proj_weight_(Register(
          "in_proj_weight", Parameter({3 * width, width}, internal::UniformWithin(std::sqrt(
                                                              1.5 / static_cast<double>(width)))))),
      in_proj_bias_(Register("in_proj_bias", Parameter({3 * width}, FilledWith(0)))),
      out_proj_weight_(
          Register("out_proj.weight", Parameter({width, width}, internal::UniformFor(width)))),
      out_proj_bias_(Register("out_proj.bias", Parameter({width}, FilledWith(0)))) {}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionOptions& options) const {
  const int64_t width = in_proj_weight_.shape()[1];
  const auto project = [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return MatMul(Autocast(x), weight, {.transpose_b = true}) + bias;
  };
  return internal::Compose(
      "MultiheadAttention", {&query, &key, &value}, [&]() -> absl::StatusOr<Tensor> {
        if (heads_ < 1 || width % heads_ != 0) {
          return internal::Invalid("heads is ", heads_, ". Give a divisor of the width ", width,
                                   ".");
        }
        const std::vector<Tensor> weights = Split(Autocast(in_proj_weight_), 3, 0);
        const std::vector<Tensor> biases = Split(Autocast(in_proj_bias_), 3, 0);
        std::vector<Tensor> parts = {query, key, value};
        for (size_t i = 0; i < parts.size(); ++i) {
          const Shape shape = parts[i].shape();
          if (shape.rank() != 3 || shape[2] != width) {
            return internal::Invalid("a shape does not match. Give [batch, sequence, ", width,
                                     "].");
          }
          const Tensor projected = project(parts[i], weights[i], biases[i]);
          parts[i] = Transpose(Reshape(projected, {shape[0], shape[1], heads_, width / heads_}),
                               {0, 2, 1, 3});
        }
        AttentionOptions cast = options;
        if (!cast.mask.is_null()) cast.mask = Autocast(cast.mask);
        const Tensor heads = Attention(parts[0], parts[1], parts[2], cast);
        return project(Reshape(Transpose(heads, {0, 2, 1, 3}), internal::DimsOf(query.shape())),
                       Autocast(out_proj_weight_), Autocast(out_proj_bias_));
      });
}

Tensor MaxPool::operator()(const Tensor& x) const {
  return tessera::MaxPool(x, kernel_size,
                          {.strides = stride,
                           .padding = padding,
                           .dilations = dilation,
                           .ceil_mode = ceil_mode,
                           .channels_first = true});
}

Tensor AvgPool::operator()(const Tensor& x) const {
  return tessera::AvgPool(x, kernel_size,
                          {.strides = stride,
                           .padding = padding,
                           .ceil_mode = ceil_mode,
                           .count_include_pad = count_include_pad,
                           .channels_first = true});
}

Tensor Upsample::operator()(const Tensor& x) const {
  using enum ResizeOptions::Coordinates;
  Ints size;
  for (int axis = 2; axis < x.shape().rank(); ++axis) {
    size.push_back(x.shape()[axis] * std::clamp<int64_t>(scale_factor, -1, INT32_MAX));
  }
  return Resize(x, size, {mode, align_corners ? kAlignCorners : kHalfPixel, true});
}

Tensor Flatten::operator()(const Tensor& x) const {
  return Reshape(x, {x.shape()[0], x.shape().Product(1, x.shape().rank())});
}

}  // namespace tessera::nn
