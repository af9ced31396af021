#include "tessera/ops/pooling/kernels.h"
#include "tessera/ops/support/cpu_each.h"

namespace tessera::internal::cpu {
namespace {

// Pools all channels of one output pixel. With channels last they are adjacent, so the loops
// vectorize. The results match those of the generic kernels in kernels.h bit for bit.
void PoolPixel(const PoolParams& p, int64_t first, const float* image, float* __restrict to) {
  const int64_t channels = p.window.in_channels;
  const ImageLayout layout = p.window.input();
  const Pixel at = p.window.output().PixelAt(first);
  const bool takes_maximum = p.kernel == PoolKernel::kMax;
  std::fill_n(to, channels, takes_maximum ? -std::numeric_limits<float>::infinity() : 0);
  p.window.ForEachRead(at, [&](const Pixel& read, const Pixel&) {
    const float* const from = image + layout.IndexOf(read);
    if (takes_maximum) {
      for (int64_t i = 0; i < channels; ++i) {
        to[i] = (from[i] > to[i]) | (IsNan(from[i]) & !IsNan(to[i])) ? from[i] : to[i];
      }
    } else {
      for (int64_t i = 0; i < channels; ++i) to[i] += from[i];
    }
  });
  if (takes_maximum) return;
  const float count = PoolSum<float>{p, image, nullptr, to}.Count(at);
  for (int64_t i = 0; i < channels; ++i) to[i] /= count;
}

}  // namespace

absl::Status PoolWindows(Target, const PoolParams& params, const KernelContext& context) {
  const int64_t channels = params.window.in_channels;
  const bool is_forward =
      params.kernel == PoolKernel::kMax || params.kernel == PoolKernel::kAverage;
  if (!is_forward || params.window.channels_last == 0 || channels == 0 ||
      context.output().dtype != DType::kFloat32) {
    return RunPool<Each>(params, context);
  }
  const int64_t grain = 1 + kGrain / (channels * params.window.taps());
  return Each::Run(context, context.output().size() / channels, grain, [&](int64_t pixel) {
    PoolPixel(params, pixel * channels, context.input(0).as<float>(),
              context.output().as<float>() + pixel * channels);
  });
}

}  // namespace tessera::internal::cpu
