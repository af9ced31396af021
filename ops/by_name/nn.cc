// TensorFlow's signatures for the functions of tessera/ops/nn.h.
#include "tessera/ops/nn.h"

#include <algorithm>

#include "tessera/base/suggest.h"
#include "tessera/ops/by_name/define.h"
#include "tessera/ops/composite/windows.h"

namespace tessera::internal {
namespace {

// The attrs that give a number for each axis of the images, in the order of "data_format".
class ImageAttrs {
 public:
  static absl::StatusOr<ImageAttrs> Read(const Attrs& attrs, const Tensor& images, int rank) {
    const std::string spatial = rank == 5 ? "DHW" : "HW";
    const std::string last = absl::StrCat("N", spatial, "C");
    const auto format = attrs.Get<std::string>("data_format", last);
    if (format != last && format != "NC" + spatial) {
      return Invalid("data_format is ", Quoted(format), ". Give ", last, " or NC", spatial, ".");
    }
    if (images.shape().rank() != rank) {
      return Invalid("the images have rank ", images.shape().rank(), ". Give rank ", rank, ".");
    }
    return ImageAttrs{attrs, rank, format != last};
  }

  Ints SpatialPart(const Ints& all) const {
    const auto first = all.begin() + (channels_first ? 2 : 1);
    return {first, first + rank - 2};
  }

  // Returns the spatial entries of `all`, whose batch and channel entries must equal `neutral`.
  absl::StatusOr<Ints> Spatial(std::string_view name, const Ints& all, int64_t neutral) const {
    if (std::ssize(all) != rank || all[0] != neutral ||
        all[channels_first ? 1 : rank - 1] != neutral) {
      return Invalid(name, " does not fit. Give it an entry for each of the ", rank, " axes, with ",
                     neutral, " for the batch and the channels.");
    }
    return SpatialPart(all);
  }
  absl::StatusOr<Ints> Spatial(std::string_view name) const {
    return Spatial(name, attrs.Get<Ints>(name, Ints(rank, 1)), 1);
  }

  template <typename Options>
  absl::StatusOr<Options> ToOptions() const {
    Options options = {.channels_first = channels_first};
    TESSERA_ASSIGN_OR_RETURN(options.strides, Spatial("strides"));
    TESSERA_ASSIGN_OR_RETURN(options.dilations, Spatial("dilations"));
    const auto padding = attrs.Get<std::string>("padding");
    options.same_padding = padding == "SAME";
    if (padding == "SAME" || padding == "VALID") return options;
    if (padding != "EXPLICIT") {
      return Invalid("padding is ", Quoted(padding), ". Give SAME, VALID or EXPLICIT.");
    }
    Ints sides[2];
    const auto pairs = attrs.Get<Ints>("explicit_paddings");
    for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
    options.padding.clear();
    for (const Ints& side : sides) {
      TESSERA_ASSIGN_OR_RETURN(const Ints counts, Spatial("explicit_paddings", side, 0));
      options.padding.insert(options.padding.end(), counts.begin(), counts.end());
    }
    return options;
  }

  // TensorFlow's filters are [spatial..., in, out] in both formats.
  absl::StatusOr<Tensor> Filter(const Tensor& filter) const {
    if (filter.shape().rank() != rank || filter.shape()[-2] == 0) {
      return Invalid("the filter is ", filter.shape().ToString(), ". Give [spatial..., in, out].");
    }
    if (!channels_first) return filter;
    return MoveAxis(MoveAxis(filter, rank - 2, 0), rank - 1, 0);
  }
  int64_t ChannelsOf(const Shape& images) const { return images[channels_first ? 1 : -1]; }

