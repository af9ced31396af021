#include "tessera/graph/codegen/op_forms.h"

#include <algorithm>

#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/convolution/kernels.h"
#include "tessera/ops/elementwise/logic.h"
#include "tessera/ops/elementwise/math.h"
#include "tessera/ops/elementwise/unary.h"
#include "tessera/ops/matmul/kernels.h"
#include "tessera/ops/movement/strided_ops.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

Movement SliceMovement(const Shape& whole, const Shape& part, const Ints& begin, const Ints& step) {
  Movement movement = {BroadcastWalk(part, {})};
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t stride = whole.Product(axis + 1, whole.rank());
    movement.start += begin[axis] * stride;
    movement.walk.strides[0][axis] = step.empty() ? stride : step[axis] * stride;
  }
  movement.walk.Collapse();
  return movement;
}

Walk PermutedWalk(const Shape& from, const Ints& order) {
  Walk walk = {.rank = from.rank()};
  for (int axis = 0; axis < walk.rank; ++axis) {
    const int source = AxisFromStart(order[axis], walk.rank);
    walk.dims[axis] = from[source];
    walk.strides[0][axis] = from.Product(source + 1, walk.rank);
  }
  walk.Collapse();
  return walk;
}

std::optional<ProductForm> FormOfConvolution(const Node& node, DType dtype) {
  const ConvParams& params = *node.params->As<ConvParams>();
  const Window& w = params.window;
  if (params.result != ConvPart::kOutput || w.rank > 2 || w.groups != 1 || w.channels_last == 0 ||
      w.filter_channels_last == 0) {
    return std::nullopt;
  }
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.output == axis.input;
  };
  return ProductForm{
      .dtype = dtype,
      .rows = w.batch * w.axes[1].output * w.axes[2].output,
      .columns = w.out_channels,
      .depth = w.taps() * w.in_channels,
      .transpose_b = true,
      .window = std::ranges::all_of(w.axes, is_pointwise) ? std::nullopt : std::optional(w)};
}

// TMA's im2col descriptors have only a few bits for strides and offsets. Also, each step loads 64
// channels of one tap, so with few channels most of it would be wasted.
bool FitsTmaIm2col(const Window& window) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.stride <= 8 && std::max({axis.extent(), axis.before, std::abs(axis.after)}) <= 100;
  };
  return window.in_channels >= 24 && std::ranges::all_of(window.axes, fits);
}

}  // namespace

std::string_view TypeNameOf(DType dtype) {
#define TESSERA_TYPE_NAME(enumerator, type, ...) #type,
  constexpr std::string_view kNames[] = {TESSERA_DTYPE_TABLE(TESSERA_TYPE_NAME)};
  return kNames[static_cast<int>(dtype)];
}

std::string ArithmeticOf(const Graph& graph, const Node& node) {
  if (TraitsOf(*node.op).cpu_loop == nullptr) return "";
  if (node.Is("Cast")) {
    return absl::StrCat("CastOp<", TypeNameOf(graph.values[node.outputs[0]].dtype), ">");
  }
#define TESSERA_STRUCT_OF(Name) {Name##Op::kName, #Name "Op"},
  // clang-format off
  static constexpr std::pair<std::string_view, std::string_view> kStructs[] = {
      TESSERA_UNARY_OPS(TESSERA_STRUCT_OF)
      TESSERA_ARITHMETIC_OPS(TESSERA_STRUCT_OF)
      TESSERA_GRADIENT_OPS(TESSERA_STRUCT_OF)
      TESSERA_PRIVATE_OPS(TESSERA_STRUCT_OF)
      TESSERA_LOGIC_OPS(TESSERA_STRUCT_OF)
      TESSERA_UNARY_MATH_OPS(TESSERA_STRUCT_OF)
      TESSERA_BINARY_MATH_OPS(TESSERA_STRUCT_OF)
      TESSERA_STRUCT_OF(Select)
      {"BiasAdd", "AddOp"}};
  // clang-format on
  for (const auto& [op, arithmetic] : kStructs) {
    if (node.Is(op)) return std::string(arithmetic);
  }
  return "";
}

bool Movement::KeepsPacks() const {
  const auto is_whole = [](int64_t elements) { return elements % 8 == 0; };
  return walk.inner_stride(0) == 1 && is_whole(walk.inner()) && is_whole(start) &&
         std::all_of(walk.strides[0], walk.strides[0] + walk.rank - 1, is_whole);
}

Movement Broadcasting(const Shape& from, const Shape& to) {
  Movement movement = {BroadcastWalk(to, {&from})};
  movement.walk.Collapse();
  return movement;
}

std::optional<Movement> MovementOf(const Graph& graph, const Node& node, ValueId output) {
  if (node.inputs.empty()) return std::nullopt;
  const Shape& from = graph.values[node.inputs[0]].shape;
  const Shape& to = graph.values[output].shape;
  if (node.Is("BroadcastTo")) return Broadcasting(from, to);
  if (node.Is("Fill")) return Broadcasting({}, to);
  if (node.Is("Transpose")) return Movement{PermutedWalk(from, AttrOf<Ints>(node, "perm"))};
  if (node.Is("Slice")) return SliceMovement(from, to, AttrOf<Ints>(node, "begin"), {});
  if (node.Is("StridedSlice")) {
    const StridedRegion& region = *node.params->As<StridedRegion>();
    return SliceMovement(from, to, region.begin, region.step);
  }
  if (!node.Is("Split")) return std::nullopt;
  const int axis = AxisFromStart(AttrOf<int64_t>(node, "axis"), from.rank());
  Ints begin(from.rank(), 0);
  begin[axis] = (std::ranges::find(node.outputs, output) - node.outputs.begin()) * to[axis];
  return SliceMovement(from, to, begin, {});
}

