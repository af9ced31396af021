#include "tessera/ops/convolution/kernels.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {

absl::Status ConvolveFallback(const ConvParams& params, const KernelContext& context) {
  return RunPlainConvolution<Each>(params, context);
}

}  // namespace tessera::internal::cuda
