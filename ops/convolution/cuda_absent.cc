// For a build that found no cudnn.h.
#include "tessera/base/status.h"
#include "tessera/device/kernel_plans.h"
#include "tessera/ops/convolution/kernels.h"

namespace tessera::internal::cuda {

size_t ConvolutionScratch(Target, const ConvParams&, const KernelContext&) { return 0; }

PlanOr PrepareConvolution(Target, const ConvParams&, const KernelContext&, KernelPlans&) {
  return Error(absl::StatusCode::kUnavailable,
               "tessera was built without cuDNN. Install cuDNN 9, and build it again.");
}

absl::Status Convolve(Target, const ConvParams& params, const KernelContext& context) {
  return ConvolveFallback(params, context);
}

}  // namespace tessera::internal::cuda