std::optional<RowForm> RowFormOf(const Graph& graph, const Node& node) {
  RowForm form = {.reduces = node.Is("Sum") || node.Is("Mean") || node.Is("Max") || node.Is("Min")};
  if (!form.reduces && !node.Is("Softmax") && !node.Is("LayerNorm")) return std::nullopt;
  const Value& x = graph.values[node.inputs[0]];
  if (!kFloatingTypes.contains(x.dtype) || x.shape.num_elements() == 0) return std::nullopt;
  Ints along = form.reduces ? AttrOf<Ints>(node, "axes") : Ints{-1};
  for (int64_t& axis : along) axis = AxisFromStart(axis, x.shape.rank());
  Ints order;
  form.length = 1;
  for (const bool in_row : {false, true}) {
    for (int axis = 0; axis < x.shape.rank(); ++axis) {
      if ((std::ranges::count(along, axis) > 0) != in_row) continue;
      order.push_back(axis);
      if (in_row) form.length *= x.shape[axis];
    }
  }
  form.rows = x.shape.num_elements() / form.length;
  form.walk = PermutedWalk(x.shape, order);
  form.is_contiguous = form.walk.rank == 1;
  return form;
}

ProductForm::Kind ChooseProductKernel(const ProductForm& form, CardTarget target) {
  using enum ProductForm::Kind;
  const auto element = static_cast<int64_t>(SizeOf(form.dtype));
  if (!kFloatingTypes.contains(form.dtype) || element > 4) return kLibrary;
  const bool is_depth_last = !form.transpose_a && form.transpose_b;
  const int64_t multiplications = form.rows * form.columns * form.depth;
  // The rows must fit into shared memory, beside those of the neighbouring kernels.
  if (is_depth_last && !form.window && form.rows <= 4 && form.depth * element % 16 == 0 &&
      form.rows * form.depth * element <= 64 << 10 && form.depth <= 16384) {
    return kFewRows;
  }
  if (element == 4) {
    // A block holds 32 lines of the whole depth in shared memory, of which most cards allow a block
    // only 99 KiB.
    const int64_t deepest = target.architecture == 90 ? 1024 : 784;
    const bool is_small =
        multiplications <= target.sm_count * int64_t{400'000} && form.depth <= deepest;
    return is_small && !form.window ? kSmall : kLibrary;
  }
  // The libraries are faster for long tensor core products, where fusing an epilogue gains little.
  const bool is_long =
      form.depth >= 1024 && multiplications > target.sm_count * int64_t{50'000'000};
  const bool has_packs = form.channels() % 8 == 0 && form.columns % 8 == 0;
  const bool suits = is_depth_last && has_packs && (!form.window || FitsTmaIm2col(*form.window));
  return target.architecture == 90 && suits && !is_long ? kTiles : kLibrary;
}

std::optional<ProductForm> ProductFormOf(const Graph& graph, const Node& node, CardTarget target) {
  const Value& result = graph.values[node.outputs[0]];
  std::optional<ProductForm> form;
  if (node.Is("Conv")) form = FormOfConvolution(node, result.dtype);
  if (node.Is("MatMul") || node.Is("BatchMatMulV2")) {
    const ProductParams& params = *node.params->As<ProductParams>();
    const Shape& a = graph.values[node.inputs[0]].shape;
    const Shape& b = graph.values[node.inputs[1]].shape;
    const int64_t stack = a.Product(0, a.rank() - 2);
    if (b.Product(0, b.rank() - 2) != 1 || (params.transpose_a && stack != 1)) return std::nullopt;
    form = {.dtype = result.dtype,
            .rows = stack * result.shape[-2],
            .columns = result.shape[-1],
            .depth = a[params.transpose_a ? -2 : -1],
            .transpose_a = params.transpose_a,
            .transpose_b = params.transpose_b};
  }
  if (!form || form->depth == 0 || result.shape.num_elements() == 0) return std::nullopt;
  form->kind = ChooseProductKernel(*form, target);
  return form;
}

AttentionKind ChooseAttentionKernel(DType dtype, const Shape& queries, const Shape& values) {
  const auto widths_suit = [&](int64_t step, int64_t most) {
    return queries[3] % step == 0 && values[3] % step == 0 &&
           std::max(queries[3], values[3]) <= most;
  };
  if (SizeOf(dtype) > 4) return AttentionKind::kSingleOp;
  if (queries[2] <= 4 && widths_suit(8, 256)) return AttentionKind::kOneQuery;
  return SizeOf(dtype) == 2 && widths_suit(16, 128) ? AttentionKind::kTiles
                                                    : AttentionKind::kSingleOp;
}

}  // namespace tessera::internal