  const Attrs& attrs;
  int rank;
  bool channels_first;
};

constexpr AttrDef kConvAttrs[] = {
    {"strides", AttrKind::kInts, true},     {"padding", AttrKind::kString, true},
    {"explicit_paddings", AttrKind::kInts}, {"data_format", AttrKind::kString},
    {"dilations", AttrKind::kInts},         {"input_sizes", AttrKind::kInts, true}};
constexpr absl::Span<const AttrDef> kForwardConvAttrs(kConvAttrs, std::size(kConvAttrs) - 1);

template <int kRank>
struct ConvByName {
  static constexpr OpDef kDef = {.name = kRank == 4 ? "Conv2D" : "Conv3D",
                                 .min_inputs = 2,
                                 .attrs = kForwardConvAttrs,
                                 .dtypes = kFloatingTypes};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    TESSERA_ASSIGN_OR_RETURN(const ImageAttrs image, ImageAttrs::Read(attrs, in[0], kRank));
    TESSERA_ASSIGN_OR_RETURN(ConvOptions options, image.ToOptions<ConvOptions>());
    TESSERA_ASSIGN_OR_RETURN(const Tensor filter, image.Filter(in[1]));
    options.groups = std::max<int64_t>(1, image.ChannelsOf(in[0].shape()) / in[1].shape()[-2]);
    return Conv(in[0], filter, options);
  }
};

struct DepthwiseByName {
  static constexpr OpDef kDef = {.name = "DepthwiseConv2dNative",
                                 .min_inputs = 2,
                                 .attrs = kForwardConvAttrs,
                                 .dtypes = kFloatingTypes};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    TESSERA_ASSIGN_OR_RETURN(const ImageAttrs image, ImageAttrs::Read(attrs, in[0], 4));
    const Shape& filter = in[1].shape();
    if (filter.rank() != 4 || filter[2] != image.ChannelsOf(in[0].shape())) {
      return Invalid("the filter does not match. Give [height, width, channels, multiplier].");
    }
    const Tensor grouped = Reshape(in[1], {filter[0], filter[1], 1, filter[2] * filter[3]});
    return ConvByName<4>::Expand({in[0], grouped}, attrs);
  }
};

// The tensor inputs are the filter and the gradient of the convolution's output.
template <int kRank>
struct ConvBackpropByName {
  static constexpr AttrInput kInputs[] = {{"input_sizes", 0, kVector}};
  static constexpr OpDef kDef = {
      .name = kRank == 4 ? "Conv2DBackpropInput" : "Conv3DBackpropInputV2",
      .min_inputs = 2,
      .attrs = kConvAttrs,
      .dtypes = kFloatingTypes};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    TESSERA_ASSIGN_OR_RETURN(const ImageAttrs image, ImageAttrs::Read(attrs, in[1], kRank));
    TESSERA_ASSIGN_OR_RETURN(ConvOptions options, image.ToOptions<ConvOptions>());
    TESSERA_ASSIGN_OR_RETURN(const Tensor filter, image.Filter(in[0]));
    const Shape wanted(attrs.Get<Ints>("input_sizes"));
    TESSERA_RETURN_IF_ERROR(wanted.status());
    const absl::Status mismatch =
        Invalid("input_sizes is ", wanted.ToString(),
                ". Give the shape of the images whose convolution has the gradient's shape.");
    if (wanted.rank() != kRank) return mismatch;
    constexpr int kSpatial = kRank - 2;
    TESSERA_RETURN_IF_ERROR(Repeated("strides", options.strides, kSpatial, 1).status());
    TESSERA_RETURN_IF_ERROR(Repeated("dilations", options.dilations, kSpatial, 1).status());
    options.groups = std::max<int64_t>(1, image.ChannelsOf(wanted) / in[0].shape()[-2]);
    const Ints size = image.SpatialPart(DimsOf(wanted));
    const Ints outputs = image.SpatialPart(DimsOf(in[1].shape()));
    Ints before;
    for (int i = 0; i < kSpatial; ++i) {
      const int64_t taps = in[0].shape()[i];
      const bool is_explicit = options.padding.size() > 1;
      int64_t total = is_explicit ? options.padding[i] + options.padding[kSpatial + i] : 0;
      if (options.same_padding) {
        total = SamePadding(size[i], taps, options.strides[i], options.dilations[i]);
      }
      const int64_t slack = size[i] + total - (taps - 1) * options.dilations[i] - 1;
      if (slack < 0 || slack / options.strides[i] + 1 != outputs[i]) return mismatch;
      before.push_back(is_explicit ? options.padding[i] : total / 2);
    }
    const Tensor result = ConvTransposeTo(in[1], filter, options, before, size);
    if (!IsFailed(result) && result.shape() != wanted) return mismatch;
    return result;
  }
};

