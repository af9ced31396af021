#include "tessera/graph/codegen/prepare_products.h"

#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/matmul/ops.h"

namespace tessera::internal {
namespace {

using ProductKind = ProductForm::Kind;

Tensor Arrange(Rewriter& r, const Node& node, CardTarget target) {
  const std::optional<ProductForm> given = ProductFormOf(r.graph(), node, target);
  if (!given || !r.value(node.inputs[1]).is_constant()) return {};
  ProductForm form = *given;
  form.transpose_b = true;
  if (ChooseProductKernel(form, target) == given->kind) return {};
  const Tensor x = r[node.inputs[0]];
  const Tensor weights = r[node.inputs[1]];
  const int rank = weights.shape().rank();
  return MatMul(x, MoveAxis(weights, rank - 1, rank - 2), {.transpose_b = true});
}

// cuBLAS's blocks share their operands, which makes it faster than tessera's tiles for a large
// product. Fusing an activation into the epilogue gains more, though.
bool IsForLibrary(const ProductForm& form, bool is_activated, CardTarget target) {
  const bool is_large =
      form.rows * form.columns * form.depth > target.sm_count * int64_t{10'000'000};
  return form.kind == ProductKind::kLibrary ||
         (form.kind == ProductKind::kTiles && is_large && !is_activated);
}

// Returns the product that computes `id`, if `id` has one reader and cuBLAS should add `addend` in
// its epilogue. Otherwise returns null.
const Node* FindProductForAddend(const Rewriter& r, ValueId id, ValueId addend, bool is_activated,
                                 CardTarget target) {
  const Shape shape = r.shape(id);
  const bool is_bias = shape.rank() > 1 && r.shape(addend) == Shape{shape[-1]};
  if (!is_bias && r.shape(addend) != shape) return nullptr;
  if (const Node* biased = r.SingleUseProducerOf(id, "MatMulAdd")) {
    return !is_bias && r.shape(biased->inputs.back()).rank() == 1 ? biased : nullptr;
  }
  const Node* product = r.SingleUseProducerOf(id, shape.rank() > 2 ? "BatchMatMulV2" : "MatMul");
  const auto form = product != nullptr ? ProductFormOf(r.graph(), *product, target) : std::nullopt;
  // cuBLAS lacks an epilogue for some of the products that these conditions exclude.
  const bool suits = form && IsForLibrary(*form, is_activated, target) && form->rows > 1 &&
                     kFloatingTypes.contains(form->dtype) && form->dtype != DType::kFloat64 &&
                     form->columns % 8 == 0 && form->depth % 8 == 0 && !form->transpose_a &&
                     shape.num_elements() <= 1 << 30;
  return suits ? product : nullptr;
}

}  // namespace

Graph ArrangeWeights(Graph graph, CardTarget target) {
  return Rewriter::Apply(std::move(graph),
                         [&](Rewriter& r, const Node& node) { return Arrange(r, node, target); });
}

Graph UseLibraryEpilogues(Graph graph, CardTarget target) {
  const auto adds = [](const Node& node) { return node.Is("AddV2") || node.Is("BiasAdd"); };
  std::vector<bool> is_activated(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (adds(node) || TraitsOf(*node.op).cpu_loop == nullptr) continue;
    for (const ValueId id : node.inputs) is_activated[id] = true;
  }
  return Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) -> Tensor {
    if (!adds(node)) return {};
    for (const int i : {0, 1}) {
      const Node* product = FindProductForAddend(r, node.inputs[i], node.inputs[1 - i],
                                                 is_activated[node.outputs[0]], target);
      if (product == nullptr) continue;
      std::vector<Tensor> inputs;
      for (const ValueId id : product->inputs) inputs.push_back(r[id]);
      inputs.push_back(r[node.inputs[1 - i]]);
      return MatMulAdd(Pointers(inputs), *product->params->As<ProductParams>());
    }
    return {};
  });
}

}  // namespace tessera::internal
