#include "tessera/ops/cuda/launch.cuh"
#include "tessera/ops/cuda/plain_product.h"
#include "tessera/ops/kernels/indexed.h"

namespace tessera::internal::cuda {

absl::Status Indexed(IndexedOp op, const KernelContext& context) {
  return RunIndexed<Each>(op, context);
}

absl::Status MultiplyPlainly(const Product& product, const KernelContext& context) {
  return RunPlainProduct<Each>(product, context);
}

}  // namespace tessera::internal::cuda
