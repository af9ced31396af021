// Convolutions whose filters are constant, as they are in inference.
#include <algorithm>

#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/convolution/ops.h"
#include "tessera/ops/pooling/ops.h"

namespace tessera::internal {
namespace {

bool HasConstantFilter(const Rewriter& r, const Node& convolution,
                       DTypeSet dtypes = {DType::kFloat32}) {
  const Value& filter = r.value(convolution.inputs[1]);
  return convolution.params->As<ConvParams>()->result == ConvPart::kOutput &&
         filter.is_constant() && dtypes.contains(filter.dtype);
}

// Gives each channels-first value after such a convolution a twin that has its channels last.
class ChannelsLastTwins {
 public:
  explicit ChannelsLastTwins(ConvolutionLayout layout) : layout_(layout) {}

  Tensor Rewrite(Rewriter& r, const Node& node) {
    if (node.Is("Conv")) return OfConvolution(r, node);
    const int rank = r.shape(node.outputs[0]).rank();
    const auto has_twin = [&](ValueId id) {
      return r.shape(id).rank() == rank && twins_.contains(IdentityOf(r[id]));
    };
    if (std::ranges::none_of(node.inputs, has_twin)) return {};
    if (TraitsOf(*node.op).cpu_loop != nullptr) {
      return ChannelsFirst(Run(*node.op, Pointers(TwinsOf(r, node, rank)), *node.params));
    }
    if (node.Is("ConcatV2")) {
      const int axis = AxisFromStart(AttrOf<int64_t>(node, "axis"), rank);
      return ChannelsFirst(Concat(TwinsOf(r, node, rank), MovedAxis(axis, rank)));
    }
    if (node.Is("Mean")) {
      Ints axes = AttrOf<Ints>(node, "axes");
      for (int64_t& axis : axes) axis = MovedAxis(AxisFromStart(axis, rank), rank);
      return ChannelsFirst(Mean(TwinsOf(r, node, rank)[0], axes, true));
    }
    return node.Is("MaxPool") || node.Is("AvgPool") ? OfPooling(r, node, rank) : Tensor();
  }

 private:
  static int MovedAxis(int axis, int rank) {
    if (axis == 0) return 0;
    return axis == 1 ? rank - 1 : axis - 1;
  }

  Tensor ChannelsLast(const Tensor& x, int rank) const {
    if (x.shape().rank() == 0) return x;
    const auto known = twins_.find(IdentityOf(x));
    if (known != twins_.end() && x.shape().rank() == rank) return known->second;
    Ints dims = DimsOf(x.shape());
    dims.insert(dims.begin(), rank - dims.size(), 1);
    return MoveAxis(Reshaped(x, dims), 1, rank - 1);
  }

  // Those whose readers all take the twin are never computed.
  Tensor ChannelsFirst(const Tensor& twin) {
    if (IsFailed(twin)) return twin;
    const Tensor x = MoveAxis(twin, twin.shape().rank() - 1, 1);
    twins_[IdentityOf(x)] = twin;
    return x;
  }

  std::vector<Tensor> TwinsOf(Rewriter& r, const Node& node, int rank) const {
    std::vector<Tensor> twins;
    for (const ValueId id : node.inputs) twins.push_back(ChannelsLast(r[id], rank));
    return twins;
  }

  Tensor OfConvolution(Rewriter& r, const Node& node) {
    ConvParams params = *node.params->As<ConvParams>();
    if (!HasConstantFilter(r, node, layout_.dtypes) || params.window.channels_last != 0) return {};
    params.window.channels_last = 1;
    params.window.filter_channels_last = layout_.filter_channels_last ? 1 : 0;
    const int rank = r.shape(node.inputs[0]).rank();
    const Tensor x = ChannelsLast(r[node.inputs[0]], rank);
    const Tensor filter = r[node.inputs[1]];
    return ChannelsFirst(ConvolutionPart(
        x, layout_.filter_channels_last ? MoveAxis(filter, 1, rank - 1) : filter, params));
  }

  Tensor OfPooling(Rewriter& r, const Node& node, int rank) {
    PoolParams params = *node.params->As<PoolParams>();
    if (params.window.channels_last != 0 || params.kernel == PoolKernel::kAverageGradient)
      return {};
    params.window.channels_last = 1;
    const Tensor x = TwinsOf(r, node, rank)[0];
    return ChannelsFirst(node.Is("MaxPool")
                             ? PoolMaxima(x, params.window)
                             : PoolAverages(x, params.window, params.counts_padding));
  }

