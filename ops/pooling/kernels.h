// Pooling computes each element of its result by itself, so both back ends share the kernels.
#pragma once

#include <algorithm>
#include <limits>

#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/window.h"

namespace tessera::internal {

enum class PoolKernel {
  kMax,
  kArgMax,       // The index in the whole image tensor, or -1 for a window of nothing but padding.
  kMaxGradient,  // The inputs are the upstream gradient and the indices from kArgMax.
  kAverage,
  kAverageGradient,
};

struct PoolParams {
  Window window;
  PoolKernel kernel = PoolKernel::kMax;
  bool counts_padding = false;
};

template <typename T>
struct PoolMaximum {
  using F = ComputeType<T>;

  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    using Limits = std::numeric_limits<F>;
    F best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    int64_t best_index = -1;
    const ImageLayout layout = w.input();
    w.ForEachRead(w.output().PixelAt(i), [&](const Pixel& read, const Pixel&) {
      const int64_t index = layout.IndexOf(read);
      const F value = image[index];
      if (best_index < 0 || value > best || (IsNan(value) && !IsNan(best))) {
        best = value;
        best_index = index;
      }
    });
    if (indices != nullptr) {
      indices[i] = best_index;
    } else {
      values[i] = T(best);
    }
  }

  Window w;
  const T* image;
  T* values;
  int64_t* indices;
};

// Computes kAverage, kAverageGradient and kMaxGradient, each of which is a weighted sum of elements
// of the first input.
template <typename T>
struct PoolSum {
  using F = ComputeType<T>;

  TESSERA_HOST_DEVICE int64_t CountAlong(const WindowAxis& axis, int64_t position) const {
    const int64_t low = p.counts_padding ? -axis.before : 0;
    const int64_t high = axis.input + (p.counts_padding ? axis.after : 0);
    const int64_t start = axis.At(position, 0);
    const auto taps_below = [&](int64_t bound) {
      if (bound <= start) return int64_t{0};
      return std::min(axis.taps, Walk::Divide(bound - start + axis.dilation - 1, axis.dilation));
    };
    return taps_below(high) - taps_below(low);
  }

  TESSERA_HOST_DEVICE F Count(const Pixel& at) const {
    const WindowAxis* axes = p.window.axes;
    return static_cast<F>(CountAlong(axes[0], at.z) * CountAlong(axes[1], at.y) *
                          CountAlong(axes[2], at.x));
  }

  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    const ImageLayout image = p.window.input();
    const ImageLayout pooled = p.window.output();
    F sum = 0;
    if (p.kernel == PoolKernel::kAverage) {
      const Pixel at = pooled.PixelAt(i);
      p.window.ForEachRead(
          at, [&](const Pixel& read, const Pixel&) { sum += F(from[image.IndexOf(read)]); });
      sum /= Count(at);
    } else {
      p.window.ForEachReader(image.PixelAt(i), [&](const Pixel& reader, const Pixel&) {
        const int64_t index = pooled.IndexOf(reader);
        if (indices == nullptr) {
          sum += F(from[index]) / Count(reader);
        } else if (indices[index] == i) {
          sum += F(from[index]);
        }
      });
    }
    to[i] = T(sum);
  }

  PoolParams p;
  const T* from;
  const int64_t* indices;
  T* to;
};

template <typename Each>
absl::Status RunPool(const PoolParams& p, const KernelContext& c) {
  const int64_t count = c.output().size();
  const int64_t grain = 1 + 8192 / p.window.taps();
  absl::Status status;
  if (p.kernel == PoolKernel::kMax || p.kernel == PoolKernel::kArgMax) {
    int64_t* const indices = p.kernel == PoolKernel::kArgMax ? c.output().as<int64_t>() : nullptr;
    VisitDType<kArithmeticTypes>(c.input(0).dtype, [&]<typename T>(T) {
      status = Each::Run(c, count, grain,
                         PoolMaximum<T>{p.window, c.input(0).as<T>(), c.output().as<T>(), indices});
    });
    return status;
  }
  const int64_t* const indices = c.inputs.size() > 1 ? c.input(1).as<int64_t>() : nullptr;
  VisitDType<kFloatingTypes>(c.input(0).dtype, [&]<typename T>(T) {
    status =
        Each::Run(c, count, grain, PoolSum<T>{p, c.input(0).as<T>(), indices, c.output().as<T>()});
  });
  return status;
}

namespace cpu {
absl::Status PoolWindows(Target, const PoolParams& params, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status PoolWindows(Target, const PoolParams& params, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
