// Resize and GridSample.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tessera/io/onnx/operators/operator.h"
#include "tessera/ops/composite/resampling.h"

namespace tessera::internal::onnx {
namespace {

struct ResizedAxis {
  int axis = 0;
  double length = 0;
  double exact_size = 0;  // The length times the scale.
  double size = 0;
  double region_start = 0;
  double region_end = 1;
};

absl::StatusOr<std::vector<ResizedAxis>> ResizedAxes(const Node& n) {
  Ints numbers(n.rank());
  std::iota(numbers.begin(), numbers.end(), 0);
  numbers = n.List("axes", numbers);
  const std::vector<double> region = n.Numbers(1);
  const std::vector<double> scales = n.Numbers(2);
  const std::vector<double> sizes = n.Numbers(3);
  if ((sizes.empty() ? scales : sizes).size() != numbers.size()) {
    return Invalid("the scales or sizes do not match. Give ", numbers.size(), " of either.");
  }
  std::vector<ResizedAxis> axes(numbers.size());
  const std::string policy = sizes.empty() ? "stretch" : n.Text("keep_aspect_ratio_policy");
  double common_scale = policy == "not_larger" ? INFINITY : 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& a = axes[i];
    TESSERA_ASSIGN_OR_RETURN(a.axis, CheckAxis(numbers[i], n.rank()));
    a.length = static_cast<double>(n.shape()[a.axis]);
    a.exact_size = sizes.empty() ? a.length * scales[i] : sizes[i];
    // A float32 scale such as 0.7 is slightly below its decimal value. Rounding the product to
    // float32 first keeps the floor from losing an element.
    a.size = sizes.empty() ? std::floor(static_cast<float>(a.exact_size)) : sizes[i];
    if (region.size() == 2 * axes.size()) {
      a.region_start = region[i];
      a.region_end = region[axes.size() + i];
    }
    const double scale = a.exact_size / a.length;
    common_scale =
        policy == "not_larger" ? std::min(common_scale, scale) : std::max(common_scale, scale);
  }
  for (ResizedAxis& a : axes) {
    if (policy != "stretch") {
      a.exact_size = a.length * common_scale;
      a.size = std::floor(a.exact_size + 0.5);
    }
    const bool is_in_range = a.size >= 0 && a.size <= kLongestResampledAxis &&
                             (a.length > 0 || a.size == 0) && std::isfinite(a.region_start) &&
                             std::isfinite(a.region_end);
    if (!is_in_range) {
      return Invalid("axis ", a.axis, " would get ", a.size, " elements out of ", a.length,
                     ". Give finite numbers, and a size of 2^24 or less.");
    }
  }
  return axes;
}

double PositionInImage(std::string_view mode, const ResizedAxis& a, double i) {
  const auto unscaled = [&](double position) { return position * a.length / a.exact_size; };
  if (mode == "asymmetric") return unscaled(i);
  if (mode == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
  if (mode == "align_corners") return a.size == 1 ? 0 : i * (a.length - 1) / (a.exact_size - 1);
  if (mode == "tf_crop_and_resize") {
    const double share = a.size == 1 ? 0.5 : i / (a.exact_size - 1);
    return (a.region_start + share * (a.region_end - a.region_start)) * (a.length - 1);
  }
  if (mode == "pytorch_half_pixel" && a.size == 1) return 0;
  const double shift = mode == "half_pixel_symmetric" ? (1 - a.size / a.exact_size) * a.length : 0;
  return unscaled(i + 0.5) - 0.5 + shift / 2;
}

double Nearest(std::string_view mode, double position) {
  if (mode == "floor") return std::floor(position);
  if (mode == "ceil") return std::ceil(position);
  return mode == "round_prefer_ceil" ? std::floor(position + 0.5) : std::ceil(position - 0.5);
}

Result LowerResize(const Node& n) {
  using enum ResizeOptions::Method;
  TESSERA_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, ResizedAxes(n));
  const std::string coordinates = n.Text("coordinate_transformation_mode");
  const std::string rounding = n.Text("nearest_mode");
  const bool crops = coordinates == "tf_crop_and_resize";
  Interpolation how = {.cubic_coefficient = n.Float("cubic_coeff_a", -0.75),
                       .excludes_outside = n.Flag("exclude_outside")};
  if (n.Text("mode") != "nearest") how.method = n.Text("mode") == "linear" ? kLinear : kCubic;
  const bool rounds = how.method != kNearest && !kFloatingTypes.contains(n.dtype());
  Tensor y = rounds ? Cast(n[0], DType::kFloat32) : Widen(n[0]);
  Tensor is_inside;
  for (const ResizedAxis& a : axes) {
    std::vector<double> positions(static_cast<size_t>(a.size));
    std::vector<bool> inside(positions.size());
    bool changes = a.size != a.length;
    for (size_t i = 0; i < positions.size(); ++i) {
      const double position = PositionInImage(coordinates, a, static_cast<double>(i));
      inside[i] = position >= 0 && position <= a.length - 1;
      positions[i] = how.method == kNearest ? Nearest(rounding, position) : position;
      changes = changes || position != static_cast<double>(i);
    }
    if (!changes || (a.size == a.length && a.exact_size == a.length && !crops)) continue;
    TESSERA_RETURN_IF_ERROR(y.status());
    how.stretch = n.Flag("antialias") && a.size > 0 ? std::max(1.0, a.length / a.exact_size) : 1;
    y = Resample(y, a.axis, positions, how);
    if (!crops) continue;
    const Tensor along = AlongAxis(Constant(inside), a.axis, n.rank());
    is_inside = is_inside.is_null() ? along : LogicalAnd(is_inside, along);
  }
  if (!is_inside.is_null()) y = Select(is_inside, y, n.Float("extrapolation_value", 0));
  if (rounds) y = Round(y);
  if (rounds && n.dtype() == DType::kUInt8) y = ClipByValue(y, 0, 255);
  return CastIfNeeded(y, n.dtype());
}

// One term of the interpolation: for each output element, an index into the image and its weight.
struct GridTap {
  Tensor index;
  Tensor weight;
};

// Computes GridSample's taps along one spatial axis of the image.
class GridAxis {
 public:
  GridAxis(const Node& n, int64_t length)
      : mode_(n.Text("mode")),
        padding_(n.Text("padding_mode")),
        last_(static_cast<double>(length - 1)),
        low_(n.Flag("align_corners") ? 0 : -0.5),
        span_(last_ - 2 * low_) {}