template <int kRank, bool kIsMax>
struct PoolByName {
  static constexpr std::string_view kNames[][2] = {{"AvgPool", "MaxPool"},
                                                   {"AvgPool3D", "MaxPool3D"}};
  static constexpr AttrDef kAttrs[] = {{"ksize", AttrKind::kInts, true},
                                       {"strides", AttrKind::kInts, true},
                                       {"padding", AttrKind::kString, true},
                                       {"explicit_paddings", AttrKind::kInts},
                                       {"data_format", AttrKind::kString}};
  static constexpr OpDef kDef = {.name = kNames[kRank - 4][kIsMax ? 1 : 0],
                                 .attrs = kAttrs,
                                 .dtypes = kIsMax ? kArithmeticTypes : kFloatingTypes};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    TESSERA_ASSIGN_OR_RETURN(const ImageAttrs image, ImageAttrs::Read(attrs, in[0], kRank));
    TESSERA_ASSIGN_OR_RETURN(const PoolOptions options, image.ToOptions<PoolOptions>());
    TESSERA_ASSIGN_OR_RETURN(const Ints window, image.Spatial("ksize"));
    return kIsMax ? MaxPool(in[0], window, options) : AvgPool(in[0], window, options);
  }
};

template <bool kIsLinear>
struct ResizeByName {
  static constexpr AttrDef kAttrs[] = {{"size", AttrKind::kInts, true},
                                       {"align_corners", AttrKind::kBool},
                                       {"half_pixel_centers", AttrKind::kBool}};
  static constexpr AttrInput kInputs[] = {{"size", 1, kVector}};
  static constexpr OpDef kDef = {.name = kIsLinear ? "ResizeBilinear" : "ResizeNearestNeighbor",
                                 .attrs = kAttrs,
                                 .dtypes = kArithmeticTypes};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    TESSERA_RETURN_IF_ERROR(ImageAttrs::Read(attrs, in[0], 4).status());
    const bool aligns = attrs.Get<bool>("align_corners");
    const bool centres = attrs.Get<bool>("half_pixel_centers");
    if (aligns && centres) {
      return Invalid("there are both align_corners and half_pixel_centers. Give one of them.");
    }
    ResizeOptions options = {.coordinates = ResizeOptions::Coordinates::kAsymmetric};
    if (aligns) options.coordinates = ResizeOptions::Coordinates::kAlignCorners;
    if (centres) options.coordinates = ResizeOptions::Coordinates::kHalfPixel;
    if (!kIsLinear) options.method = ResizeOptions::Method::kNearest;
    // TensorFlow interpolates every type as float32.
    return Resize(kIsLinear ? Cast(in[0], DType::kFloat32) : in[0], attrs.Get<Ints>("size"),
                  options);
  }
};

// The inputs are x, the scale, the offset, and the running mean and variance. The outputs are the
// first three of TensorFlow's: the result, and the new running mean and variance.
struct BatchNormByName {
  static constexpr AttrDef kAttrs[] = {{"epsilon", AttrKind::kFloat},
                                       {"exponential_avg_factor", AttrKind::kFloat},
                                       {"data_format", AttrKind::kString},
                                       {"is_training", AttrKind::kBool}};
  static constexpr OpDef kDef = {.name = "FusedBatchNormV3",
                                 .min_inputs = 5,
                                 .outputs = 3,
                                 .attrs = kAttrs,
                                 .dtypes = kFloatingTypes};

  static OutputsOr Expand(TensorList in, const Attrs& attrs) {
    const Tensor& x = in[0];
    TESSERA_ASSIGN_OR_RETURN(const ImageAttrs image,
                             ImageAttrs::Read(attrs, x, x.shape().rank() == 5 ? 5 : 4));
    const NormOptions options = {attrs.Get<double>("epsilon", 1e-4), image.channels_first};
    if (!attrs.Get<bool>("is_training", true)) {
      return Outputs{BatchNorm(x, {in[3], in[4]}, in[1], in[2], options), Identity(in[3]),
                     Identity(in[4])};
    }
    const ChannelMoments moments = BatchMoments(x, options);
    const auto count = static_cast<double>(x.shape().num_elements()) /
                       static_cast<double>(std::max<int64_t>(1, image.ChannelsOf(x.shape())));
    const auto factor = attrs.Get<double>("exponential_avg_factor", 1);
    const auto updated = [&](const Tensor& running, const Tensor& latest) {
      if (factor == 1) return latest;
      return CastIfNeeded(running, latest.dtype()) * (1 - factor) + latest * factor;
    };
    return Outputs{BatchNorm(x, moments, in[1], in[2], options), updated(in[3], moments.mean),
                   updated(in[4], moments.variance * (count / std::max(1.0, count - 1)))};
  }
};

