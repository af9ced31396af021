// Merges matrix products that multiply the same operand by different constant weights, such as an
// attention layer's query, key and value projections.
#include <map>

#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/matmul/kernels.h"

namespace tessera::internal {
namespace {

// Merging copies the weights. Above this size, the copy costs more than the launch that it saves.
constexpr size_t kLargestMergedWeight = size_t{4} << 20;

struct Sibling {
  ValueId weights;
  ValueId bias;  // May be kNoValue.
  int64_t first_column;
};

struct Siblings {
  std::vector<Sibling> members;
  int64_t columns = 0;
  Tensor merged{};
};

class SiblingMerger {
 public:
  explicit SiblingMerger(const Graph& graph) {
    std::vector<std::vector<const Node*>> readers(graph.values.size());
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.inputs) readers[id].push_back(&node);
    }
    for (const ValueId id : graph.LiveOutValues()) readers[id].push_back(nullptr);
    for (const Node& node : graph.nodes) {
      if (node.Is("MatMul") || node.Is("BatchMatMulV2")) Add(graph, node, readers[node.outputs[0]]);
    }
  }

  Tensor Rewrite(Rewriter& r, const Node& last) {
    const auto found = by_result_.find(last.outputs[0]);
    if (found == by_result_.end()) return {};
    const auto [siblings, index] = found->second;
    if (siblings->members.size() == 1) return {};
    const Sibling& own = siblings->members[index];
    const ValueId product =
        own.bias == kNoValue ? kNoValue : last.inputs[last.inputs[0] == own.bias ? 1 : 0];
    const Node* node = product == kNoValue ? &last : r.ProducerOf(product, "MatMul");
    if (node == nullptr) node = r.ProducerOf(product, "BatchMatMulV2");
    if (siblings->merged.is_null()) siblings->merged = Merge(r, *siblings, *node);
    const Shape shape = r.shape(last.outputs[0]);
    return Narrow(siblings->merged, shape.rank() - 1, own.first_column, shape[-1]);
  }

 private:
  // The shared operand, the product's three flags, and whether there is a bias.
  using Key = std::tuple<ValueId, bool, bool, bool, bool>;

  void Add(const Graph& graph, const Node& product, const std::vector<const Node*>& readers) {
    const Value& weights = graph.values[product.inputs[1]];
    if (!weights.is_constant() || weights.shape.rank() != 2 ||
        weights.view().bytes() > kLargestMergedWeight)
      return;
    const Shape& shape = graph.values[product.outputs[0]].shape;
    const Node* reader = readers.size() == 1 ? readers[0] : nullptr;
    const bool adds = reader != nullptr && (reader->Is("AddV2") || reader->Is("BiasAdd"));
    const auto biased = Operands(adds ? reader : nullptr, [&](ValueId id) {
      return graph.values[id].is_constant() && graph.values[id].shape == Shape{shape[-1]};
    });
    const auto [transpose_a, transpose_b, allow_tf32] = *product.params->As<ProductParams>();
    Siblings& siblings =
        all_[{product.inputs[0], transpose_a, transpose_b, allow_tf32, biased.has_value()}];
    by_result_[(biased ? reader : &product)->outputs[0]] = {&siblings, siblings.members.size()};
    siblings.members.push_back(
        {product.inputs[1], biased ? biased->first : kNoValue, siblings.columns});
    siblings.columns += shape[-1];
  }

  static Tensor Merge(Rewriter& r, const Siblings& siblings, const Node& product) {
    std::vector<Tensor> weights;
    std::vector<Tensor> biases;
    for (const Sibling& sibling : siblings.members) {
      weights.push_back(r[sibling.weights]);
      if (sibling.bias != kNoValue) biases.push_back(r[sibling.bias]);
    }
    const auto [transpose_a, transpose_b, allow_tf32] = *product.params->As<ProductParams>();
    const Tensor merged = MatMul(r[product.inputs[0]], Concat(weights, transpose_b ? 0 : 1),
                                 {transpose_a, transpose_b, allow_tf32});
    return biases.empty() ? merged : merged + Concat(biases, 0);
  }

  std::map<Key, Siblings> all_;
  std::map<ValueId, std::pair<Siblings*, size_t>> by_result_;
};

}  // namespace

Graph MergeSiblingProducts(Graph graph) {
  SiblingMerger merger(graph);
  return Rewriter::Apply(std::move(graph),
                         [&](Rewriter& r, const Node& node) { return merger.Rewrite(r, node); });
}

}  // namespace tessera::internal
