// Turns the options of convolution and pooling into a Window.
#include "tessera/ops/composite/windows.h"

#include <algorithm>

#include "tessera/ops/array.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/convolution/ops.h"
#include "tessera/ops/pooling/ops.h"

namespace tessera {
namespace internal {
namespace {

absl::Span<WindowAxis> AxesOf(Window& window) {
  return absl::MakeSpan(window.axes).last(window.rank);
}

absl::Status CheckImages(const Tensor& x) {
  if (x.shape().rank() >= 3 && x.shape().rank() <= 2 + Window::kAxes) return absl::OkStatus();
  return Invalid("the images have rank ", x.shape().rank(),
                 ". Give them a batch axis, a channel axis and 1 to 3 spatial axes.");
}

Ints SpatialDims(const Shape& shape, bool channels_first) {
  const auto dims = shape.dims().subspan(channels_first ? 2 : 1, shape.rank() - 2);
  return {dims.begin(), dims.end()};
}

// Builds the window over `x`, except for each axis's `output`, which the caller must set.
template <typename Options>
absl::StatusOr<Window> WindowOver(const Tensor& x, const Ints& given_taps, const Options& options) {
  TESSERA_RETURN_IF_ERROR(CheckImages(x));
  const Shape& shape = x.shape();
  const int64_t rank = shape.rank() - 2;
  const int64_t channels = shape[options.channels_first ? 1 : -1];
  Window window = {rank, options.channels_first ? 0 : 1, shape[0], channels, channels};
  TESSERA_ASSIGN_OR_RETURN(const Ints taps, Repeated("the window", given_taps, rank, 1));
  TESSERA_ASSIGN_OR_RETURN(const Ints strides, Repeated("strides", options.strides, rank, 1));
  TESSERA_ASSIGN_OR_RETURN(const Ints dilations, Repeated("dilations", options.dilations, rank, 1));
  const int64_t sides = std::ssize(options.padding) > rank ? 2 * rank : rank;
  TESSERA_ASSIGN_OR_RETURN(const Ints padding, Repeated("padding", options.padding, sides, 0));
  if (options.same_padding && std::ranges::count(padding, 0) != sides) {
    return Invalid("there are both padding and same_padding. Give one of them.");
  }
  const Ints size = SpatialDims(shape, options.channels_first);
  for (int64_t i = 0; i < rank; ++i) {
    AxesOf(window)[i] = {.input = size[i],
                         .taps = taps[i],
                         .stride = strides[i],
                         .dilation = dilations[i],
                         .before = padding[i],
                         .after = padding[sides - rank + i]};
  }
  const Ints extents = window.Along(&WindowAxis::taps);
  TESSERA_RETURN_IF_ERROR(At("the window", Shape(extents).status()));
  return window;
}

absl::Status FindOutputSizes(Window& window, bool same_padding, bool ceil_mode) {
  for (WindowAxis& axis : AxesOf(window)) {
    if (same_padding) {
      const int64_t total = SamePadding(axis.input, axis.taps, axis.stride, axis.dilation);
      axis.before = total / 2;
      axis.after = total - axis.before;
      axis.output = (axis.input + axis.stride - 1) / axis.stride;
      continue;
    }
    const int64_t padded = axis.input + axis.before + axis.after;
    const int64_t slack = padded - axis.extent() + (ceil_mode ? axis.stride - 1 : 0);
    if (slack < 0) {
      return Invalid("the window spans ", axis.extent(), " elements, but the padded image has ",
                     padded, ". Pad it more, or use a smaller window.");
    }
    axis.output = slack / axis.stride + 1;
    // No window starts in the padding after the image.
    if (ceil_mode && (axis.output - 1) * axis.stride >= axis.input + axis.before) --axis.output;
  }
  return absl::OkStatus();
}

// Returns the filter in the layout that the kernels take: [out, in / groups, spatial...] with
// channels_first, and otherwise [out, spatial..., in / groups].
absl::StatusOr<Tensor> KernelFilter(const Tensor& x, const Tensor& filter,
                                    const ConvOptions& options) {
  TESSERA_RETURN_IF_ERROR(CheckDType(x, kFloatingTypes));
  TESSERA_RETURN_IF_ERROR(CheckImages(x));
  const int rank = x.shape().rank();
  if (filter.shape().rank() != rank) {
    return Invalid("the filter has rank ", filter.shape().rank(), ". Give it the images' rank.");
  }
  const int64_t outputs = filter.shape()[options.channels_first ? 0 : -1];
  if (options.groups < 1 || options.groups > INT32_MAX || outputs % options.groups != 0) {
    return Invalid("groups is ", options.groups, ". Give a divisor of the filter's ", outputs,
                   " channels.");
  }
  const Tensor moved = options.channels_first ? filter : MoveAxis(filter, rank - 1, 0);
  if (IsFailed(moved)) return moved.status();
  return moved;
}

absl::Status ChannelMismatch(int64_t given, int64_t wanted, const ConvOptions& options) {
  return Invalid("the images have ", given, " channels, but the filter takes ", wanted,
                 options.channels_first
                     ? ". With channels_first, give [batch, channels, spatial...] and "
                       "[out, in / groups, spatial...]."
                     : ". Give [batch, spatial..., channels] and [spatial..., in / groups, out], "
                       "or set channels_first.");
}

// Returns the window of the forward Conv whose output is `x`. The caller must set each axis's
// `input`.
absl::StatusOr<Window> TransposedWindow(const Tensor& x, const Tensor& kernel_filter,
                                        const ConvOptions& options) {
  const Shape& filter = kernel_filter.shape();
  TESSERA_ASSIGN_OR_RETURN(Window window,
                           WindowOver(x, SpatialDims(filter, options.channels_first), options));
  if (window.out_channels != filter[0]) {
    return ChannelMismatch(window.out_channels, filter[0], options);
  }
  window.groups = options.groups;
  window.in_channels = filter[options.channels_first ? 1 : -1] * options.groups;
  for (WindowAxis& axis : AxesOf(window)) {
    if (axis.input == 0 || axis.input > INT32_MAX) {
      return Invalid("a spatial axis has ", axis.input, " elements. Give it 1 to 2^31 - 1.");
    }
    axis.output = axis.input;
  }
  return window;
}

int64_t WholeLength(const WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + axis.extent();
}

// Each axis's `before` and `input` give the start and the length of the part of the uncropped
// result to return. Whatever lies outside the uncropped result is filled with zeros.
absl::StatusOr<Tensor> RunTransposed(const Tensor& x, const Tensor& kernel_filter, Window window,
                                     const ConvOptions& options) {
  Ints zeros_before(x.shape().rank(), 0);
  Ints zeros_after = zeros_before;
  int index = options.channels_first ? 2 : 1;
  for (WindowAxis& axis : AxesOf(window)) {
    const int64_t after = WholeLength(axis) - axis.before - axis.input;
    zeros_before[index] = std::max<int64_t>(0, -axis.before);
    zeros_after[index] = std::max<int64_t>(0, -after);
    axis.before += zeros_before[index];
    axis.after = after + zeros_after[index];
    axis.input = WholeLength(axis) - axis.before - axis.after;
    if (axis.input <= 0) return Invalid("the padding leaves nothing of the result. Give less.");
    ++index;
  }
  const Tensor result =
      ConvolutionPart(kernel_filter, x, {window, ConvPart::kImage, options.allow_tf32});
  const bool is_whole = std::ranges::max(zeros_before) == 0 && std::ranges::max(zeros_after) == 0;
  return is_whole ? result : Pad(result, zeros_before, zeros_after);
}

Tensor Pooled(std::string_view name, const Tensor& x, const Ints& taps, PoolOptions options,
              absl::FunctionRef<Tensor(const Window&)> pool) {
  return Compose(name, {&x}, [&]() -> absl::StatusOr<Tensor> {
    if (options.strides.empty()) options.strides = taps;
    TESSERA_ASSIGN_OR_RETURN(Window window, WindowOver(x, taps, options));
    TESSERA_RETURN_IF_ERROR(FindOutputSizes(window, options.same_padding, options.ceil_mode));
    return pool(window);
  });
}

}  // namespace

int64_t SamePadding(int64_t image, int64_t taps, int64_t stride, int64_t dilation) {
  const int64_t outputs = (image + stride - 1) / stride;
  return std::max<int64_t>(0, (outputs - 1) * stride + (taps - 1) * dilation + 1 - image);
}

Tensor ConvTransposeTo(const Tensor& x, const Tensor& filter, const ConvOptions& options,
                       const Ints& before, const Ints& size) {
  return Compose("ConvTranspose", {&x, &filter}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const Tensor kernel_filter, KernelFilter(x, filter, options));
    TESSERA_ASSIGN_OR_RETURN(Window window, TransposedWindow(x, kernel_filter, options));
    TESSERA_ASSIGN_OR_RETURN(const Ints starts,
                             Repeated("padding", before, window.rank, INT32_MIN));
    TESSERA_ASSIGN_OR_RETURN(const Ints sizes, Repeated("the result's size", size, window.rank, 1));
    for (int64_t i = 0; i < window.rank; ++i) {
      AxesOf(window)[i].before = starts[i];
      AxesOf(window)[i].input = sizes[i];
    }
    return RunTransposed(x, kernel_filter, window, options);
  });
}

}  // namespace internal

