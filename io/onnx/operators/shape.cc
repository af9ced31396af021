// Operators that measure, rearrange or make tensors.
#include <algorithm>
#include <numeric>

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

Result LowerShape(const Node& n) {
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + n.rank() : axis, 0, n.rank());
  };
  const int64_t start = bound(n.Int("start"));
  const int64_t count = std::max<int64_t>(0, bound(n.Int("end", n.rank())) - start);
  return Constant(n.shape().dims().subspan(start, count));
}

Result LowerSize(const Node& n) { return Constant(n.shape().num_elements()); }

Result LowerReshape(const Node& n) {
  Ints dims = n.Integers(1);
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0 && !n.Flag("allowzero") && axis < n.rank()) dims[axis] = n.shape()[axis];
  }
  return Reshape(n[0], dims);
}

Result LowerFlatten(const Node& n) {
  int axis = n.rank();
  if (n.Int("axis", 1) != axis) {
    TESSERA_ASSIGN_OR_RETURN(axis, n.Axis(1));
  }
  return Reshape(n[0], {n.shape().Product(0, axis), n.shape().Product(axis, n.rank())});
}

Result LowerSqueeze(const Node& n) { return Squeeze(n[0], n.ListOrInput("axes", 1)); }

Result LowerUnsqueeze(const Node& n) {
  Ints axes = n.ListOrInput("axes", 1);
  TESSERA_RETURN_IF_ERROR(Shape(Ints(n.rank() + axes.size(), 1)).status());
  const int rank = n.rank() + static_cast<int>(axes.size());
  for (int64_t& axis : axes) {
    TESSERA_ASSIGN_OR_RETURN(axis, CheckAxis(axis, rank));
  }
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) {
    return Invalid("an axis is named twice. Name each once.");
  }
  Ints dims = DimsOf(n.shape());
  for (const int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  return Reshape(n[0], dims);
}

Result LowerTranspose(const Node& n) {
  return n.Has("perm") ? Transpose(n[0], n.List("perm")) : Transpose(n[0]);
}

Result LowerExpand(const Node& n) {
  const Shape wanted(n.Integers(1));
  TESSERA_RETURN_IF_ERROR(wanted.status());
  TESSERA_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(n.shape(), wanted));
  return shape == n.shape() ? n[0] : BroadcastTo(n[0], shape);
}

Result LowerTile(const Node& n) { return Tile(n[0], n.Integers(1)); }

Result LowerConcat(const Node& n) {
  std::vector<Tensor> parts = n.inputs();
  // PyTorch exports an empty cache with shape [0], whatever the rank of the other inputs.
  const auto is_placeholder = [](const Tensor& part) { return part.shape() == Shape{0}; };
  if (!std::ranges::all_of(parts, is_placeholder)) std::erase_if(parts, is_placeholder);
  return Concat(parts, n.Int("axis"));
}

Result LowerSplit(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const int axis, n.Axis(0));
  const int64_t length = n.shape()[axis];
  const int64_t count = n.output_count();
  Ints sizes = n.ListOrInput("split", 1);
  if (sizes.empty()) {
    const int64_t each = (length + count - 1) / count;
    for (int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp(length - i * each, {0}, each));
  }
  const absl::Status mismatch =
      Invalid("the sizes do not match. Give ", count, " that add up to ", length, ".");
  if (std::ssize(sizes) != count) return mismatch;
  const Tensor x = n[0];
  std::vector<Tensor> parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > length - begin) return mismatch;
    parts.push_back(Narrow(x, axis, begin, size));
    begin += size;
  }
  if (begin != length) return mismatch;
  return parts;
}

// The axes that input `i` names, or else the first `count`.
absl::StatusOr<Ints> AxesOrFirst(const Node& n, size_t i, size_t count) {
  Ints axes = n.Integers(i);
  if (!n.has(i)) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t& axis : axes) {
    TESSERA_ASSIGN_OR_RETURN(axis, CheckAxis(axis, n.rank()));
  }
  return axes;
}