  // The coordinates run from -1 to 1.
  std::vector<GridTap> Taps(const Tensor& coordinates) const {
    Tensor position = (coordinates + 1) * (span_ / 2) + low_;
    if (mode_ == "nearest") position = Round(position);
    const Tensor is_outside = LogicalOr(position<low_, position> low_ + span_);
    position = Select(is_outside, Padded(position), position);
    if (mode_ == "nearest") return {TapAt(position, OnesLike(position))};
    const Tensor first = Floor(position);
    const Tensor t = position - first;
    if (mode_.ends_with("linear")) return {TapAt(first, 1 - t), TapAt(first + 1, t)};
    constexpr double kA = -0.75;
    const auto near = [](const Tensor& d) { return (d * (kA + 2) - (kA + 3)) * Square(d) + 1; };
    const auto far = [](const Tensor& d) { return (((d - 5) * d + 8) * d - 4) * kA; };
    return {TapAt(first - 1, far(t + 1)), TapAt(first, near(t)), TapAt(first + 1, near(1 - t)),
            TapAt(first + 2, far(2 - t))};
  }

 private:
  Tensor Padded(const Tensor& position) const {
    if (padding_ == "zeros") return position;
    if (padding_ == "border" || span_ == 0) return ClipByValue(position, 0, last_);
    const Tensor phase = FloorMod(position - low_, 2 * span_);
    return Minimum(phase, 2 * span_ - phase) + low_;
  }

  GridTap TapAt(const Tensor& position, const Tensor& weight) const {
    const Tensor padded = Round(Padded(position));
    const Tensor clamped = ClipByValue(padded, 0, last_);
    return {Cast(clamped, DType::kInt64),
            padding_ == "zeros" ? Select(Equal(padded, clamped), weight, 0) : weight};
  }

  const std::string mode_;
  const std::string padding_;
  const double last_;
  const double low_;
  const double span_;
};

Result LowerGridSample(const Node& n) {
  const Shape& shape = n.shape();
  const Shape& grid = n.shape(1);
  const int rank = n.rank() - 2;
  if (rank < 1 || rank > 3 || grid.rank() != n.rank() || grid[0] != shape[0] || grid[-1] != rank) {
    return Invalid("the shapes do not match. Give images of 1 to 3 spatial axes, and a grid of ",
                   "[batch, spatial..., a coordinate for each axis].");
  }
  const int64_t points = grid.Product(1, rank + 1);
  const Tensor coordinates = Reshape(Widen(n[1]), {shape[0], points, rank});
  const Tensor entries = Reshape(Range(0, shape[0], 1, DType::kInt64), {shape[0], 1, 1});
  std::vector<GridTap> taps = {{entries, Fill({}, 1, coordinates.dtype())}};
  for (int axis = 0; axis < rank; ++axis) {
    // The grid lists its coordinates in reverse order, starting with the last axis.
    const Tensor along = Narrow(coordinates, 2, rank - 1 - axis, 1);
    std::vector<GridTap> finer;
    for (const GridTap& step : GridAxis(n, shape[2 + axis]).Taps(along)) {
      for (const GridTap& tap : taps) {
        finer.push_back({tap.index * shape[2 + axis] + step.index, tap.weight * step.weight});
      }
    }
    taps = std::move(finer);
  }
  const Tensor pixels = Reshape(MoveAxis(Cast(n[0], coordinates.dtype()), 1, rank + 1),
                                {shape[0] * shape.Product(2, rank + 2), shape[1]});
  Tensor sum;
  for (const GridTap& tap : taps) {
    const Tensor term = Gather(pixels, Reshape(tap.index, {shape[0], points})) * tap.weight;
    sum = sum.is_null() ? term : std::move(sum) + term;
  }
  Ints dims = DimsOf(grid);
  dims.back() = shape[1];
  return CastIfNeeded(MoveAxis(Reshape(sum, dims), rank + 1, 1), n.dtype());
}

}  // namespace

Operators SamplingOperators() {
  return {
      {"GridSample",
       LowerGridSample,
       {2},
       {IntAttr("align_corners"), TextAttr("mode", "linear|nearest|cubic|bilinear|bicubic"),
        TextAttr("padding_mode", "zeros|border|reflection")}},
      {.name = "Resize",
       .lower = LowerResize,
       .inputs = {1, 4},
       .attributes = {IntAttr("antialias"), ListAttr("axes"),
                      TextAttr("coordinate_transformation_mode",
                               "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                               "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"),
                      FloatAttr("cubic_coeff_a"), IntAttr("exclude_outside"),
                      FloatAttr("extrapolation_value"),
                      TextAttr("keep_aspect_ratio_policy", "stretch|not_larger|not_smaller"),
                      TextAttr("mode", "nearest|linear|cubic"),
                      TextAttr("nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil")},
       .read_inputs = {1, 2, 3},
       .since = 11},
  };
}

}  // namespace tessera::internal::onnx