  const ConvolutionLayout layout_;
  absl::flat_hash_map<const void*, Tensor> twins_;
};

// (Conv(x, filter) + bias - mean) * factor + offset, where the bias and the offset may be missing.
Tensor FoldBatchNorm(Rewriter& r, const Node& product) {
  const auto is_constant = [&](ValueId id) { return r.value(id).is_constant(); };
  const auto scaled = Operands(&product, is_constant);
  const Node* difference = scaled ? r.OnlyMadeFor(scaled->second, "Sub") : nullptr;
  if (difference == nullptr || !is_constant(difference->inputs[1])) return {};
  const auto biased = Operands(r.OnlyMadeFor(difference->inputs[0], "AddV2"), is_constant);
  const Node* convolution = r.OnlyMadeFor(biased ? biased->second : difference->inputs[0], "Conv");
  if (convolution == nullptr || !HasConstantFilter(r, *convolution)) return {};
  const ConvParams& params = *convolution->params->As<ConvParams>();
  const Shape images = r.shape(convolution->outputs[0]);
  if (!RunsAlong(r.shape(scaled->first), images, params.window.channels_last != 0 ? -1 : 1)) {
    return {};
  }
  const Tensor factor = r[scaled->first];
  const Tensor mean = r[difference->inputs[1]];
  const Tensor filter =
      r[convolution->inputs[1]] * AlongAxis(Reshape(factor, {-1}), 0, images.rank());
  const Tensor shift = (biased ? r[biased->first] - mean : Neg(mean)) * factor;
  return ConvolutionPart(r[convolution->inputs[0]], filter, params) + shift;
}

// (Conv(x, filter) + a) + b, for constants a and b.
Tensor MergeBiases(Rewriter& r, const Node& sum) {
  const auto is_constant = [&](ValueId id) { return r.value(id).is_constant(); };
  const auto outer = Operands(&sum, is_constant);
  const auto inner = outer ? Operands(r.OnlyMadeFor(outer->second, "AddV2"), is_constant) : outer;
  const Node* convolution = inner ? r.MadeBy(inner->second, "Conv") : nullptr;
  if (!outer || !inner || convolution == nullptr || !HasConstantFilter(r, *convolution) ||
      r.shape(outer->first) != r.shape(inner->first)) {
    return {};
  }
  return r[inner->second] + (r[inner->first] + r[outer->first]);
}

}  // namespace

Graph FoldBatchNorms(Graph graph, DerivedConstants& derived) {
  for (const auto& [op, rule] : {std::pair("Mul", &FoldBatchNorm), {"AddV2", &MergeBiases}}) {
    graph = Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) {
      return node.Is(op) ? rule(r, node) : Tensor();
    });
    graph = FoldConstants(std::move(graph), derived);
  }
  return graph;
}

Graph PutChannelsLast(Graph graph, ConvolutionLayout layout) {
  ChannelsLastTwins twins(layout);
  return Rewriter::Apply(std::move(graph),
                         [&](Rewriter& r, const Node& node) { return twins.Rewrite(r, node); });
}

Graph PackFilters(Graph graph, DerivedConstants& derived) {
  const auto packed = [&](Rewriter& r, const Node& convolution, const Tensor& bias) -> Tensor {
    const Tensor x = r[convolution.inputs[0]];
    const Tensor filter = r[convolution.inputs[1]];
    const std::optional<PackedConvolution> plan =
        PlanPackedConvolution(*convolution.params->As<ConvParams>(), !bias.is_null(), *DeviceOf(x));
    if (!plan) return {};
    const Tensor weights = derived.Get(plan->layout, {filter}, plan->filter_bytes,
                                       [&] { return PackFilter(filter, *plan); });
    return weights.is_null() ? weights : ConvolvePacked(x, weights, bias, *plan);
  };
  const auto is_ready = [](const Rewriter& r, const Node* node) {
    return node != nullptr && node->Is("Conv") && HasConstantFilter(r, *node) &&
           node->params->As<ConvParams>()->window.channels_last != 0;
  };
  graph = Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) -> Tensor {
    if (!node.Is("AddV2") && !node.Is("BiasAdd")) return {};
    const Node* convolution = r.OnlyMadeFor(node.inputs[0], "Conv");
    const bool is_bias = RunsAlong(r.shape(node.inputs[1]), r.shape(node.inputs[0]), -1);
    return is_bias && is_ready(r, convolution) ? packed(r, *convolution, r[node.inputs[1]])
                                               : Tensor();
  });
  return Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) {
    return is_ready(r, &node) ? packed(r, node, {}) : Tensor();
  });
}

}  // namespace tessera::internal
