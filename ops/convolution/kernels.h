#pragma once

#include <cmath>
#include <memory>
#include <string>

#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/window.h"

namespace tessera::internal {

// A convolution relates an image, a filter and an output. A kernel takes two of them, in that
// order, and computes the third. Computing kImage or kFilter gives that part's gradient, and the
// kOutput input is then the gradient of the output.
enum class ConvPart : int64_t { kImage, kFilter, kOutput };

struct ConvParams {
  Window window;
  ConvPart result = ConvPart::kOutput;
  bool allow_tf32 = false;
};

// What a packed convolution does to each sum before it stores it, in the order of the fields.
struct ConvEpilogue {
  bool clamps() const { return low != -INFINITY || high != INFINITY; }

  bool adds_bias = false;
  bool adds_residual = false;  // A tensor of the result's shape.
  float low = -INFINITY;
  float high = INFINITY;
};

// A float32 convolution on a CPU, whose filter is kept in the layout that oneDNN wants for it.
struct PackedConvolution {
  Window window;
  ConvEpilogue epilogue;
  std::string layout;  // Equal for convolutions that can share a packed filter.
  size_t filter_bytes = 0;
  size_t scratch_bytes = 0;
  std::shared_ptr<const KernelPlan> packing;
  std::shared_ptr<const KernelPlan> convolving;
};

inline const TensorView& ViewOfPart(ConvPart part, ConvPart result, const KernelContext& c) {
  if (part == result) return c.output();
  return c.input(static_cast<int>(part) - (part > result ? 1 : 0));
}

// The libraries take no empty operands.
inline bool HasEmptyInput(const KernelContext& c) {
  return c.input(0).size() == 0 || c.input(1).size() == 0;
}

// The fallback for convolutions that oneDNN or cuDNN does not support. Each call computes one
// element of the result.
template <typename T>
struct PlainConvolution {
  using F = ComputeType<T>;

  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    if (result == ConvPart::kOutput) output[i] = T(OutputAt(w.output().PixelAt(i)));
    if (result == ConvPart::kImage) image[i] = T(ImageAt(w.input().PixelAt(i)));
    if (result == ConvPart::kFilter) filter[i] = T(FilterAt(w.filter().PixelAt(i)));
  }

  TESSERA_HOST_DEVICE F OutputAt(const Pixel& at) const {
    const int64_t first = at.channel / outputs_per_group * inputs_per_group;
    F sum = 0;
    w.ForEachRead(at, [&](Pixel read, Pixel tap) {
      tap.batch = at.channel;
      for (tap.channel = 0; tap.channel < inputs_per_group; ++tap.channel) {
        read.channel = first + tap.channel;
        sum += F(image[w.input().IndexOf(read)]) * F(filter[w.filter().IndexOf(tap)]);
      }
    });
    return sum;
  }

  TESSERA_HOST_DEVICE F ImageAt(const Pixel& at) const {
    const int64_t first = at.channel / inputs_per_group * outputs_per_group;
    F sum = 0;
    w.ForEachReader(at, [&](Pixel reader, Pixel tap) {
      tap.channel = at.channel % inputs_per_group;
      for (tap.batch = first; tap.batch < first + outputs_per_group; ++tap.batch) {
        reader.channel = tap.batch;
        sum += F(output[w.output().IndexOf(reader)]) * F(filter[w.filter().IndexOf(tap)]);
      }
    });
    return sum;
  }

  TESSERA_HOST_DEVICE F FilterAt(const Pixel& tap) const {
    const int64_t channel = tap.batch / outputs_per_group * inputs_per_group + tap.channel;
    ImageLayout one_channel = w.output();
    one_channel.size.channel = 1;
    const Pixel& size = one_channel.size;
    double sum = 0;
    for (int64_t i = 0; i < size.batch * size.z * size.y * size.x; ++i) {
      Pixel at = one_channel.PixelAt(i);
      at.channel = tap.batch;
      const Pixel read = {at.batch, channel, w.axes[0].At(at.z, tap.z), w.axes[1].At(at.y, tap.y),
                          w.axes[2].At(at.x, tap.x)};
      const bool is_inside = read.z >= 0 && read.z < w.axes[0].input && read.y >= 0 &&
                             read.y < w.axes[1].input && read.x >= 0 && read.x < w.axes[2].input;
      if (is_inside) sum += F(image[w.input().IndexOf(read)]) * F(output[w.output().IndexOf(at)]);
    }
    return static_cast<F>(sum);
  }

  Window w;
  ConvPart result;
  int64_t inputs_per_group, outputs_per_group;
  T* image;
  T* filter;
  T* output;
};

template <typename Each>
absl::Status RunPlainConvolution(const ConvParams& p, const KernelContext& c) {
  const Window& w = p.window;
  absl::Status status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    const auto data = [&](ConvPart part) {
      return static_cast<T*>(ViewOfPart(part, p.result, c).data);
    };
    status = Each::Run(c, c.output().size(), 64,
                       PlainConvolution<T>{w, p.result, w.in_channels / w.groups,
                                           w.out_channels / w.groups, data(ConvPart::kImage),
                                           data(ConvPart::kFilter), data(ConvPart::kOutput)});
  });
  return status;
}

namespace cpu {
size_t ConvolutionScratch(Target, const ConvParams& params, const KernelContext& context);
absl::StatusOr<std::shared_ptr<const KernelPlan>> PrepareConvolution(Target,
                                                                     const ConvParams& params,
                                                                     const KernelContext& context,
                                                                     KernelPlans& plans);
absl::Status Convolve(Target, const ConvParams& params, const KernelContext& context);
absl::StatusOr<PackedConvolution> PlanPacking(const Window& window, const ConvEpilogue& epilogue,
                                              int threads);
// Runs one of a PackedConvolution's plans. For `packing`, the input is the filter and the output is
// the packed filter. For `convolving`, the inputs are the images and the packed filter, and then
// the bias and the residual if the epilogue adds them.
absl::Status RunPlan(const KernelPlan& plan, const KernelContext& context);
}  // namespace cpu
namespace cuda {
size_t ConvolutionScratch(Target, const ConvParams& params, const KernelContext& context);
absl::StatusOr<std::shared_ptr<const KernelPlan>> PrepareConvolution(Target,
                                                                     const ConvParams& params,
                                                                     const KernelContext& context,
                                                                     KernelPlans& plans);
absl::Status Convolve(Target, const ConvParams& params, const KernelContext& context);
absl::Status ConvolveFallback(const ConvParams& params, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
