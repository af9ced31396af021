#include "tessera/graph/codegen/cuda/tensor_maps.h"

#include "tessera/device/cuda/driver.h"

namespace tessera::internal {
namespace {

// A box, the unit of a TMA copy, has this many channels: one swizzled row of 128 bytes.
constexpr cuuint32_t kBoxChannels = 64;
constexpr cuuint64_t kElementBytes = 2;

struct TensorMapApi {
  SharedLibrary library{"libcuda.so.1"};
  TESSERA_DRIVER_CALL(Require, cuTensorMapEncodeIm2col);
  TESSERA_DRIVER_CALL(Require, cuTensorMapEncodeTiled);
};

const TensorMapApi& MapApi() {
  static constinit MadeOnce<const TensorMapApi> api;
  return api.Get();
}

// Describes an array of [lines, taps, channels], where a tap is one position in a filter. A box
// holds one tap of `box_lines` lines.
absl::Status EncodeLines(void* data, cuuint64_t lines, cuuint64_t taps, cuuint64_t channels,
                         cuuint32_t box_lines, CUtensorMap& map) {
  const cuuint64_t dims[] = {channels, taps, lines};
  const cuuint64_t strides[] = {channels * kElementBytes, taps * channels * kElementBytes};
  const cuuint32_t box[] = {kBoxChannels, 1, box_lines};
  const cuuint32_t steps[] = {1, 1, 1};
  return CuStatus(MapApi().cuTensorMapEncodeTiled(
                      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, data, dims, strides, box, steps,
                      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                  "cuTensorMapEncodeTiled");
}

// Describes channels-last images in im2col mode. A box holds the input pixels at one tap of the
// windows of `box_pixels` consecutive output pixels.
absl::Status EncodeWindows(void* data, const Window& window, cuuint32_t box_pixels,
                           CUtensorMap& map) {
  const WindowAxis& y = window.axes[1];
  const WindowAxis& x = window.axes[2];
  const auto size = [](int64_t count) { return static_cast<cuuint64_t>(count); };
  const cuuint64_t dims[] = {size(window.in_channels), size(x.input), size(y.input),
                             size(window.batch)};
  const cuuint64_t pixel = dims[0] * kElementBytes;
  const cuuint64_t strides[] = {pixel, pixel * dims[1], pixel * dims[1] * dims[2]};
  // Where the first and the last windows start, relative to the image's first and last pixels.
  const int lower[] = {static_cast<int>(-x.before), static_cast<int>(-y.before)};
  const int upper[] = {static_cast<int>(x.At(x.output - 1, 0) - (x.input - 1)),
                       static_cast<int>(y.At(y.output - 1, 0) - (y.input - 1))};
  const cuuint32_t steps[] = {1, static_cast<cuuint32_t>(x.stride),
                              static_cast<cuuint32_t>(y.stride), 1};
  return CuStatus(
      MapApi().cuTensorMapEncodeIm2col(
          &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, data, dims, strides, lower, upper, kBoxChannels,
          box_pixels, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
          CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "cuTensorMapEncodeIm2col");
}

}  // namespace

absl::Status EncodeTensorMaps(const TileOperands& tile, const KernelContext& context,
                              TensorMaps& maps) {
  TESSERA_RETURN_IF_ERROR(MapApi().library.status());
  const ProductForm& form = tile.form;
  TESSERA_RETURN_IF_ERROR(EncodeLines(context.input(1).data, form.columns,
                                      form.depth / form.channels(), form.channels(), tile.columns,
                                      maps.weights));
  void* const rows = context.input(0).data;
  return form.window ? EncodeWindows(rows, *form.window, tile.rows, maps.rows)
                     : EncodeLines(rows, form.rows, 1, form.depth, tile.rows, maps.rows);
}

}  // namespace tessera::internal