Tensor Conv(const Tensor& x, const Tensor& filter, const ConvOptions& options) {
  return internal::Compose("Conv", {&x, &filter}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const Tensor weights, internal::KernelFilter(x, filter, options));
    const Ints taps = internal::SpatialDims(weights.shape(), options.channels_first);
    TESSERA_ASSIGN_OR_RETURN(internal::Window window, internal::WindowOver(x, taps, options));
    const int64_t taken = weights.shape()[options.channels_first ? 1 : -1] * options.groups;
    if (window.in_channels != taken) {
      return internal::ChannelMismatch(window.in_channels, taken, options);
    }
    window.out_channels = weights.shape()[0];
    window.groups = options.groups;
    TESSERA_RETURN_IF_ERROR(internal::FindOutputSizes(window, options.same_padding, false));
    return internal::ConvolutionPart(x, weights,
                                     {window, internal::ConvPart::kOutput, options.allow_tf32});
  });
}

Tensor ConvTranspose(const Tensor& x, const Tensor& filter, const ConvOptions& options,
                     const Ints& output_padding) {
  return internal::Compose("ConvTranspose", {&x, &filter}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const Tensor weights, internal::KernelFilter(x, filter, options));
    TESSERA_ASSIGN_OR_RETURN(auto window, internal::TransposedWindow(x, weights, options));
    TESSERA_ASSIGN_OR_RETURN(const Ints extra,
                             internal::Repeated("output_padding", output_padding, window.rank, 0));
    for (int64_t i = 0; i < window.rank; ++i) {
      internal::WindowAxis& axis = internal::AxesOf(window)[i];
      axis.input = internal::WholeLength(axis) - axis.before - axis.after + extra[i];
      if (!options.same_padding) continue;
      axis.input = axis.output * axis.stride + extra[i];
      axis.before = std::max<int64_t>(0, axis.extent() - axis.stride) / 2;
    }
    return internal::RunTransposed(x, weights, window, options);
  });
}

Tensor MaxPool(const Tensor& x, const Ints& window, const PoolOptions& options) {
  return internal::Pooled("MaxPool", x, window, options,
                          [&](const internal::Window& w) { return internal::PoolMaxima(x, w); });
}

ValuesAndIndices MaxPoolWithArgmax(const Tensor& x, const Ints& window,
                                   const PoolOptions& options) {
  const auto find = [&](const internal::Window& w) { return internal::PoolArgMaxima(x, w); };
  return {MaxPool(x, window, options), internal::Pooled("MaxPool", x, window, options, find)};
}

Tensor AvgPool(const Tensor& x, const Ints& window, const PoolOptions& options) {
  return internal::Pooled("AvgPool", x, window, options, [&](const internal::Window& w) {
    return internal::PoolAverages(x, w, options.count_include_pad);
  });
}

}  // namespace tessera
