#include "tessera/train/layers.h"

#include "tessera/ops/elementwise/ops.h"
#include "tessera/ops/rows/ops.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/ops/training/ops.h"
#include "tessera/train/model/initializers.h"
#include "tessera/train/replica.h"

namespace tessera {
namespace {

using internal::UniformFor;

// Broadcasting would hide the commonest mistake, a [n,1] prediction for a [n] target.
Tensor TargetFor(const Tensor& prediction, const Tensor& target) {
  if (prediction.shape() == target.shape())
    return internal::CastIfNeeded(target, prediction.dtype());
  return internal::Reject("Loss", {&prediction, &target},
                          internal::Invalid("the shapes differ. Reshape one to the other."));
}

}  // namespace

Linear::Linear(int64_t inputs, int64_t outputs, bool has_bias)
    : weight_(Register("weight", Parameter({outputs, inputs}, UniformFor(inputs)))) {
  if (has_bias) bias_ = Register("bias", Parameter({outputs}, UniformFor(inputs)));
}

Tensor Linear::operator()(const Tensor& x) const {
  // The leading axes are flattened, so that the weight's gradient is a single matrix product.
  if (x.shape().rank() != 2 && x.shape()[-1] == weight_.shape()[1] && x.shape().rank() > 0) {
    Ints dims = internal::DimsOf(x.shape());
    dims.back() = weight_.shape()[0];
    return Reshape((*this)(Reshape(x, {x.shape().Product(0, x.shape().rank() - 1), x.shape()[-1]})),
                   dims);
  }
  Tensor product = MatMul(Autocast(x), Autocast(weight_), {.transpose_b = true});
  return bias_ ? std::move(product) + Autocast(*bias_) : product;
}

Tensor Dropout::operator()(const Tensor& x) const {
  if (!(rate_ >= 0 && rate_ < 1)) {
    return internal::Reject(
        "Dropout", {&x},
        internal::Invalid("the rate is ", rate_, ". Give 0 or more, and less than 1."));
  }
  const Replica* replica = CurrentReplica();
  if (replica == nullptr || !replica->training) return x;
  return Select(replica->random.Uniform(x.shape()) >= rate_, x * (1 / (1 - rate_)), 0);
}

Tensor Sequential::operator()(Tensor x) const {
  for (const auto& layer : layers_) x = layer(std::move(x));
  return x;
}

Tensor MseLoss(const Tensor& prediction, const Tensor& target) {
  const Tensor wide = internal::Widen(prediction);
  return internal::MeanSquaredDifference(wide, TargetFor(wide, target));
}

Tensor L1Loss(const Tensor& prediction, const Tensor& target) {
  const Tensor wide = internal::Widen(prediction);
  return Mean(Abs(wide - TargetFor(wide, target)));
}

Tensor CrossEntropyLoss(const Tensor& logits, const Tensor& labels) {
  const Tensor losses = internal::CrossEntropyOfLabelledRows(internal::Widen(logits), labels);
  return internal::MeanOfLabelled(losses, labels);
}

Tensor Accuracy(const Tensor& logits, const Tensor& labels) {
  const Tensor guesses = ArgMax(logits, -1);
  const Tensor truth = TargetFor(guesses, labels);
  return internal::MeanOfLabelled(Cast(Equal(guesses, truth), DType::kFloat32), truth);
}

Tensor BinaryCrossEntropyLoss(const Tensor& logits, const Tensor& target) {
  const Tensor x = internal::Widen(logits);
  return Mean(internal::SigmoidCrossEntropy(x, TargetFor(x, target)));
}

}  // namespace tessera
