// Convolution and pooling.
#include "tessera/ops/composite/windows.h"

#include <algorithm>
#include <numeric>

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

constexpr AttributeRule kAutoPad = TextAttr("auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER");

Ints SpatialSizes(const Shape& shape) {
  return shape.rank() < 2 ? Ints() : Ints(shape.dims().begin() + 2, shape.dims().end());
}

// Reads the strides, dilations and padding, and expands each list to cover all spatial axes.
template <typename Options>
absl::StatusOr<Options> SlidingOptions(const Node& n, const Ints& taps) {
  const Ints size = SpatialSizes(n.shape());
  const int64_t rank = std::ssize(size);
  if (rank == 0 || std::ssize(taps) != rank) {
    return Invalid("the window has ", taps.size(), " axes, and the images ", rank,
                   " spatial ones. Give both 1 to 3.");
  }
  TESSERA_RETURN_IF_ERROR(Repeated("the window", taps, rank, 1).status());
  TESSERA_RETURN_IF_ERROR(Repeated("the images' size", size, rank, 0).status());
  Options options = {.channels_first = true};
  TESSERA_ASSIGN_OR_RETURN(options.strides, Repeated("strides", n.List("strides", {1}), rank, 1));
  TESSERA_ASSIGN_OR_RETURN(options.dilations,
                           Repeated("dilations", n.List("dilations", {1}), rank, 1));
  const std::string mode = n.Text("auto_pad");
  const Ints pads = mode == "NOTSET" ? n.List("pads", {0}) : Ints{0};
  TESSERA_ASSIGN_OR_RETURN(options.padding, Repeated("pads", pads, 2 * rank, 0));
  for (int64_t i = 0; mode.starts_with("SAME") && i < rank; ++i) {
    const int64_t total = SamePadding(size[i], taps[i], options.strides[i], options.dilations[i]);
    options.padding[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    options.padding[rank + i] = total - options.padding[i];
  }
  return options;
}

Tensor WithBias(Tensor y, const Node& n) {
  return n.has(2) ? std::move(y) + AlongAxis(n[2], 1, n.rank()) : y;
}

Result LowerConv(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const ConvOptions options, ConvOptionsOf(n, n.shape(1)));
  return WithBias(Conv(n[0], n[1], options), n);
}

Result LowerConvTranspose(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const ConvOptions options, ConvOptionsOf(n, n.shape(1)));
  const int rank = n.rank() - 2;
  TESSERA_ASSIGN_OR_RETURN(const Ints extra,
                           Repeated("output_padding", n.List("output_padding", {0}), rank, 0));
  const std::string mode = n.Text("auto_pad");
  Ints size = n.List("output_shape");
  if (size.empty() && !mode.starts_with("SAME")) {
    return WithBias(ConvTranspose(n[0], n[1], options, extra), n);
  }
  if (std::ssize(size) == n.rank()) size.erase(size.begin(), size.begin() + 2);
  for (int i = 0; !n.Has("output_shape") && i < rank; ++i) {
    size.push_back(n.shape()[2 + i] * options.strides[i]);
  }
  TESSERA_ASSIGN_OR_RETURN(size, Repeated("output_shape", size, rank, 1));
  Ints before;
  for (int i = 0; i < rank; ++i) {
    const int64_t whole = (n.shape()[2 + i] - 1) * options.strides[i] + extra[i] +
                          (n.shape(1)[2 + i] - 1) * options.dilations[i] + 1;
    const int64_t total = std::max<int64_t>(0, whole - size[i]);
    before.push_back(mode == "SAME_UPPER" ? total / 2 : total - total / 2);
  }
  return WithBias(ConvTransposeTo(n[0], n[1], options, before, size), n);
}

absl::StatusOr<PoolOptions> PoolOptionsOf(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(PoolOptions options,
                           SlidingOptions<PoolOptions>(n, n.List("kernel_shape")));
  options.ceil_mode = n.Flag("ceil_mode") && n.Text("auto_pad") == "NOTSET";
  options.count_include_pad = n.Flag("count_include_pad");
  return options;
}

Result LowerAveragePool(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const PoolOptions options, PoolOptionsOf(n));
  return AvgPool(n[0], n.List("kernel_shape"), options);
}

Result LowerMaxPool(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const PoolOptions options, PoolOptionsOf(n));
  if (!n.wants(1)) return MaxPool(n[0], n.List("kernel_shape"), options);
  const auto [values, indices] = MaxPoolWithArgmax(n[0], n.List("kernel_shape"), options);
  if (!n.Flag("storage_order")) return {values, indices};
  // With storage_order = 1, the indices count through each image in column-major order.
  Ints dims = DimsOf(n.shape());
  Ints order(n.rank());
  std::iota(order.begin(), order.end(), 0);
  std::reverse(dims.begin() + 2, dims.end());
  std::reverse(order.begin() + 2, order.end());
  const Tensor numbers = Reshape(Range(0, n.shape().num_elements(), 1, DType::kInt64), dims);
  return {values, Gather(Reshape(Transpose(numbers, order), {-1}), indices)};
}

template <Tensor (*kReduce)(const Tensor&, const Ints&, bool)>
Result GlobalPool(const Node& n) {
  Ints axes(SpatialSizes(n.shape()).size());
  std::iota(axes.begin(), axes.end(), 2);
  return kReduce(n[0], axes, true);
}

}  // namespace

std::vector<AttributeRule> ConvAttributes() {
  return {kAutoPad,         ListAttr("dilations"), IntAttr("group"), ListAttr("kernel_shape"),
          ListAttr("pads"), ListAttr("strides")};
}

absl::StatusOr<ConvOptions> ConvOptionsOf(const Node& node, const Shape& filter) {
  TESSERA_ASSIGN_OR_RETURN(ConvOptions options,
                           SlidingOptions<ConvOptions>(node, SpatialSizes(filter)));
  options.groups = node.Int("group", 1);
  return options;
}

Operators WindowOperators() {
  const auto with = [](std::vector<AttributeRule> rules, AttributeRule more) {
    rules.push_back(more);
    return rules;
  };
  const std::vector pooling = {kAutoPad,
                               IntAttr("ceil_mode"),
                               ListAttr("dilations"),
                               Required(ListAttr("kernel_shape")),
                               ListAttr("pads"),
                               ListAttr("strides")};
  return {
      {"AveragePool", LowerAveragePool, {1}, with(pooling, IntAttr("count_include_pad"))},
      {"Conv", LowerConv, {2, 3}, ConvAttributes()},
      {"ConvTranspose",
       LowerConvTranspose,
       {2, 3},
       with(with(ConvAttributes(), ListAttr("output_padding")), ListAttr("output_shape"))},
      {"GlobalAveragePool", GlobalPool<Mean>},
      {"GlobalMaxPool", GlobalPool<Max>},
      {"MaxPool", LowerMaxPool, {1}, with(pooling, IntAttr("storage_order")), {}, 2},
  };
}

}  // namespace tessera::internal::onnx
