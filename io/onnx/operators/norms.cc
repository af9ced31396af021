#include <numeric>

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

NormOptions NormOptionsOf(const Node& n) {
  return {.epsilon = n.Float("epsilon", 1e-5), .channels_first = n.rank() > 1};
}

Result LowerBatchNorm(const Node& n) {
  const Tensor x = n[0];
  if (!n.Flag("training_mode")) {
    if (n.wants(1) || n.wants(2)) {
      return Error(absl::StatusCode::kUnimplemented,
                   "it gives statistics without training_mode. Export the model for inference.");
    }
    return BatchNorm(x, {n[3], n[4]}, n[1], n[2], NormOptionsOf(n));
  }
  const ChannelMoments moments = BatchMoments(x, NormOptionsOf(n));
  const double momentum = n.Float("momentum", 0.9);
  const auto updated = [&](const Tensor& running, const Tensor& latest) {
    return running * momentum + Cast(latest, running.dtype()) * (1 - momentum);
  };
  return {BatchNorm(x, moments, n[1], n[2], NormOptionsOf(n)), updated(n[3], moments.mean),
          updated(n[4], moments.variance)};
}

Result LowerInstanceNorm(const Node& n) {
  return GroupNorm(n[0], n.shape()[1], n[1], n[2], NormOptionsOf(n));
}

Result LowerGroupNorm(const Node& n) {
  const int64_t groups = n.Int("num_groups");
  // Before opset 21, the scale and the bias had an element for each group.
  const auto for_each_channel = [&](const Tensor& x) {
    if (groups < 1 || x.shape() != Shape{groups}) return x;
    return Reshape(BroadcastTo(ExpandDims(x, 1), {groups, n.shape()[1] / groups}), {-1});
  };
  return GroupNorm(n[0], groups, for_each_channel(n[1]), for_each_channel(n[2]), NormOptionsOf(n));
}

// Returns the first input, with the axes from "axis" on flattened into one.
absl::StatusOr<Tensor> AsRows(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const int axis, n.Axis(-1));
  Ints dims(n.shape().dims().begin(), n.shape().dims().begin() + axis);
  dims.push_back(n.shape().Product(axis, n.rank()));
  return Reshaped(n[0], dims);
}

Result LowerLayerNorm(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor rows, AsRows(n));
  const double epsilon = n.Float("epsilon", 1e-5);
  const Shape row = {rows.shape()[-1]};
  const Ints dims = DimsOf(n.shape());
  const bool is_plain =
      rows.shape().rank() == n.rank() && n.shape(1) == row && (!n.has(2) || n.shape(2) == row);
  const Tensor scale = is_plain ? n[1] : Fill(row, 1, n.dtype());
  const Tensor offset = is_plain && n.has(2) ? n[2] : Fill(row, 0, n.dtype());
  Tensor y = Reshaped(LayerNorm(rows, scale, offset, epsilon), dims);
  if (!is_plain) y = std::move(y) * n[1];
  if (!is_plain && n.has(2)) y = std::move(y) + n[2];
  if (!n.wants(1) && !n.wants(2)) return y;

  Ints kept = DimsOf(rows.shape());
  kept.resize(rows.shape().rank() > 0 ? kept.size() - 1 : 0);
  kept.resize(dims.size(), 1);
  const Tensor wide = Cast(rows, DType::kFloat32);
  const Tensor mean = Mean(wide, {-1}, true);
  const Tensor variance = Mean(SquaredDifference(wide, mean), {-1}, true);
  return {y, Reshape(mean, kept), Reshape(Rsqrt(variance + epsilon), kept)};
}

Result LowerRmsNorm(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor rows, AsRows(n));
  const Tensor normal = RmsNorm(rows, {}, n.Float("epsilon", 1e-5));
  return CastIfNeeded(Reshaped(normal, DimsOf(n.shape())), n.dtype(1)) * n[1];
}

Result LowerLpNorm(const Node& n) {
  const int64_t order = n.Int("p", 2);
  if (order != 1 && order != 2) return Invalid("p is ", order, ". Give 1 or 2.");
  const Ints axes = {n.Int("axis", -1)};
  const Tensor x = Widen(n[0]);
  const Tensor norm = order == 1 ? Sum(Abs(x), axes, true) : Sqrt(Sum(Square(x), axes, true));
  return CastIfNeeded(x / Select(Equal(norm, 0), 1, norm), n.dtype());
}

// The mean of the squares over neighbouring channels is a pooling along that axis.
Result LowerLrn(const Node& n) {
  const int64_t size = n.Int("size");
  const Tensor x = Widen(n[0]);
  const Tensor columns =
      Reshape(Square(x), {n.shape()[0], n.shape()[1], n.shape().Product(2, n.rank())});
  const Tensor means =
      AvgPool(columns, {size},
              {.strides = {1}, .padding = {(size - 1) / 2, size / 2}, .count_include_pad = true});
  const Tensor base =
      Reshape(means, DimsOf(n.shape())) * n.Float("alpha", 1e-4) + n.Float("bias", 1);
  return CastIfNeeded(x / Pow(base, n.Float("beta", 0.75)), n.dtype());
}

}  // namespace

Operators NormOperators() {
  constexpr AttributeRule kEpsilon = FloatAttr("epsilon");
  // Statistics are always taken in float32 at least.
  constexpr AttributeRule kStashType = TypeAttr("stash_type");
  return {
      {.name = "BatchNormalization",
       .lower = LowerBatchNorm,
       .inputs = {5},
       .attributes = {kEpsilon, FloatAttr("momentum"), IntAttr("spatial"),
                      IntAttr("training_mode")},
       .most_outputs = 3,
       .since = 7},
      {"GroupNormalization",
       LowerGroupNorm,
       {3},
       {kEpsilon, Required(IntAttr("num_groups")), kStashType}},
      {"InstanceNormalization", LowerInstanceNorm, {3}, {kEpsilon}},
      {"LRN",
       LowerLrn,
       {1},
       {FloatAttr("alpha"), FloatAttr("beta"), FloatAttr("bias"), Required(IntAttr("size"))}},
      {"LayerNormalization",
       LowerLayerNorm,
       {2, 3},
       {IntAttr("axis"), kEpsilon, kStashType},
       {},
       3},
      {"LpNormalization", LowerLpNorm, {1}, {IntAttr("axis"), IntAttr("p")}},
      {"RMSNormalization", LowerRmsNorm, {2}, {IntAttr("axis"), kEpsilon, kStashType}},
  };
}

}  // namespace tessera::internal::onnx
