#include "tessera/ops/composite/compose.h"
#include "tessera/ops/nn.h"

namespace tessera {
namespace internal {
namespace {

// The input of a normalization, together with its channel axis. Half types are computed in float32.
class Channels {
 public:
  static absl::StatusOr<Channels> Of(const Tensor& x, const NormOptions& options,
                                     int least_rank = 2) {
    TESSERA_RETURN_IF_ERROR(CheckDType(x, kFloatingTypes));
    if (x.shape().rank() < least_rank) {
      return Invalid("there is no channel axis. Give a tensor of rank ", least_rank, " or more.");
    }
    if (!(options.epsilon >= 0)) {
      return Invalid("epsilon is ", options.epsilon, ". Give 0 or more, such as 1e-5.");
    }
    return Channels(x, options.channels_first ? 1 : x.shape().rank() - 1);
  }

  int64_t count() const { return x_.shape()[axis_]; }
  Tensor wide() const { return Widen(x_); }
  Ints OtherAxes() const {
    Ints axes;
    for (int axis = 0; axis < x_.shape().rank(); ++axis) {
      if (axis != axis_) axes.push_back(axis);
    }
    return axes;
  }

  // Checks that `vector` has one number for each channel, and casts and reshapes it to broadcast
  // against wide().
  absl::StatusOr<Tensor> Each(std::string_view name, const Tensor& vector) const {
    TESSERA_RETURN_IF_ERROR(vector.status());
    if (vector.shape() != Shape{count()} || !kFloatingTypes.contains(vector.dtype())) {
      return Invalid("the ", name, " is ", DTypeName(vector.dtype()), vector.shape().ToString(),
                     ". Give a floating vector of ", count(), ", one for each channel.");
    }
    const DType dtype = IsHalf(x_.dtype()) ? DType::kFloat32 : x_.dtype();
    return AlongAxis(CastIfNeeded(vector, dtype), axis_, x_.shape().rank());
  }

  // Applies `scale` and `offset`, each only if it is not null, and casts back to the input's dtype.
  absl::StatusOr<Tensor> Finish(Tensor y, const Tensor& scale, const Tensor& offset) const {
    if (!scale.is_null()) {
      TESSERA_ASSIGN_OR_RETURN(const Tensor factors, Each("scale", scale));
      y = std::move(y) * factors;
    }
    if (!offset.is_null()) {
      TESSERA_ASSIGN_OR_RETURN(const Tensor terms, Each("offset", offset));
      y = std::move(y) + terms;
    }
    return CastIfNeeded(std::move(y), x_.dtype());
  }

 private:
  Channels(Tensor x, int axis) : x_(std::move(x)), axis_(axis) {}

  Tensor x_;
  int axis_;
};

}  // namespace
}  // namespace internal

ChannelMoments BatchMoments(const Tensor& x, const NormOptions& options) {
  Tensor mean;
  const Tensor variance = internal::Compose("BatchMoments", {&x}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const auto channels, internal::Channels::Of(x, options));
    const Tensor wide = channels.wide();
    mean = Mean(wide, channels.OtherAxes());
    TESSERA_ASSIGN_OR_RETURN(const Tensor centre, channels.Each("mean", StopGradient(mean)));
    return Mean(SquaredDifference(wide, centre), channels.OtherAxes());
  });
  return {mean.is_null() ? variance : mean, variance};
}

Tensor BatchNorm(const Tensor& x, const ChannelMoments& moments, const Tensor& scale,
                 const Tensor& offset, const NormOptions& options) {
  return internal::Compose("BatchNorm", {&x}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const auto channels, internal::Channels::Of(x, options));
    TESSERA_ASSIGN_OR_RETURN(const Tensor mean, channels.Each("mean", moments.mean));
    TESSERA_ASSIGN_OR_RETURN(const Tensor variance, channels.Each("variance", moments.variance));
    Tensor factors = Rsqrt(variance + options.epsilon);
    if (!scale.is_null()) {
      TESSERA_ASSIGN_OR_RETURN(const Tensor given, channels.Each("scale", scale));
      factors = std::move(factors) * given;
    }
    return channels.Finish((channels.wide() - mean) * factors, {}, offset);
  });
}

Tensor GroupNorm(const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& offset,
                 const NormOptions& options) {
  return internal::Compose("GroupNorm", {&x}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const auto channels, internal::Channels::Of(x, options));
    if (groups < 1 || channels.count() % groups != 0) {
      return internal::Invalid("groups is ", groups, ". Give a divisor of the ", channels.count(),
                               " channels.");
    }
    const Shape& shape = x.shape();
    const int rank = shape.rank();
    const int64_t each = channels.count() / groups;
    const Ints dims = options.channels_first
                          ? Ints{shape[0], 1, groups, each * shape.Product(2, rank)}
                          : Ints{shape[0], shape.Product(1, rank - 1), groups, each};
    const Tensor grouped = Reshape(channels.wide(), dims);
    const Tensor centred = grouped - Mean(grouped, {1, 3}, true);
    const Tensor normal = centred * Rsqrt(Mean(Square(centred), {1, 3}, true) + options.epsilon);
    return channels.Finish(Reshape(normal, internal::DimsOf(shape)), scale, offset);
  });
}

Tensor RmsNorm(const Tensor& x, const Tensor& scale, double epsilon) {
  return internal::Compose("RmsNorm", {&x}, [&]() -> absl::StatusOr<Tensor> {
    TESSERA_ASSIGN_OR_RETURN(const auto channels, internal::Channels::Of(x, {epsilon}, 1));
    const Tensor wide = channels.wide();
    return channels.Finish(wide * Rsqrt(Mean(Square(wide), {-1}, true) + epsilon), scale, {});
  });
}

}  // namespace tessera
