#include <algorithm>
#include <numeric>

#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/matmul/kernels.h"

namespace tessera::internal {
namespace {

Ints PermutationOf(const Node& transpose) {
  Ints order = AttrOf<Ints>(transpose, "perm");
  for (int64_t& axis : order) axis = AxisFromStart(axis, static_cast<int>(order.size()));
  return order;
}

Tensor SimplifyView(Rewriter& r, const Node& view) {
  ValueId source = view.inputs[0];
  if (const Node* inner = r.ProducerOf(source, "Reshape")) source = inner->inputs[0];
  if (r.value(source).view().is_host_scalar) return {};
  return Reshaped(r[source], DimsOf(r.shape(view.outputs[0])));
}

Tensor SimplifyTranspose(Rewriter& r, const Node& transpose) {
  Ints order = PermutationOf(transpose);
  ValueId source = transpose.inputs[0];
  if (const Node* inner = r.ProducerOf(source, "Transpose")) {
    const Ints first = PermutationOf(*inner);
    for (int64_t& axis : order) axis = first[axis];
    source = inner->inputs[0];
  }
  return Permuted(r[source], order);
}

// A product can read a matrix transposed at no cost.
Tensor SimplifyProduct(Rewriter& r, const Node& product) {
  const ProductParams& params = *product.params->As<ProductParams>();
  ValueId operands[] = {product.inputs[0], product.inputs[1]};
  bool transposed[] = {params.transpose_a, params.transpose_b};
  bool has_changed = false;
  for (int i = 0; i < 2; ++i) {
    const Node* transpose = r.ProducerOf(operands[i], "Transpose");
    if (transpose == nullptr) continue;
    Ints order = PermutationOf(*transpose);
    std::swap(order.rbegin()[0], order.rbegin()[1]);
    if (!std::ranges::is_sorted(order)) continue;
    operands[i] = transpose->inputs[0];
    transposed[i] = !transposed[i];
    has_changed = true;
  }
  if (!has_changed) return {};
  return MatMul(r[operands[0]], r[operands[1]], {transposed[0], transposed[1], params.allow_tf32});
}

}  // namespace

Graph BypassViews(Graph graph) {
  return Rewriter::Apply(std::move(graph), [](Rewriter& r, const Node& node) {
    return node.is_view() && node.inputs.size() == 1 ? SimplifyView(r, node) : Tensor();
  });
}

Graph Simplify(Graph graph) {
  return Rewriter::Apply(std::move(graph), [](Rewriter& r, const Node& node) -> Tensor {
    if (node.is_view() && node.inputs.size() == 1) return SimplifyView(r, node);
    if (node.Is("Transpose")) return SimplifyTranspose(r, node);
    if (node.Is("MatMul") || node.Is("BatchMatMulV2")) return SimplifyProduct(r, node);
    return {};
  });
}

}  // namespace tessera::internal