Result LowerSlice(const Node& n) {
  const Ints starts = n.Integers(1);
  const Ints ends = n.Integers(2);
  const Ints steps = n.has(4) ? n.Integers(4) : Ints(starts.size(), 1);
  TESSERA_ASSIGN_OR_RETURN(const Ints axes, AxesOrFirst(n, 3, starts.size()));
  if (ends.size() != starts.size() || steps.size() != starts.size() ||
      axes.size() != starts.size()) {
    return Invalid("starts, ends, axes and steps differ in length. Give equally many.");
  }
  Ints begin(n.rank(), 0);
  Ints end = DimsOf(n.shape());
  Ints strides(n.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    // Unlike Python, a backward slice that starts before the first element takes that one.
    begin[axes[i]] = std::max(starts[i], -n.shape()[axes[i]]);
    end[axes[i]] = ends[i];
    strides[axes[i]] = steps[i];
  }
  return StridedSlice(n[0], begin, end, strides);
}

Result LowerPad(const Node& n) {
  const Ints pads = n.ListOrInput("pads", 1);
  TESSERA_ASSIGN_OR_RETURN(const Ints axes, AxesOrFirst(n, 3, n.rank()));
  if (pads.size() != 2 * axes.size()) {
    return Invalid("there are ", pads.size(), " pads. Give ", 2 * axes.size(), ".");
  }
  Ints before(n.rank(), 0);
  Ints after = before;
  Tensor x = n[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    before[axis] = std::max<int64_t>(0, pads[i]);
    after[axis] = std::max<int64_t>(0, pads[axes.size() + i]);
    // A negative count crops.
    const int64_t first = before[axis] - pads[i];
    const int64_t kept = n.shape()[axis] - first - (after[axis] - pads[axes.size() + i]);
    if (kept < 0) return Invalid("the pads crop more than axis ", axis, " has. Crop less.");
    x = Narrow(x, axis, first, kept);
  }
  const std::string mode = n.Text("mode");
  if (mode == "edge") return Pad(x, before, after, {PadMode::kEdge});
  if (mode == "wrap") return Pad(x, before, after, {PadMode::kWrap});
  if (mode == "reflect") return Pad(x, before, after, {PadMode::kReflect});
  PadOptions options;
  if (n.Has("value")) options.value = Fill({}, n.Float("value", 0), n.dtype());
  if (n.has(2) && n.shape(2).num_elements() > 0) options.value = Reshape(n[2], {});
  return Pad(x, before, after, options);
}

absl::StatusOr<int64_t> BlockSize(const Node& n) {
  const int64_t block = n.Int("blocksize");
  if (n.rank() == 4 && block > 0 && block <= 1024 && n.shape()[1] <= INT32_MAX &&
      n.shape()[2] <= INT32_MAX && n.shape()[3] <= INT32_MAX) {
    return block;
  }
  return Invalid("the input or the block does not fit. Give images, and a size from 1 to 1024.");
}

Result LowerDepthToSpace(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const int64_t block, BlockSize(n));
  const Shape& s = n.shape();
  const int64_t channels = s[1] / (block * block);
  const Tensor moved =
      n.Text("mode") == "DCR"
          ? Transpose(Reshape(n[0], {s[0], block, block, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(n[0], {s[0], channels, block, block, s[2], s[3]}),
                      {0, 1, 4, 2, 5, 3});
  return Reshape(moved, {s[0], channels, s[2] * block, s[3] * block});
}

Result LowerSpaceToDepth(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const int64_t block, BlockSize(n));
  const Shape& s = n.shape();
  const Tensor blocks = Reshape(n[0], {s[0], s[1], s[2] / block, block, s[3] / block, block});
  return Reshape(Transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {s[0], s[1] * block * block, s[2] / block, s[3] / block});
}

// The importer has made the attribute "value" an input.
Result LowerConstantOfShape(const Node& n) {
  const Shape shape(n.Integers(0));
  return n.has(1) ? BroadcastTo(Reshape(n[1], {}), shape) : Fill(shape, 0);
}

