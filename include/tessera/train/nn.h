// Layers with the names, arguments, parameters and initial values of those in torch.nn, so that a
// state dict from PyTorch loads into them. Images are [batch, channels, spatial...].
#pragma once

#include <optional>

#include "tessera/ops/nn.h"
#include "tessera/train/layers.h"

#pragma GCC visibility push(default)
namespace tessera::nn {

// Each list has a number for each spatial axis, or one for all.
struct ConvLayerOptions {
  Ints stride = {1};
  Ints padding = {0};
  Ints output_padding = {0};  // For the transposed layers.
  Ints dilation = {1};
  int64_t groups = 1;
  bool bias = true;
};

// The base of the convolution layers. Use the aliases below, such as Conv2d.
class Convolution : public Module {
 public:
  Tensor operator()(const Tensor& x) const;

 protected:
  Convolution(int rank, bool transposed, int64_t in_channels, int64_t out_channels,
              const Ints& kernel_size, const ConvLayerOptions& options);

 private:
  bool transposed_;
  ConvLayerOptions options_;
  absl::Status status_;
  Parameter weight_;
  std::optional<Parameter> bias_;
};

template <int kRank, bool kTransposed>
class ConvNd : public Convolution {
 public:
  ConvNd(int64_t in_channels, int64_t out_channels, const Ints& kernel_size,
         const ConvLayerOptions& options = {})
      : Convolution(kRank, kTransposed, in_channels, out_channels, kernel_size, options) {}
};
using Conv1d = ConvNd<1, false>;
using Conv2d = ConvNd<2, false>;
using Conv3d = ConvNd<3, false>;
using ConvTranspose1d = ConvNd<1, true>;
using ConvTranspose2d = ConvNd<2, true>;
using ConvTranspose3d = ConvNd<3, true>;

// In a training step, normalizes with the batch's statistics and updates the running statistics.
// Outside training, normalizes with the running statistics.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels, double epsilon = 1e-5, double momentum = 0.1);
  Tensor operator()(const Tensor& x) const;

 private:
  double epsilon_;
  double momentum_;
  Parameter weight_;
  Parameter bias_;
  Parameter running_mean_;
  Parameter running_var_;
  Parameter num_batches_tracked_;
};
using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;
using BatchNorm3d = BatchNorm;

class GroupNorm : public Module {
 public:
  GroupNorm(int64_t groups, int64_t channels, double epsilon = 1e-5);
  Tensor operator()(const Tensor& x) const;

 private:
  int64_t groups_;
  double epsilon_;
  Parameter weight_;
  Parameter bias_;
};

// These two work along the last axis.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t width, double epsilon = 1e-5);
  Tensor operator()(const Tensor& x) const;

 private:
  double epsilon_;
  Parameter weight_;
  Parameter bias_;
};

class RMSNorm : public Module {
 public:
  // The default is float32's machine epsilon.
  explicit RMSNorm(int64_t width, double epsilon = 0x1p-23);
  Tensor operator()(const Tensor& x) const;

 private:
  double epsilon_;
  Parameter weight_;
};

class Embedding : public Module {
 public:
  Embedding(int64_t count, int64_t width);
  Tensor operator()(const Tensor& indices) const;

 private:
  Parameter weight_;
};

// Inputs are [batch, sequence, width], as with PyTorch's batch_first. A mask has the same meaning
// as for Attention: true lets a query attend to a key.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t width, int64_t heads);
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options = {}) const;
  Tensor operator()(const Tensor& x) const { return (*this)(x, x, x); }

 private:
  int64_t heads_;
  Parameter in_proj_weight_;
  Parameter in_proj_bias_;
  Parameter out_proj_weight_;
  Parameter out_proj_bias_;
};

// These have no parameters: `MaxPool2d{{2}}`, `Upsample{2}`.
struct MaxPool {
  Tensor operator()(const Tensor& x) const;

  Ints kernel_size;
  Ints stride = {};  // By default, the kernel's size.
  Ints padding = {0};
  Ints dilation = {1};
  bool ceil_mode = false;
};
using MaxPool1d = MaxPool;
using MaxPool2d = MaxPool;
using MaxPool3d = MaxPool;

struct AvgPool {
  Tensor operator()(const Tensor& x) const;

  Ints kernel_size;
  Ints stride = {};
  Ints padding = {0};
  bool ceil_mode = false;
  bool count_include_pad = true;
};
using AvgPool1d = AvgPool;
using AvgPool2d = AvgPool;
using AvgPool3d = AvgPool;

struct Upsample {
  Tensor operator()(const Tensor& x) const;

  int64_t scale_factor;
  ResizeOptions::Method mode = ResizeOptions::Method::kNearest;
  bool align_corners = false;
};

// Keeps the batch axis.
struct Flatten {
  Tensor operator()(const Tensor& x) const;
};

}  // namespace tessera::nn
#pragma GCC visibility pop
