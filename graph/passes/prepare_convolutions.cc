// Passes for convolutions whose filters are constant, as they are in inference.
#include <algorithm>
#include <cmath>

#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/convolution/ops.h"
#include "tessera/ops/pooling/ops.h"

namespace tessera::internal {

bool HasConstantFilter(const Rewriter& r, const Node& convolution, DTypeSet dtypes) {
  const Value& filter = r.value(convolution.inputs[1]);
  return convolution.params->As<ConvParams>()->result == ConvPart::kOutput &&
         filter.is_constant() && dtypes.contains(filter.dtype);
}

namespace {

// Computes those convolutions, and the ops that follow them, with channels last. Each original
// value becomes a transpose of its channels-last version, which later ops read instead if they can.
class ChannelsLastConverter {
 public:
  explicit ChannelsLastConverter(ConvolutionLayout layout) : layout_(layout) {}

  Tensor Rewrite(Rewriter& r, const Node& node) {
    if (node.Is("Conv")) return RewriteConvolution(r, node);
    const int rank = r.shape(node.outputs[0]).rank();
    const auto has_channels_last = [&](ValueId id) {
      return r.shape(id).rank() == rank && channels_last_.contains(IdentityOf(r[id]));
    };
    if (std::ranges::none_of(node.inputs, has_channels_last)) return {};
    if (TraitsOf(*node.op).cpu_loop != nullptr) {
      return ChannelsFirst(
          Run(*node.op, Pointers(ChannelsLastInputs(r, node, rank)), *node.params));
    }
    if (node.Is("ConcatV2")) {
      const int axis = AxisFromStart(AttrOf<int64_t>(node, "axis"), rank);
      return ChannelsFirst(Concat(ChannelsLastInputs(r, node, rank), MovedAxis(axis, rank)));
    }
    if (node.Is("Mean")) {
      Ints axes = AttrOf<Ints>(node, "axes");
      for (int64_t& axis : axes) axis = MovedAxis(AxisFromStart(axis, rank), rank);
      return ChannelsFirst(Mean(ChannelsLastInputs(r, node, rank)[0], axes, true));
    }
    return node.Is("MaxPool") || node.Is("AvgPool") ? RewritePooling(r, node, rank) : Tensor();
  }

 private:
  static int MovedAxis(int axis, int rank) {
    if (axis == 0) return 0;
    return axis == 1 ? rank - 1 : axis - 1;
  }

  Tensor ChannelsLast(const Tensor& x, int rank) const {
    if (x.shape().rank() == 0) return x;
    const auto known = channels_last_.find(IdentityOf(x));
    if (known != channels_last_.end() && x.shape().rank() == rank) return known->second;
    Ints dims = DimsOf(x.shape());
    dims.insert(dims.begin(), rank - dims.size(), 1);
    return MoveAxis(Reshaped(x, dims), 1, rank - 1);
  }

  // Transposes a result back to channels first, and remembers its channels-last version. If all
  // readers use that version, the transpose is removed as dead code.
  Tensor ChannelsFirst(const Tensor& channels_last) {
    if (IsFailed(channels_last)) return channels_last;
    const Tensor x = MoveAxis(channels_last, channels_last.shape().rank() - 1, 1);
    channels_last_[IdentityOf(x)] = channels_last;
    return x;
  }

  std::vector<Tensor> ChannelsLastInputs(Rewriter& r, const Node& node, int rank) const {
    std::vector<Tensor> inputs;
    for (const ValueId id : node.inputs) inputs.push_back(ChannelsLast(r[id], rank));
    return inputs;
  }

