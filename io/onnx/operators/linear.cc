#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

Result LowerMatMul(const Node& n) { return ProductOf(n[0], n[1]); }

Result LowerGemm(const Node& n) {
  const auto scaled = [&](Tensor x, std::string_view name) {
    const double factor = n.Float(name, 1);
    return factor == 1 ? x : std::move(x) * factor;
  };
  // Scale an operand first, because a 16-bit product could overflow before it is scaled down.
  const bool scales_first = IsHalf(n.dtype()) && std::abs(n.Float("alpha", 1)) < 1;
  Tensor product = MatMul(scales_first ? scaled(n[0], "alpha") : n[0], n[1],
                          {n.Flag("transA"), n.Flag("transB")});
  if (!scales_first) product = scaled(std::move(product), "alpha");
  if (!n.has(2) || n.Float("beta", 1) == 0) return product;
  return std::move(product) + scaled(n[2], "beta");
}

Result LowerEinsum(const Node& n) { return Einsum(n.Text("equation"), n.inputs()); }

}  // namespace

Tensor ProductOf(const Tensor& a, const Tensor& b) {
  if (b.shape().rank() == 1) return Squeeze(ProductOf(a, ExpandDims(b, 1)), {-1});
  if (a.shape().rank() == 1) return Squeeze(MatMul(ExpandDims(a, 0), b), {-2});
  return MatMul(a, b);
}

Operators LinearOperators() {
  return {
      {"Einsum", LowerEinsum, {1, Operator::kMany}, {Required(TextAttr("equation"))}},
      {"Gemm",
       LowerGemm,
       {2, 3},
       {FloatAttr("alpha"), FloatAttr("beta"), IntAttr("transA"), IntAttr("transB")}},
      {"MatMul", LowerMatMul, {2}},
  };
}

}  // namespace tessera::internal::onnx
