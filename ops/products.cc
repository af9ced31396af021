#include "tessera/ops/families.h"
#include "tessera/ops/kernels/entry_points.h"
#include "tessera/ops/kernels/matmul.h"

namespace tessera {
namespace internal {
namespace {

absl::Status InferProduct(ShapeContext& c) {
  TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
  const Shape& a = c.input(0).shape;
  const Shape& b = c.input(1).shape;
  if (a.rank() < 2 || b.rank() < 2) {
    return Invalid("both operands need rank 2 or more. Make a vector a matrix with ExpandDims.");
  }
  const bool transpose_a = Product::TransposesA(c.attrs);
  const bool transpose_b = Product::TransposesB(c.attrs);
  const int64_t a_inner = a[transpose_a ? -2 : -1];
  const int64_t b_inner = b[transpose_b ? -1 : -2];
  if (a_inner != b_inner) {
    return Invalid("the first operand has ", a_inner, " columns, but the second has ", b_inner,
                   " rows. Make them equal, or transpose one.");
  }
  TESSERA_ASSIGN_OR_RETURN(const Shape batch,
                           At("leading axes", BroadcastShapes(a.dims().first(a.rank() - 2),
                                                              b.dims().first(b.rank() - 2))));
  Ints dims = DimsOf(batch);
  dims.insert(dims.end(), {a[transpose_a ? -1 : -2], b[transpose_b ? -2 : -1]});
  return c.AddOutput(c.input(0).dtype, Shape(dims));
}

absl::Status InferMatMul(ShapeContext& c) {
  if (c.input(0).shape.rank() <= 2 && c.input(1).shape.rank() <= 2) return InferProduct(c);
  return Invalid("both operands need rank 2. For stacks of matrices, use BatchMatMulV2.");
}

Gradients ProductGradient(const GradientContext& c) {
  const Tensor& a = c.inputs[0];
  const Tensor& b = c.inputs[1];
  const bool ta = Product::TransposesA(c.attrs);
  const bool tb = Product::TransposesB(c.attrs);
  const bool tf32 = c.attrs.Get<bool>("allow_tf32");
  Gradients gradients(2);
  if (c.needed[0]) {
    gradients[0] =
        SumToShape(ta ? MatMul(b, c.dy(), {tb, true, tf32}) : MatMul(c.dy(), b, {false, !tb, tf32}),
                   a.shape());
  }
  if (c.needed[1]) {
    gradients[1] =
        SumToShape(tb ? MatMul(c.dy(), a, {true, ta, tf32}) : MatMul(a, c.dy(), {!ta, false, tf32}),
                   b.shape());
  }
  return gradients;
}

constexpr OpDef Define(std::string_view name, absl::Span<const AttrDef> attrs,
                       absl::Status (*infer)(ShapeContext&)) {
  return {.name = name,
          .min_inputs = 2,
          .attrs = attrs,
          .dtypes = kNumericTypes,
          .infer = infer,
          .cpu = {cpu::MatMul, cpu::MatMulScratch},
          .cuda = TESSERA_CUDA_KERNEL(cuda::MatMul, cuda::MatMulScratch),
          .gradient = ProductGradient};
}

constexpr AttrDef kMatMulAttrs[] = {{"transpose_a", AttrKind::kBool},
                                    {"transpose_b", AttrKind::kBool},
                                    {"allow_tf32", AttrKind::kBool}};
constexpr AttrDef kBatchAttrs[] = {
    {"adj_x", AttrKind::kBool}, {"adj_y", AttrKind::kBool}, {"allow_tf32", AttrKind::kBool}};
constexpr OpDef kMatMul = Define("MatMul", kMatMulAttrs, InferMatMul);
constexpr OpDef kBatchMatMul = Define("BatchMatMulV2", kBatchAttrs, InferProduct);

}  // namespace

OpDefs ProductOps() { return {&kMatMul, &kBatchMatMul}; }

}  // namespace internal

Tensor MatMul(const Tensor& a, const Tensor& b, const MatMulOptions& options) {
  const bool batched = a.shape().rank() > 2 || b.shape().rank() > 2;
  const OpDef& op = batched ? internal::kBatchMatMul : internal::kMatMul;
  Attrs attrs;
  if (options.transpose_a) attrs.Set(op.attrs[0].name, true);
  if (options.transpose_b) attrs.Set(op.attrs[1].name, true);
  if (options.allow_tf32) attrs.Set("allow_tf32", true);
  return internal::Run(op, {&a, &b}, attrs);
}

}  // namespace tessera
