// Convolution through cuDNN, on the slice's stream and with a workspace from the slice's memory.
#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/ops/convolution/kernels.h"
#include "tessera/ops/libraries/cudnn.h"
#include "tessera/ops/support/elements.h"

namespace tessera::internal::cuda {
namespace {

struct Problem {
  Window window;
  ConvPart result;
  int32_t alignment;
  int16_t sm_count;
  DType dtype;
  bool allows_tensor_cores;
};

// What cuDNN calls the operation that computes each part, and that operation's attributes.
struct Operation {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t alpha, beta, convolution, image, filter, output;
};
constexpr Operation kOperations[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}};

absl::StatusOr<Descriptor> DescribeTensor(const Problem& p, const ImageLayout& layout, int64_t id) {
  return Describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                  {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CudnnType(p.dtype)},
                   {CUDNN_ATTR_TENSOR_DIMENSIONS, layout.Dims(p.window.rank)},
                   {CUDNN_ATTR_TENSOR_STRIDES, layout.Strides(p.window.rank)},
                   {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id},
                   {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{p.alignment}}});
}

PlanOr FindEngines(const Problem& p, std::shared_ptr<const CudnnHandle> handle) {
  const Window& w = p.window;
  const bool wide = p.dtype == DType::kFloat64;
  TESSERA_ASSIGN_OR_RETURN(const Descriptor image, DescribeTensor(p, w.input(), 0));
  TESSERA_ASSIGN_OR_RETURN(const Descriptor filter, DescribeTensor(p, w.filter(), 1));
  TESSERA_ASSIGN_OR_RETURN(const Descriptor output, DescribeTensor(p, w.output(), 2));
  TESSERA_ASSIGN_OR_RETURN(
      const Descriptor convolution,
      Describe(
          CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
          {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
            wide ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT},
           {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
           {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, w.rank},
           {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, w.Along(&WindowAxis::before)},
           {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, w.Along(&WindowAxis::after)},
           {CUDNN_ATTR_CONVOLUTION_DILATIONS, w.Along(&WindowAxis::dilation)},
           {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, w.Along(&WindowAxis::stride)}}));
  const Operation& names = kOperations[static_cast<int>(p.result)];
  static constexpr double kWide[] = {0, 1};
  static constexpr float kNarrow[] = {0, 1};
  const auto factor = [&](cudnnBackendAttributeName_t name, int value) {
    return wide ? Setting(name, CUDNN_TYPE_DOUBLE, kWide[value])
                : Setting(name, CUDNN_TYPE_FLOAT, kNarrow[value]);
  };
  TESSERA_ASSIGN_OR_RETURN(const Descriptor operation,
                           Describe(names.type, {{names.convolution, convolution},
                                                 {names.image, image},
                                                 {names.filter, filter},
                                                 {names.output, output},
                                                 factor(names.alpha, 1),
                                                 factor(names.beta, 0)}));
  return CudnnEngines::Find(std::move(handle), {image, filter, output, convolution, operation},
                            p.sm_count, p.allows_tensor_cores);
}

// cuDNN wants two spatial axes at least, and has more engines for padding that is symmetric.
Window ForCudnn(Window window) {
  window.rank = std::max<int64_t>(window.rank, 2);
  for (WindowAxis& axis : window.axes) {
    const int64_t slack = axis.input + 2 * axis.before - axis.extent();
    if (slack >= 0 && slack / axis.stride + 1 == axis.output) axis.after = axis.before;
  }
  return window;
}

// Returns null if cuDNN has no engine for the convolution that fits in `workspace` bytes.
absl::StatusOr<std::shared_ptr<const CudnnEngine>> EngineFor(const ConvParams& p,
                                                             const KernelContext& c,
                                                             KernelPlans& plans, size_t alignment,
                                                             size_t workspace) {
  if (HasEmptyInput(c)) return nullptr;
  TESSERA_ASSIGN_OR_RETURN(const auto handle, CudnnHandle::Of(plans));
  const DType dtype = c.output().dtype;
  const Problem problem = {.window = ForCudnn(p.window),
                           .result = p.result,
                           .alignment = static_cast<int32_t>(alignment),
                           .sm_count = static_cast<int16_t>(plans.backend().sm_count()),
                           .dtype = dtype,
                           .allows_tensor_cores = dtype != DType::kFloat32 || p.allow_tf32};
  const auto find = [&]() -> PlanOr {
    PlanOr engines = FindEngines(problem, handle);
    return absl::IsUnimplemented(engines.status()) ? nullptr : engines;
  };
  TESSERA_ASSIGN_OR_RETURN(const auto engines, plans.Get(problem, find));
  if (engines == nullptr) return nullptr;
  return static_cast<const CudnnEngines&>(*engines).Best(workspace,
                                                         *plans.backend().cuda_interop());
}

}  // namespace

// The addresses are not known yet, so this assumes the 16-byte alignment that cuDNN prefers, which
// nearly all tensors have.
size_t ConvolutionScratch(Target, const ConvParams& p, const KernelContext& c) {
  if (c.plans == nullptr) return 0;
  const auto engine = EngineFor(p, c, *c.plans, 16, c.scratch_bytes / 2);
  return engine.ok() && *engine != nullptr ? (*engine)->workspace : 0;
}

PlanOr PrepareConvolution(Target, const ConvParams& p, const KernelContext& c, KernelPlans& plans) {
  const size_t alignment = WidestWord(c.input(0).data, c.input(1).data, c.output().data);
  return EngineFor(p, c, plans, alignment, c.scratch_bytes);
}

absl::Status Convolve(Target, const ConvParams& p, const KernelContext& c) {
  const auto* engine = dynamic_cast<const CudnnEngine*>(c.plan);
  if (engine == nullptr) return ConvolveFallback(p, c);
  const auto data = [&](ConvPart part) { return ViewOfPart(part, p.result, c).data; };
  return engine->Run({data(ConvPart::kImage), data(ConvPart::kFilter), data(ConvPart::kOutput)}, c);
}

}  // namespace tessera::internal::cuda
