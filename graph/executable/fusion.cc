#include "tessera/graph/executable/fusion.h"

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "absl/strings/string_view.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/graph/codegen/cuda/loader.h"
#include "tessera/graph/codegen/generate_kernels.h"
#include "tessera/graph/codegen/prepare_products.h"
#include "tessera/graph/passes/passes.h"

// One entry in a list of passes. Any arguments after the name are passed after the graph.
#define TESSERA_PASS(name, ...) \
  {#name, [&](Graph g) { return name(std::move(g) __VA_OPT__(, ) __VA_ARGS__); }}

namespace tessera::internal {
namespace {

using Pass = std::pair<const char*, std::function<Graph(Graph)>>;

void PrintAfter(const char* step, const Graph& graph) {
  std::fprintf(stderr, "After %s:\n%s\n", step, graph.ToString().c_str());
}

Graph RunPasses(Graph graph, std::initializer_list<Pass> passes) {
  const PassesSetting setting = ReadPassesSetting().value_or(PassesSetting::kOn);
  if (setting == PassesSetting::kOff) return graph;
  for (const auto& [name, pass] : passes) {
    graph = pass(std::move(graph));
    if (setting == PassesSetting::kPrint) PrintAfter(name, graph);
  }
  return graph;
}

}  // namespace

absl::StatusOr<PassesSetting> ReadPassesSetting() {
  const std::string_view setting = absl::NullSafeStringView(std::getenv("TESSERA_PASSES"));
  if (setting.empty()) return PassesSetting::kOn;
  if (setting == "off") return PassesSetting::kOff;
  if (setting == "print") return PassesSetting::kPrint;
  return Invalid("TESSERA_PASSES is ", Quoted(setting), ". Set it to off or print, or unset it.");
}

Graph FuseForCpu(Graph graph, DerivedConstants& derived) {
  // For a single query, the separate products are more accurate, and their scores are small.
  const auto has_many_queries = [](const Tensor& queries, const Tensor&) {
    return queries.shape()[2] > 1;
  };
  const ConvolutionLayout layout = {{DType::kFloat32}};
  return RunPasses(
      std::move(graph),
      {TESSERA_PASS(Simplify), TESSERA_PASS(ShareRepeatedWork),
       TESSERA_PASS(FoldConstants, derived), TESSERA_PASS(FoldBatchNorms, derived),
       TESSERA_PASS(RecognizeLayers, has_many_queries), TESSERA_PASS(PutChannelsLast, layout),
       TESSERA_PASS(Simplify), TESSERA_PASS(FoldConstants, derived),
       TESSERA_PASS(PackFilters, derived), TESSERA_PASS(FuseElementwise)});
}

// FoldBatchNorms is left out: on a card, a batch norm costs nothing in the kernel that follows the
// convolution.
Graph FuseForCard(Graph graph, DerivedConstants& derived, CardTarget target) {
  // Fuse an attention only if a kernel can be generated for it. The eager Attention op is slower
  // than the library's matrix products, though it needs less memory.
  const auto has_own_kernel = [](const Tensor& queries, const Tensor& values) {
    return ChooseAttentionKernel(queries.dtype(), queries.shape(), values.shape()) !=
           AttentionKind::kSingleOp;
  };
  const ConvolutionLayout layout = {{DType::kFloat16, DType::kBFloat16}, true};
  return RunPasses(
      std::move(graph),
      {TESSERA_PASS(Simplify), TESSERA_PASS(ShareRepeatedWork),
       TESSERA_PASS(FoldConstants, derived), TESSERA_PASS(RecognizeLayers, has_own_kernel),
       TESSERA_PASS(MergeSiblingProducts), TESSERA_PASS(PutChannelsLast, layout),
       TESSERA_PASS(FoldConstants, derived), TESSERA_PASS(ArrangeWeights, target),
       TESSERA_PASS(FoldConstants, derived), TESSERA_PASS(Simplify),
       TESSERA_PASS(UseLibraryEpilogues, target), TESSERA_PASS(GenerateKernels, target)});
}

absl::StatusOr<Graph> Fuse(Graph graph, Device& device, DerivedConstants& derived) {
  TESSERA_ASSIGN_OR_RETURN(const PassesSetting setting, ReadPassesSetting());
  if (setting == PassesSetting::kPrint) PrintAfter("tracing", graph);
  const bool is_synchronous = device.properties().synchronous;
  if (is_synchronous) {
    graph = FuseForCpu(std::move(graph), derived);
  } else if (const std::optional<CardTarget> target = TargetOf(device)) {
    graph = FuseForCard(std::move(graph), derived, *target);
    TESSERA_RETURN_IF_ERROR(LoadGeneratedKernels(graph, device, *target));
  }
  TESSERA_RETURN_IF_ERROR(derived.status());
  if (!is_synchronous) graph = CopyOverwrittenStates(std::move(graph));
  return RemoveUnusedValues(std::move(graph));
}

}  // namespace tessera::internal