  Tensor RewriteConvolution(Rewriter& r, const Node& node) {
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

  Tensor RewritePooling(Rewriter& r, const Node& node, int rank) {
    PoolParams params = *node.params->As<PoolParams>();
    if (params.window.channels_last != 0 || params.kernel == PoolKernel::kAverageGradient)
      return {};
    params.window.channels_last = 1;
    const Tensor x = ChannelsLastInputs(r, node, rank)[0];
    return ChannelsFirst(node.Is("MaxPool")
                             ? PoolMaxima(x, params.window)
                             : PoolAverages(x, params.window, params.counts_padding));
  }

  const ConvolutionLayout layout_;
  absl::flat_hash_map<const void*, Tensor> channels_last_;
};

// The elements of a float32 constant on a CPU, or none if it is not ready.
absl::Span<const float> ElementsOf(const Tensor& constant) {
  if (!IsIssued(constant)) return {};
  const TensorView& view = ViewOf(constant);
  return {view.as<float>(), static_cast<size_t>(view.size())};
}

// Whether `term * factor` is small in each channel. Folding scales the convolution and the term
// separately, and a large product would cancel against the other and take the digits with it.
bool IsSafeToScale(const Tensor& term, const Tensor& factor) {
  constexpr float kLargestProduct = 16;
  constexpr float kLargestFactor = 0x1p20;
  const absl::Span<const float> terms = ElementsOf(term);
  const absl::Span<const float> factors = ElementsOf(factor);
  if (terms.empty() || (terms.size() != 1 && terms.size() != factors.size())) return false;
  for (size_t i = 0; i < factors.size(); ++i) {
    const bool is_small = std::abs(factors[i]) <= kLargestFactor &&
                          std::abs(terms[i % terms.size()] * factors[i]) <= kLargestProduct;
    if (!is_small) return false;
  }
  return !factors.empty();
}

// (Conv(x, filter) + bias - mean) * factor + offset, where the bias and the offset may be missing.
Tensor FoldBatchNorm(Rewriter& r, const Node& product) {
  const auto is_constant = [&](ValueId id) { return r.value(id).is_constant(); };
  const auto scaled = Operands(&product, is_constant);
  const Node* difference = scaled ? r.SingleUseProducerOf(scaled->second, "Sub") : nullptr;
  if (difference == nullptr || !is_constant(difference->inputs[1])) return {};
  const auto biased = Operands(r.SingleUseProducerOf(difference->inputs[0], "AddV2"), is_constant);
  const Node* convolution =
      r.SingleUseProducerOf(biased ? biased->second : difference->inputs[0], "Conv");
  if (convolution == nullptr || !HasConstantFilter(r, *convolution)) return {};
  const ConvParams& params = *convolution->params->As<ConvParams>();
  const Shape images = r.shape(convolution->outputs[0]);
  if (!IsVectorAlong(r.shape(scaled->first), images, params.window.channels_last != 0 ? -1 : 1)) {
    return {};
  }
  const Tensor factor = r[scaled->first];
  const Tensor mean = r[difference->inputs[1]];
  if (!IsSafeToScale(mean, factor) || (biased && !IsSafeToScale(r[biased->first], factor))) {
    return {};
  }
  const Tensor filter =
      r[convolution->inputs[1]] * AlongAxis(Reshape(factor, {-1}), 0, images.rank());
  const Tensor shift = (biased ? r[biased->first] - mean : Neg(mean)) * factor;
  return ConvolutionPart(r[convolution->inputs[0]], filter, params) + shift;
}

// (Conv(x, filter) + a) + b, for constants a and b.
Tensor MergeBiases(Rewriter& r, const Node& sum) {
  const auto is_constant = [&](ValueId id) { return r.value(id).is_constant(); };
  const auto outer = Operands(&sum, is_constant);
  const auto inner =
      outer ? Operands(r.SingleUseProducerOf(outer->second, "AddV2"), is_constant) : outer;
  const Node* convolution = inner ? r.ProducerOf(inner->second, "Conv") : nullptr;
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
  ChannelsLastConverter converter(layout);
  return Rewriter::Apply(std::move(graph),
                         [&](Rewriter& r, const Node& node) { return converter.Rewrite(r, node); });
}

}  // namespace tessera::internal