Result LowerRange(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const double start, n.Number(0));
  TESSERA_ASSIGN_OR_RETURN(const double limit, n.Number(1));
  TESSERA_ASSIGN_OR_RETURN(const double delta, n.Number(2));
  if ((limit - start) * delta < 0) return Fill({0}, 0, n.dtype());
  if (kFloatingTypes.contains(n.dtype())) {
    return Cast(Range(start, limit, delta, DType::kFloat64), n.dtype());
  }
  return Range(n.Integers(0)[0], n.Integers(1)[0], n.Integers(2)[0], n.dtype());
}

// For each element of the input's last two axes, its column minus its row.
absl::StatusOr<Tensor> Diagonals(const Node& n) {
  if (n.rank() < 2) return Invalid("the input has rank ", n.rank(), ". Give matrices.");
  return Range(0, n.shape()[-1], 1, DType::kInt64) -
         ExpandDims(Range(0, n.shape()[-2], 1, DType::kInt64), 1);
}

Result LowerEyeLike(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor diagonals, Diagonals(n));
  return Cast(Equal(diagonals, n.Int("k")), n.Type("dtype", n.dtype()));
}

Result LowerTrilu(const Node& n) {
  TESSERA_ASSIGN_OR_RETURN(const Tensor diagonals, Diagonals(n));
  TESSERA_ASSIGN_OR_RETURN(const int64_t k, n.Integer(1));
  return Select(n.Flag("upper", true) ? diagonals >= k : diagonals <= k, n[0], false);
}

}  // namespace

Operators ShapeOperators() {
  constexpr AttributeRule kBlockSize = Required(IntAttr("blocksize"));
  return {
      {"Concat", LowerConcat, {1, Operator::kMany}, {Required(IntAttr("axis"))}},
      {"ConstantOfShape",
       LowerConstantOfShape,
       {1},
       {{"value", AttributeRule::Kind::kTensor}},
       {0}},
      {"DepthToSpace", LowerDepthToSpace, {1}, {kBlockSize, TextAttr("mode", "DCR|CRD")}},
      {"Expand", LowerExpand, {2}, {}, {1}},
      {"EyeLike", LowerEyeLike, {1}, {TypeAttr("dtype"), IntAttr("k")}},
      {"Flatten", LowerFlatten, {1}, {IntAttr("axis")}},
      {"Pad",
       LowerPad,
       {1, 4},
       {TextAttr("mode", "constant|reflect|edge|wrap"), ListAttr("pads"), FloatAttr("value")},
       {1, 3}},
      {"Range", LowerRange, {3}, {}, {0, 1, 2}},
      {"Reshape", LowerReshape, {2}, {IntAttr("allowzero")}, {1}},
      {.name = "Shape",
       .lower = LowerShape,
       .attributes = {IntAttr("start"), IntAttr("end")},
       .needs_only_shapes = true},
      {.name = "Size", .lower = LowerSize, .needs_only_shapes = true},
      {.name = "Slice",
       .lower = LowerSlice,
       .inputs = {3, 5},
       .read_inputs = {1, 2, 3, 4},
       .since = 10},
      {"SpaceToDepth", LowerSpaceToDepth, {1}, {kBlockSize}},
      {"Split",
       LowerSplit,
       {1, 2},
       {IntAttr("axis"), ListAttr("split"), IntAttr("num_outputs")},
       {1},
       Operator::kMany},
      {"Squeeze", LowerSqueeze, {1, 2}, {ListAttr("axes")}, {1}},
      {"Tile", LowerTile, {2}, {}, {1}},
      {"Transpose", LowerTranspose, {1}, {ListAttr("perm")}},
      {"Trilu", LowerTrilu, {1, 2}, {IntAttr("upper")}, {1}},
      {"Unsqueeze", LowerUnsqueeze, {1, 2}, {ListAttr("axes")}, {1}},
  };
}

}  // namespace tessera::internal::onnx
