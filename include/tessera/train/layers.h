// Layers and losses. The activations are the ops Relu, Gelu, Tanh, Sigmoid and Softmax.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tessera/train/module.h"

#pragma GCC visibility push(default)
namespace tessera {

// x times the transpose of "weight", plus "bias". Names, shapes and initial values are as in
// PyTorch.
class Linear : public Module {
 public:
  Linear(int64_t inputs, int64_t outputs, bool has_bias = true);
  Tensor operator()(const Tensor& x) const;

 private:
  Parameter weight_;
  std::optional<Parameter> bias_;
};

// In a training step, zeroes each element with probability `rate` and scales the others by 1 / (1 -
// rate). Outside training, returns its input unchanged.
class Dropout {
 public:
  explicit Dropout(double rate) : rate_(rate) {}
  Tensor operator()(const Tensor& x) const;

 private:
  double rate_;
};

// Layers or functions, one after another: `Sequential(Linear(784, 128), Relu, Linear(128, 10))`. A
// layer's parameters are prefixed with its position, as in "0.weight".
class Sequential : public Module {
 public:
  template <typename... Layers>
  explicit Sequential(Layers... layers) {
    (Append(std::move(layers)), ...);
  }
  Tensor operator()(Tensor x) const;

 private:
  template <typename Layer>
  void Append(Layer layer) {
    if constexpr (std::derived_from<Layer, Module>) Register(std::to_string(layers_.size()), layer);
    layers_.emplace_back(std::move(layer));
  }

  std::vector<std::function<Tensor(Tensor)>> layers_;
};

// Each of these functions returns a mean over the batch. The losses compute 16-bit inputs in
// float32.
Tensor MseLoss(const Tensor& prediction, const Tensor& target);
Tensor L1Loss(const Tensor& prediction, const Tensor& target);
// These two take [batch, classes] logits and each row's class. Rows labelled -100 are ignored; if
// every row is, the result is 0.
Tensor CrossEntropyLoss(const Tensor& logits, const Tensor& labels);
Tensor Accuracy(const Tensor& logits, const Tensor& labels);
// Takes logits, and targets from 0 to 1.
Tensor BinaryCrossEntropyLoss(const Tensor& logits, const Tensor& target);

}  // namespace tessera
#pragma GCC visibility pop
