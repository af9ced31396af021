// Gives oneDNN the convolutions whose filters are constant, with the ops that follow each.
#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/convolution/ops.h"

namespace tessera::internal {
namespace {

// A convolution and the ops after it that its epilogue can take over.
struct ConvolutionChain {
  const Node* convolution = nullptr;
  ConvEpilogue epilogue{};
  ValueId bias = kNoValue;
  ValueId residual = kNoValue;
};
using MaybeChain = std::optional<ConvolutionChain>;

// The steps of a chain, in the order in which they run. All but the first are optional.
enum class ChainStep { kConvolution, kBias, kResidual, kLowerBound, kUpperBound };

MaybeChain ChainEndingIn(ChainStep step, const Rewriter& r, const Node& node);

// The chain that computes `id` with steps before `step`, if nothing else reads its values.
MaybeChain ChainBefore(ChainStep step, const Rewriter& r, ValueId id) {
  for (const char* op : {"Conv", "BiasAdd", "AddV2", "Relu", "Maximum"}) {
    const Node* node = r.SingleUseProducerOf(id, op);
    for (int earlier = 0; node != nullptr && earlier < static_cast<int>(step); ++earlier) {
      if (MaybeChain chain = ChainEndingIn(static_cast<ChainStep>(earlier), r, *node)) return chain;
    }
  }
  return std::nullopt;
}

MaybeChain StartChain(const Rewriter& r, const Node& node) {
  if (!node.Is("Conv") || !HasConstantFilter(r, node)) return std::nullopt;
  if (node.params->As<ConvParams>()->window.channels_last == 0) return std::nullopt;
  return ConvolutionChain{&node};
}

// Appends a binary node to the chain, with `operand` as its other input. Returns false if that node
// is no such step.
bool AppendStep(ChainStep step, const Rewriter& r, const Node& node, ValueId operand,
                ConvolutionChain& chain) {
  const Shape images = r.shape(chain.convolution->outputs[0]);
  ConvEpilogue& epilogue = chain.epilogue;
  if (step == ChainStep::kBias) {
    chain.bias = operand;
    epilogue.adds_bias = true;
    return (node.Is("AddV2") || node.Is("BiasAdd")) && IsVectorAlong(r.shape(operand), images, -1);
  }
  if (step == ChainStep::kResidual) {
    chain.residual = operand;
    epilogue.adds_residual = true;
    return node.Is("AddV2") && r.shape(operand) == images;
  }
  const bool is_lower = step == ChainStep::kLowerBound;
  const std::optional<double> bound = r.Number(operand);
  if (!bound || !node.Is(is_lower ? "Maximum" : "Minimum")) return false;
  (is_lower ? epilogue.low : epilogue.high) = static_cast<float>(*bound);
  return epilogue.low <= epilogue.high;
}

MaybeChain ChainEndingIn(ChainStep step, const Rewriter& r, const Node& node) {
  if (step == ChainStep::kConvolution) return StartChain(r, node);
  if (step == ChainStep::kLowerBound && node.Is("Relu")) {
    MaybeChain chain = ChainBefore(step, r, node.inputs[0]);
    if (chain) chain->epilogue.low = 0;
    return chain;
  }
  for (int i = 0; i < 2 && node.inputs.size() == 2; ++i) {
    MaybeChain chain = ChainBefore(step, r, node.inputs[i]);
    if (chain && AppendStep(step, r, node, node.inputs[1 - i], *chain)) return chain;
  }
  return std::nullopt;
}

Tensor RunChainPacked(Rewriter& r, const ConvolutionChain& chain, DerivedConstants& derived) {
  const Node& convolution = *chain.convolution;
  const Tensor x = r[convolution.inputs[0]];
  const Tensor filter = r[convolution.inputs[1]];
  const std::optional<PackedConvolution> plan =
      PlanPackedConvolution(*convolution.params->As<ConvParams>(), chain.epilogue, *DeviceOf(x));
  if (!plan) return {};
  const Tensor packed = derived.Get(plan->layout, {filter}, plan->filter_bytes,
                                    [&] { return PackFilter(filter, *plan); });
  if (packed.is_null()) return {};
  const auto optional = [&](ValueId id) { return id == kNoValue ? Tensor() : r[id]; };
  return ConvolvePacked(x, packed, optional(chain.bias), optional(chain.residual), *plan);
}

}  // namespace

Graph PackFilters(Graph graph, DerivedConstants& derived) {
  // The longest chains come first, since a shorter one would take their convolution away.
  for (const ChainStep last : {ChainStep::kUpperBound, ChainStep::kLowerBound, ChainStep::kResidual,
                               ChainStep::kBias, ChainStep::kConvolution}) {
    graph = Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) {
      const MaybeChain chain = ChainEndingIn(last, r, node);
      return chain ? RunChainPacked(r, *chain, derived) : Tensor();
    });
  }
  return graph;
}

}  // namespace tessera::internal
