#include "tessera/ops/matmul/kernels.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {

absl::Status MatMulFallback(const Product& product, const KernelContext& context) {
  return RunPlainProduct<Each>(product, context);
}

}  // namespace tessera::internal::cuda
