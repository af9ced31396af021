// The geometry of a window that slides over images, which convolution and pooling share.
#pragma once

#include <string>

#include "tessera/ops/support/walk.h"

namespace tessera::internal {

// Along one spatial axis, tap t of output element o reads the image at At(o, t).
struct WindowAxis {
  TESSERA_HOST_DEVICE int64_t At(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - before;
  }
  // The output element whose `tap` reads the image at `position`, or -1.
  TESSERA_HOST_DEVICE int64_t ReaderOf(int64_t position, int64_t tap) const {
    const int64_t start = position + before - tap * dilation;
    if (start < 0) return -1;
    const int64_t reader = Walk::Divide(start, stride);
    return reader * stride == start && reader < output ? reader : -1;
  }
  int64_t extent() const { return (taps - 1) * dilation + 1; }

  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
};

// Coordinates in a batch of images, or in a filter. For a filter, `batch` is the output channel.
struct Pixel {
  int64_t batch, channel, z, y, x;
};

struct ImageLayout {
  TESSERA_HOST_DEVICE int64_t IndexOf(const Pixel& at) const {
    const int64_t spatial = (at.z * size.y + at.y) * size.x + at.x;
    const int64_t area = size.z * size.y * size.x;
    return channels_last ? (at.batch * area + spatial) * size.channel + at.channel
                         : (at.batch * size.channel + at.channel) * area + spatial;
  }
  TESSERA_HOST_DEVICE Pixel PixelAt(int64_t index) const {
    const auto take = [&index](int64_t length) {
      const int64_t whole = index;
      index = Walk::Divide(whole, length);
      return whole - index * length;
    };
    Pixel at = {};
    if (channels_last) at.channel = take(size.channel);
    at.x = take(size.x);
    at.y = take(size.y);
    at.z = take(size.z);
    if (!channels_last) at.channel = take(size.channel);
    at.batch = index;
    return at;
  }

  // The batch, the channels and the last `rank` spatial axes, in that order, as libraries want it.
  Ints Dims(int64_t rank) const;
  Ints Strides(int64_t rank) const;
  // The shape of the tensor.
  Shape Stored(int64_t rank) const;

  Pixel size;
  bool channels_last;
};

// Window is part of the keys of cached plans, so the struct must have no padding bytes.
struct Window {
  static constexpr int kAxes = 3;

  TESSERA_HOST_DEVICE ImageLayout input() const {
    return {{batch, in_channels, axes[0].input, axes[1].input, axes[2].input}, channels_last != 0};
  }
  TESSERA_HOST_DEVICE ImageLayout output() const {
    return {{batch, out_channels, axes[0].output, axes[1].output, axes[2].output},
            channels_last != 0};
  }
  TESSERA_HOST_DEVICE ImageLayout filter() const {
    return {{out_channels, in_channels / groups, axes[0].taps, axes[1].taps, axes[2].taps},
            filter_channels_last != 0};
  }
  TESSERA_HOST_DEVICE int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  // Returns `field` of each of the `rank` spatial axes in use.
  Ints Along(int64_t WindowAxis::* field) const;
  std::string ToString() const;

  // Calls `visit(image, tap)` for each tap of the output element `at` that lies within the image.
  // Both have the batch and the channel of `at`.
  template <typename Visitor>
  TESSERA_HOST_DEVICE void ForEachRead(const Pixel& at, const Visitor& visit) const {
    Pixel image = at;
    Pixel tap = at;
    for (tap.z = 0; tap.z < axes[0].taps; ++tap.z) {
      image.z = axes[0].At(at.z, tap.z);
      if (image.z < 0 || image.z >= axes[0].input) continue;
      for (tap.y = 0; tap.y < axes[1].taps; ++tap.y) {
        image.y = axes[1].At(at.y, tap.y);
        if (image.y < 0 || image.y >= axes[1].input) continue;
        for (tap.x = 0; tap.x < axes[2].taps; ++tap.x) {
          image.x = axes[2].At(at.x, tap.x);
          if (image.x >= 0 && image.x < axes[2].input) visit(image, tap);
        }
      }
    }
  }

  // Calls `visit(reader, tap)` for each output element that reads the image's element `at`.
  template <typename Visitor>
  TESSERA_HOST_DEVICE void ForEachReader(const Pixel& at, const Visitor& visit) const {
    Pixel reader = at;
    Pixel tap = at;
    for (tap.z = 0; tap.z < axes[0].taps; ++tap.z) {
      reader.z = axes[0].ReaderOf(at.z, tap.z);
      if (reader.z < 0) continue;
      for (tap.y = 0; tap.y < axes[1].taps; ++tap.y) {
        reader.y = axes[1].ReaderOf(at.y, tap.y);
        if (reader.y < 0) continue;
        for (tap.x = 0; tap.x < axes[2].taps; ++tap.x) {
          reader.x = axes[2].ReaderOf(at.x, tap.x);
          if (reader.x >= 0) visit(reader, tap);
        }
      }
    }
  }

  int64_t rank = 0;  // The images have the last `rank` of `axes`.
  int64_t channels_last = 0;
  int64_t batch = 0;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t groups = 1;
  int64_t filter_channels_last = channels_last;
  WindowAxis axes[kAxes] = {};
};

}  // namespace tessera::internal