struct GroupNormByName {
  static constexpr AttrDef kAttrs[] = {{"groups", AttrKind::kInt, true},
                                       {"epsilon", AttrKind::kFloat},
                                       {"channels_first", AttrKind::kBool}};
  static constexpr OpDef kDef = {
      .name = "GroupNorm", .min_inputs = 3, .attrs = kAttrs, .dtypes = kFloatingTypes};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return GroupNorm(in[0], attrs.Get<int64_t>("groups"), in[1], in[2],
                     {attrs.Get<double>("epsilon", 1e-5), attrs.Get<bool>("channels_first")});
  }
};

struct RmsNormByName {
  static constexpr AttrDef kAttrs[] = {{"epsilon", AttrKind::kFloat}};
  static constexpr OpDef kDef = {
      .name = "RmsNorm", .min_inputs = 2, .attrs = kAttrs, .dtypes = kFloatingTypes};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return RmsNorm(in[0], in[1], attrs.Get<double>("epsilon", 1e-6));
  }
};

// After the query, the key and the value may come a mask, and integer lengths of the keys.
struct AttentionByName {
  static constexpr AttrDef kAttrs[] = {
      {"causal", AttrKind::kBool}, {"query_offset", AttrKind::kInt}, {"scale", AttrKind::kFloat}};
  static constexpr OpDef kDef = {.name = "Attention",
                                 .min_inputs = 3,
                                 .max_inputs = 5,
                                 .attrs = kAttrs,
                                 .dtypes = kFloatingTypes};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    AttentionOptions options = {.causal = attrs.Get<bool>("causal")};
    if (const auto* offset = attrs.Find<int64_t>("query_offset")) options.query_offset = *offset;
    if (const auto* scale = attrs.Find<double>("scale")) options.scale = *scale;
    for (const Tensor& extra : in.subspan(3)) {
      Tensor& role = kIndexTypes.contains(extra.dtype()) ? options.key_length : options.mask;
      if (!role.is_null()) return Invalid("there are two masks, or two lengths. Give one of each.");
      role = extra;
    }
    return Attention(in[0], in[1], in[2], options);
  }
};

struct RotaryByName {
  static constexpr AttrDef kAttrs[] = {{"interleaved", AttrKind::kBool}};
  static constexpr OpDef kDef = {
      .name = "RotaryEmbedding", .min_inputs = 3, .attrs = kAttrs, .dtypes = kFloatingTypes};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return RotaryEmbedding(in[0], in[1], in[2], attrs.Get<bool>("interleaved"));
  }
};

struct LeakyReluByName {
  static constexpr AttrDef kAttrs[] = {{"alpha", AttrKind::kFloat}};
  static constexpr OpDef kDef = {.name = "LeakyRelu", .attrs = kAttrs, .dtypes = kFloatingTypes};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return LeakyRelu(in[0], attrs.Get<double>("alpha", 0.2));
  }
};

#define TESSERA_ACTIVATIONS(X) \
  X(Relu6) X(Selu) X(Softsign) X(Silu) X(Mish) X(HardSigmoid) X(HardSwish) X(GeluTanh)
#define TESSERA_BY_NAME(Name)                                                 \
  struct Name##ByName {                                                       \
    static constexpr OpDef kDef = {.name = #Name, .dtypes = kFloatingTypes};  \
    static Tensor Expand(TensorList in, const Attrs&) { return Name(in[0]); } \
  };
TESSERA_ACTIVATIONS(TESSERA_BY_NAME)

}  // namespace

OpDefs CompositeNnOps() {
#define TESSERA_COMPOSITE(Name) &kComposite<Name##ByName>,
  // clang-format off
  return {TESSERA_ACTIVATIONS(TESSERA_COMPOSITE)
          &kComposite<LeakyReluByName>,
          &kComposite<ConvByName<4>>, &kComposite<ConvByName<5>>, &kComposite<DepthwiseByName>,
          &kComposite<ConvBackpropByName<4>>, &kComposite<ConvBackpropByName<5>>,
          &kComposite<PoolByName<4, true>>, &kComposite<PoolByName<5, true>>,
          &kComposite<PoolByName<4, false>>, &kComposite<PoolByName<5, false>>,
          &kComposite<ResizeByName<true>>, &kComposite<ResizeByName<false>>,
          &kComposite<BatchNormByName>, &kComposite<GroupNormByName>, &kComposite<RmsNormByName>,
          &kComposite<AttentionByName>, &kComposite<RotaryByName>};
  // clang-format on
}

}  // namespace tessera::internal
