#include "tessera/ops/matmul/kernels.h"

#include <algorithm>
#include <climits>

namespace tessera::internal {
namespace {

Shape BatchShape(const TensorView& matrices) {
  return matrices.shape.dims().first(matrices.shape.rank() - 2);
}

}  // namespace

Product::Product(const ProductParams& params, const KernelContext& context)
    : transpose_a(params.transpose_a),
      transpose_b(params.transpose_b),
      m(context.output().shape[-2]),
      n(context.output().shape[-1]),
      k(context.input(0).shape[transpose_a ? -2 : -1]) {
  const Shape a = BatchShape(context.input(0));
  const Shape b = BatchShape(context.input(1));
  batch = BroadcastWalk(BatchShape(context.output()), {&a, &b});
  batch.Collapse();
  // A stack of matrices times a single matrix is computed as one product with more rows.
  if (b.num_elements() == 1 && !transpose_a && m * batch.Count() <= INT_MAX) {
    m *= batch.Count();
    batch = {};
    batch.Collapse();
  }
}

bool Product::SuitsBlas(DType dtype) const {
  return kFloatingTypes.contains(dtype) && k > 0 && std::max({m, n, k, batch.inner()}) <= INT_MAX;
}

}  // namespace tessera::internal
