#include "tessera/ops/matmul/ops.h"

#include <numeric>

#include "tessera/ops/define.h"
#include "tessera/ops/matmul/kernels.h"
#include "tessera/ops/matmul/lowering.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"

namespace tessera {
namespace internal {
namespace {

// A stack of matrices as one tall matrix.
Tensor Stacked(const Tensor& matrices, bool transposes_each) {
  Ints order(matrices.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.rbegin()[0], order.rbegin()[1]);
  const Tensor rows = transposes_each ? Transpose(matrices, order) : matrices;
  const Shape& shape = rows.shape();
  return Reshape(rows, {shape.Product(0, shape.rank() - 1), shape[-1]});
}

// Returns MatMul(x, y) summed over batch axes to `shape`. If `shape` is a single matrix, the batch
// is folded into the inner axis of one product, which avoids storing a result for each batch entry.
Tensor SumOfProducts(const Tensor& x, const Tensor& y, MatMulOptions options, const Shape& shape) {
  const bool is_one_matrix = shape.Product(0, shape.rank() - 2) == 1;
  if (!is_one_matrix || x.shape().Product(0, x.shape().rank() - 2) == 1) {
    return SumToShape(MatMul(x, y, options), shape);
  }
  const Tensor sum = MatMul(Stacked(x, !options.transpose_a), Stacked(y, options.transpose_b),
                            {.transpose_a = true, .allow_tf32 = options.allow_tf32});
  return Reshape(sum, DimsOf(shape));
}

struct BatchMatMulOp : BuiltInOp {
  using Params = ProductParams;
  static constexpr AttrDef kAttrs[] = {
      {"adj_x", AttrKind::kBool}, {"adj_y", AttrKind::kBool}, {"allow_tf32", AttrKind::kBool}};
  static constexpr OpDef kDef = {
      .name = "BatchMatMulV2", .min_inputs = 2, .attrs = kAttrs, .dtypes = kArithmeticTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
    const Shape& a = c.input(0).shape;
    const Shape& b = c.input(1).shape;
    if (a.rank() < 2 || b.rank() < 2) {
      return Invalid("both operands need rank 2 or more. Make a vector a matrix with ExpandDims.");
    }
    const int64_t a_inner = a[p.transpose_a ? -2 : -1];
    const int64_t b_inner = b[p.transpose_b ? -1 : -2];
    if (a_inner != b_inner) {
      return Invalid("the first operand has ", a_inner, " columns, but the second has ", b_inner,
                     " rows. Make them equal, or transpose one.");
    }
    TESSERA_ASSIGN_OR_RETURN(const Shape batch,
                             At("leading axes", BroadcastShapes(a.dims().first(a.rank() - 2),
                                                                b.dims().first(b.rank() - 2))));
    Ints dims = DimsOf(batch);
    dims.insert(dims.end(), {a[p.transpose_a ? -1 : -2], b[p.transpose_b ? -2 : -1]});
    return c.AddOutput(c.input(0).dtype, Shape(dims));
  }

  static PlanOr Prepare(auto target, const KernelContext& c, const Params& p, KernelPlans& plans) {
    return PrepareMatMul(target, p, c, plans);
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params& p) {
    return MatMulScratch(target, p, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return MatMul(target, p, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) { return hlo::LowerProduct(c, p); }

  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const Tensor& a = c.inputs[0];
    const Tensor& b = c.inputs[1];
    const auto [ta, tb, tf32] = p;
    Gradients gradients(2);
    if (c.needed[0]) {
      gradients[0] = ta ? SumOfProducts(b, c.dy(), {tb, true, tf32}, a.shape())
                        : SumOfProducts(c.dy(), b, {false, !tb, tf32}, a.shape());
    }
    if (c.needed[1]) {
      gradients[1] = tb ? SumOfProducts(c.dy(), a, {true, ta, tf32}, b.shape())
                        : SumOfProducts(a, c.dy(), {!ta, false, tf32}, b.shape());
    }
    return gradients;
  }
};

struct MatMulOp : BatchMatMulOp {
  static constexpr AttrDef kAttrs[] = {{"transpose_a", AttrKind::kBool},
                                       {"transpose_b", AttrKind::kBool},
                                       {"allow_tf32", AttrKind::kBool}};
  static constexpr OpDef kDef = {
      .name = "MatMul", .min_inputs = 2, .attrs = kAttrs, .dtypes = kArithmeticTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    if (c.input(0).shape.rank() > 2 || c.input(1).shape.rank() > 2) {
      return Invalid("both operands need rank 2. For stacks of matrices, use BatchMatMulV2.");
    }
    return BatchMatMulOp::Infer(c, p);
  }
};

// The inputs are the two factors, and then a bias of rank 1, a residual of the result's shape, or
// both.
struct MatMulAddOp : BuiltInOp {
  using Params = ProductParams;
  static constexpr OpDef kDef = {
      .name = "MatMulAdd", .min_inputs = 3, .max_inputs = 4, .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) { return BatchMatMulOp::Infer(c, p); }
  static PlanOr Prepare(auto target, const KernelContext& c, const Params& p, KernelPlans& plans) {
    return PrepareMatMul(target, p, c, plans);
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params& p) {
    return MatMulScratch(target, p, c);
  }
  static absl::Status Run(std::same_as<cuda::Target> auto target, const KernelContext& c,
                          const Params& p) {
    return MatMul(target, p, c);
  }
};

}  // namespace

Tensor MatMulAdd(Inputs inputs, const ProductParams& params) {
  return Call<MatMulAddOp>(inputs, params);
}

OpDefs ProductOps() { return {&kOp<MatMulOp>, &kOp<BatchMatMulOp>}; }

}  // namespace internal

Tensor MatMul(const Tensor& a, const Tensor& b, const MatMulOptions& options) {
  const internal::ProductParams params = {options.transpose_a, options.transpose_b,
                                          options.allow_tf32};
  const bool batched = a.shape().rank() > 2 || b.shape().rank() > 2;
  return batched ? internal::Call<internal::BatchMatMulOp>({&a, &b}, params)
                 : internal::Call<internal::MatMulOp>({&a, &b}, params);
}

}  // namespace tessera
