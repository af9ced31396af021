#include "tessera/ops/convolution/lowering.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tessera::internal::hlo {
namespace {

// One convolution instruction, on images [batch, channels, ...] and filters [out, in, ...].
struct Correlation {
  Ints result_dims;
  Ints strides;
  Ints image_dilations;
  Ints filter_dilations;
  Ints padding_before;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};

// Emits the instruction. The padding after each axis is derived from `c.result_dims`.
Value Correlate(const Value& image, const Value& filter, const Correlation& c, bool allow_tf32) {
  const auto spanned = [](int64_t count, int64_t step) { return (count - 1) * step + 1; };
  Ints padding_after;
  for (size_t i = 0; i < c.strides.size(); ++i) {
    const int64_t needed = spanned(c.result_dims[i + 2], c.strides[i]) - 1 +
                           spanned(filter.dims[i + 2], c.filter_dilations[i]);
    padding_after.push_back(needed - c.padding_before[i] -
                            spanned(image.dims[i + 2], c.image_dilations[i]));
  }
  const std::string spatial = absl::StrJoin(Sequence(image.rank() - 2), ", ");
  const std::string attributes = absl::StrCat(
      "dimension_numbers = #stablehlo.conv<[b, f, ", spatial, "]x[o, i, ", spatial, "]->[b, f, ",
      spatial, "]>, window_strides = ", IntArray(c.strides),
      ", lhs_dilation = ", IntArray(c.image_dilations),
      ", rhs_dilation = ", IntArray(c.filter_dilations),
      ", padding = ", PaddingPairs(c.padding_before, padding_after),
      ", feature_group_count = ", c.feature_groups, " : i64, batch_group_count = ", c.batch_groups,
      " : i64, ", PrecisionAttribute(allow_tf32 || image.type.bits == 16));
  return image.builder->Add(
      {"stablehlo.convolution", {image, filter}, {{image.type, c.result_dims}}, attributes});
}

// Swaps `axis` with the next.
Value SwapAxes(const Value& x, int axis) {
  Ints order = Sequence(x.rank());
  std::swap(order[axis], order[axis + 1]);
  return Transpose(x, order);
}

Value ConvForward(const Value& image, const Value& filter, const ConvParams& params) {
  const Window& w = params.window;
  const Correlation correlation = {.result_dims = w.output().Dims(w.rank),
                                   .strides = w.Along(&WindowAxis::stride),
                                   .image_dilations = Ints(w.rank, 1),
                                   .filter_dilations = w.Along(&WindowAxis::dilation),
                                   .padding_before = w.Along(&WindowAxis::before),
                                   .feature_groups = w.groups};
  return Correlate(image, filter, correlation, params.allow_tf32);
}

// The gradient of the image. Dilates the output's gradient by the strides, and convolves it with
// the spatially reversed filter, whose input and output channels are swapped within each group.
Value ConvImageGradient(const Value& filter, const Value& output, const ConvParams& params) {
  const Window& w = params.window;
  Ints grouped = filter.dims;
  grouped[0] /= w.groups;
  grouped.insert(grouped.begin(), w.groups);
  Ints swapped = filter.dims;
  swapped[0] = w.in_channels;
  swapped[1] = w.out_channels / w.groups;
  Ints spatial_axes = Sequence(filter.rank());
  spatial_axes.erase(spatial_axes.begin(), spatial_axes.begin() + 2);
  const Value mirrored =
      Reverse(Reshape(SwapAxes(Reshape(filter, grouped), 1), swapped), spatial_axes);

  Ints padding_before;
  for (const WindowAxis& axis : absl::MakeConstSpan(w.axes).last(w.rank)) {
    padding_before.push_back(axis.extent() - 1 - axis.before);
  }
  const Correlation correlation = {.result_dims = w.input().Dims(w.rank),
                                   .strides = Ints(w.rank, 1),
                                   .image_dilations = w.Along(&WindowAxis::stride),
                                   .filter_dilations = w.Along(&WindowAxis::dilation),
                                   .padding_before = padding_before,
                                   .feature_groups = w.groups};
  return Correlate(output, mirrored, correlation, params.allow_tf32);
}

// The gradient of the filter. Convolves the image with the output's gradient, summing over the
// batch instead of the channels.
Value ConvFilterGradient(const Value& image, const Value& output, const ConvParams& params) {
  const Window& w = params.window;
  Ints dims = w.filter().Dims(w.rank);
  std::swap(dims[0], dims[1]);
  const Correlation correlation = {.result_dims = dims,
                                   .strides = w.Along(&WindowAxis::dilation),
                                   .image_dilations = Ints(w.rank, 1),
                                   .filter_dilations = w.Along(&WindowAxis::stride),
                                   .padding_before = w.Along(&WindowAxis::before),
                                   .batch_groups = w.groups};
  const Value swapped =
      Correlate(SwapAxes(image, 0), SwapAxes(output, 0), correlation, params.allow_tf32);
  return SwapAxes(swapped, 0);
}

}  // namespace

Value ChannelsFirst(const Value& x, bool is_stored_last) {
  Ints order = Sequence(x.rank());
  if (is_stored_last) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return Transpose(x, order);
}

Value AsStored(const Value& x, bool is_stored_last) {
  Ints order = Sequence(x.rank());
  if (is_stored_last) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return Transpose(x, order);
}

Value LowerConvolution(const LoweringContext& context, const ConvParams& params) {
  const Value& first = context.input(0);
  const Value& second = context.input(1);
  if (first.size() == 0 || second.size() == 0) {
    return BroadcastTo(ScalarLike(first, 0), context.output().dims);
  }
  const bool images_last = params.window.channels_last != 0;
  const bool filter_last = params.window.filter_channels_last != 0;
  switch (params.result) {
    case ConvPart::kImage:
      return AsStored(ConvImageGradient(ChannelsFirst(first, filter_last),
                                        ChannelsFirst(second, images_last), params),
                      images_last);
    case ConvPart::kFilter:
      return AsStored(ConvFilterGradient(ChannelsFirst(first, images_last),
                                         ChannelsFirst(second, images_last), params),
                      filter_last);
    default:
      return AsStored(ConvForward(ChannelsFirst(first, images_last),
                                  ChannelsFirst(second, filter_last), params),
                      images_last);
  }
}

}  // namespace tessera::internal::hlo
