// Exporters write attention and layer norms as many small ops. This pass turns each into one op.
#include <cmath>

#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/attention/ops.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/matmul/kernels.h"

namespace tessera::internal {
namespace {

// Skips multiplications and divisions by positive scalar constants, and accumulates them in
// `scale`. Returns the value before scaling.
ValueId Unscaled(const Rewriter& r, ValueId id, double& scale) {
  const auto is_factor = [&](ValueId operand) {
    const double number = r.Number(operand).value_or(0);
    return number > 0x1p-30 && number < 0x1p30 && r.shape(operand).rank() <= r.shape(id).rank();
  };
  while (true) {
    const Node* quotient = r.SingleUseProducerOf(id, "RealDiv");
    if (const auto factors = Operands(r.SingleUseProducerOf(id, "Mul"), is_factor)) {
      scale *= r.Number(factors->first).value_or(1);
      id = factors->second;
    } else if (quotient != nullptr && is_factor(quotient->inputs[1])) {
      scale /= r.Number(quotient->inputs[1]).value_or(1);
      id = quotient->inputs[0];
    } else {
      return id;
    }
  }
}

// Matches MatMul(Softmax(MatMul(query, key) * scale + mask), value).
Tensor RecognizeAttention(Rewriter& r, const Node& last, AttentionFilter is_worthwhile) {
  const ProductParams& outer = *last.params->As<ProductParams>();
  const Node* softmax = r.SingleUseProducerOf(last.inputs[0], "Softmax");
  if (softmax == nullptr || outer.transpose_a || outer.transpose_b) return {};
  const auto unscaled_product = [&](ValueId id, double& scale) {
    return r.SingleUseProducerOf(Unscaled(r, id, scale), "BatchMatMulV2");
  };
  const auto masked = Operands(r.SingleUseProducerOf(softmax->inputs[0], "AddV2"), [&](ValueId id) {
    double unused = 1;
    return unscaled_product(id, unused) != nullptr;
  });
  AttentionParams params = {.has_mask = masked.has_value(), .hidden_rows_are_nan = true};
  const Node* product = unscaled_product(masked ? masked->first : softmax->inputs[0], params.scale);
  if (product == nullptr || product->params->As<ProductParams>()->transpose_a) return {};

  const Shape scores = r.shape(softmax->outputs[0]);
  std::vector<Tensor> inputs = {r[Unscaled(r, product->inputs[0], params.scale)],
                                r[Unscaled(r, product->inputs[1], params.scale)],
                                r[last.inputs[1]]};
  for (const Tensor& input : inputs) {
    const Shape& shape = input.shape();
    const bool fits = scores.rank() == 4 && shape.rank() == 4 && shape[0] == scores[0] &&
                      shape[1] == scores[1] && shape.num_elements() > 0;
    if (!fits || r.shape(product->outputs[0]) != scores) return {};
  }
  if (!product->params->As<ProductParams>()->transpose_b) {
    inputs[1] = Transpose(inputs[1], {0, 1, 3, 2});
  }
  if (!is_worthwhile(inputs[0], inputs[2])) return {};
  if (masked) {
    const Shape mask = r.shape(masked->second);
    if (r.value(masked->second).view().is_host_scalar) return {};
    inputs.push_back(Reshaped(r[masked->second], {mask[-4], mask[-3], mask[-2], mask[-1]}));
  }
  return FusedAttention(Pointers(inputs), params);
}

// If `id` is a Mean over the last axis with keep_dims, returns the Mean's operand.
std::optional<ValueId> OperandOfRowMean(const Rewriter& r, ValueId id) {
  const Node* mean = r.ProducerOf(id, "Mean");
  if (mean == nullptr || !AttrOf<bool>(*mean, "keep_dims")) return std::nullopt;
  const Ints axes = AttrOf<Ints>(*mean, "axes");
  const int rank = r.shape(id).rank();
  if (axes.size() != 1 || AxisFromStart(axes[0], rank) != rank - 1) return std::nullopt;
  return mean->inputs[0];
}

// Whether `id` is Square(x), x * x or Pow(x, 2).
bool IsSquareOf(const Rewriter& r, ValueId id, ValueId x) {
  if (const Node* square = r.ProducerOf(id, "Square")) return square->inputs[0] == x;
  if (const Node* product = r.ProducerOf(id, "Mul")) {
    return product->inputs[0] == x && product->inputs[1] == x;
  }
  const Node* power = r.ProducerOf(id, "Pow");
  return power != nullptr && power->inputs[0] == x && r.Number(power->inputs[1]) == 2;
}

// If `id` is a / Sqrt(b) or a * Rsqrt(b), returns a and b.
std::optional<std::pair<ValueId, ValueId>> QuotientByRoot(const Rewriter& r, ValueId id) {
  if (const Node* quotient = r.SingleUseProducerOf(id, "RealDiv")) {
    const Node* root = r.SingleUseProducerOf(quotient->inputs[1], "Sqrt");
    if (root == nullptr) return std::nullopt;
    return std::pair(quotient->inputs[0], root->inputs[0]);
  }
  const auto factors = Operands(r.SingleUseProducerOf(id, "Mul"), [&](ValueId operand) {
    return r.SingleUseProducerOf(operand, "Rsqrt") != nullptr;
  });
  if (!factors) return std::nullopt;
  return std::pair(factors->second, r.ProducerOf(factors->first, "Rsqrt")->inputs[0]);
}

// (x - Mean(x)) / Sqrt(Mean(Square(x - Mean(x))) + epsilon) * scale + offset
Tensor RecognizeLayerNorm(Rewriter& r, const Node& last) {
  const auto shifted =
      Operands(&last, [&](ValueId id) { return r.SingleUseProducerOf(id, "Mul") != nullptr; });
  if (!shifted) return {};
  const auto scaled = Operands(r.ProducerOf(shifted->first, "Mul"),
                               [&](ValueId id) { return QuotientByRoot(r, id).has_value(); });
  const auto quotient = scaled ? QuotientByRoot(r, scaled->first) : std::nullopt;
  if (!scaled || !quotient) return {};
  const Node* centred = r.ProducerOf(quotient->first, "Sub");
  if (centred == nullptr) return {};
  const ValueId x = centred->inputs[0];
  const auto sum = Operands(r.SingleUseProducerOf(quotient->second, "AddV2"),
                            [&](ValueId id) { return r.Number(id).value_or(0) > 0; });
  if (!sum || OperandOfRowMean(r, centred->inputs[1]) != x) return {};
  const ValueId squares = OperandOfRowMean(r, sum->second).value_or(kNoValue);
  const Shape row = {r.shape(x)[-1]};
  if (!IsSquareOf(r, squares, centred->outputs[0]) || r.shape(scaled->second) != row ||
      r.shape(shifted->second) != row) {
    return {};
  }
  return LayerNorm(r[x], r[scaled->second], r[shifted->second], r.Number(sum->first).value_or(0));
}

}  // namespace

Graph RecognizeLayers(Graph graph, AttentionFilter is_worthwhile) {
  return Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) -> Tensor {
    if (node.Is("BatchMatMulV2")) return RecognizeAttention(r, node, is_worthwhile);
    if (node.Is("AddV2")) return RecognizeLayerNorm(r, node);
    return {};
  });
}

}  // namespace tessera::internal
