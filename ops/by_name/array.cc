// TensorFlow's signatures for the functions of tessera/ops/array.h and math.h.
#include "tessera/ops/array.h"

#include <bit>

#include "tessera/base/suggest.h"
#include "tessera/ops/by_name/define.h"
#include "tessera/ops/math.h"

namespace tessera::internal {
namespace {

struct StridedSliceByName {
  static constexpr AttrDef kAttrs[] = {
      {"begin", AttrKind::kInts, true},   {"end", AttrKind::kInts, true},
      {"strides", AttrKind::kInts, true}, {"begin_mask", AttrKind::kInt},
      {"end_mask", AttrKind::kInt},       {"ellipsis_mask", AttrKind::kInt},
      {"new_axis_mask", AttrKind::kInt},  {"shrink_axis_mask", AttrKind::kInt}};
  static constexpr AttrInput kInputs[] = {
      {"begin", 1, kVector}, {"end", 2, kVector}, {"strides", 3, kVector}};
  static constexpr OpDef kDef = {.name = "StridedSlice", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    const Shape& shape = in[0].shape();
    const auto begins = attrs.Get<Ints>("begin");
    const auto ends = attrs.Get<Ints>("end");
    const auto steps = attrs.Get<Ints>("strides");
    const auto count = static_cast<int>(begins.size());
    if (ends.size() != begins.size() || steps.size() != begins.size() || count > 32) {
      return Invalid("begin, end and strides differ in length. Give equally many, at most 32.");
    }
    const auto mask = [&](const char* name) {
      return static_cast<uint64_t>(attrs.Get<int64_t>(name)) & ((uint64_t{1} << count) - 1);
    };
    const auto has = [&](const char* name, int entry) { return (mask(name) >> entry & 1) != 0; };
    const int indexed = count - std::popcount(mask("ellipsis_mask") | mask("new_axis_mask"));
    if (std::popcount(mask("ellipsis_mask")) > 1 || indexed > shape.rank()) {
      return Invalid("there are too many entries. Give one ellipsis at most, and no more indices ",
                     "than axes.");
    }
    Ints begin(shape.rank(), 0);
    Ints end = DimsOf(shape);
    Ints strides(shape.rank(), 1);
    Ints new_axes;  // Positions in the result. `shrunk` holds positions in the input.
    Ints shrunk;
    int axis = 0;
    for (int entry = 0; entry < count; ++entry) {
      if (has("ellipsis_mask", entry)) {
        axis += shape.rank() - indexed;
      } else if (has("new_axis_mask", entry)) {
        new_axes.push_back(axis - std::ssize(shrunk) + std::ssize(new_axes));
      } else if (has("shrink_axis_mask", entry)) {
        if (begins[entry] < -shape[axis] || begins[entry] >= shape[axis]) {
          return Invalid("the index ", begins[entry], " is outside axis ", axis,
                         ". Give one below ", shape[axis], ".");
        }
        begin[axis] = begins[entry] < 0 ? begins[entry] + shape[axis] : begins[entry];
        end[axis] = begin[axis] + 1;
        shrunk.push_back(axis++);
      } else {
        const bool forward = steps[entry] > 0;
        const int64_t first = forward ? 0 : INT64_MAX;
        const int64_t last = forward ? INT64_MAX : INT64_MIN;
        begin[axis] = has("begin_mask", entry) ? first : begins[entry];
        end[axis] = has("end_mask", entry) ? last : ends[entry];
        strides[axis++] = steps[entry];
      }
    }
    Tensor result = StridedSlice(in[0], begin, end, strides);
    if (!shrunk.empty()) result = Squeeze(result, shrunk);
    for (const int64_t position : new_axes) result = ExpandDims(result, position);
    return result;
  }
};

struct ReverseByName {
  static constexpr AttrDef kAttrs[] = {{"axis", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"axis", 1, kVector}};
  static constexpr OpDef kDef = {.name = "ReverseV2", .attrs = kAttrs, .dtypes = kEveryType};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return Reverse(in[0], attrs.Get<Ints>("axis"));
  }
};

struct TileByName {
  static constexpr AttrDef kAttrs[] = {{"multiples", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"multiples", 1, kVector}};
  static constexpr OpDef kDef = {.name = "Tile", .attrs = kAttrs, .dtypes = kEveryType};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return Tile(in[0], attrs.Get<Ints>("multiples"));
  }
};

struct PadByName {
  static constexpr AttrDef kAttrs[] = {{"paddings", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"paddings", 1, kAny}};
  static constexpr OpDef kDef = {.name = "Pad", .attrs = kAttrs, .dtypes = kEveryType};

  static absl::StatusOr<Tensor> Expand(TensorList in, const Attrs& attrs) {
    Ints sides[2];
    const auto pairs = attrs.Get<Ints>("paddings");
    for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
    PadOptions options = {.value = in.size() > 1 ? in[1] : Tensor()};
    if (const auto* mode = attrs.Find<std::string>("mode")) {
      if (*mode != "REFLECT" && *mode != "SYMMETRIC") {
        return Invalid("the mode is ", Quoted(*mode), ". Give REFLECT or SYMMETRIC.");
      }
      options.mode = *mode == "REFLECT" ? PadMode::kReflect : PadMode::kSymmetric;
    }
    return Pad(in[0], sides[0], sides[1], options);
  }
};

struct PadV2ByName : PadByName {
  static constexpr OpDef kDef = {
      .name = "PadV2", .min_inputs = 2, .attrs = kAttrs, .dtypes = kEveryType};
};

struct MirrorPadByName : PadByName {
  static constexpr AttrDef kAttrs[] = {{"paddings", AttrKind::kInts, true},
                                       {"mode", AttrKind::kString, true}};
  static constexpr OpDef kDef = {.name = "MirrorPad", .attrs = kAttrs, .dtypes = kEveryType};
};

struct UpdateSliceByName {
  static constexpr OpDef kDef = {
      .name = "XlaDynamicUpdateSlice", .min_inputs = 3, .dtypes = kEveryType};

  static Tensor Expand(TensorList in, const Attrs&) { return UpdateSlice(in[0], in[1], in[2]); }
};

struct GatherNdByName {
  static constexpr OpDef kDef = {.name = "GatherNd", .min_inputs = 2, .dtypes = kEveryType};

  static Tensor Expand(TensorList in, const Attrs&) { return GatherNd(in[0], in[1]); }
};

struct ScatterNdByName {
  static constexpr AttrDef kAttrs[] = {{"shape", AttrKind::kInts, true}};
  static constexpr AttrInput kInputs[] = {{"shape", 2, kVector}};
  static constexpr OpDef kDef = {.name = "ScatterNd",
                                 .min_inputs = 2,
                                 .attrs = kAttrs,
                                 .typed_input = 1,
                                 .dtypes = kArithmeticTypes};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return ScatterNd(in[0], in[1], Shape(attrs.Get<Ints>("shape")));
  }
};

template <ScatterMode kMode>
struct TensorScatterByName {
  static constexpr std::string_view kNames[] = {"TensorScatterUpdate", "TensorScatterAdd", "",
                                                "TensorScatterMin", "TensorScatterMax"};
  static constexpr OpDef kDef = {
      .name = kNames[static_cast<int>(kMode)],
      .min_inputs = 3,
      .dtypes = kMode == ScatterMode::kUpdate ? kEveryType : kArithmeticTypes};

  static Tensor Expand(TensorList in, const Attrs&) {
    return TensorScatter(in[0], in[1], in[2], kMode);
  }
};

struct TensorScatterSubByName {
  static constexpr OpDef kDef = {
      .name = "TensorScatterSub", .min_inputs = 3, .dtypes = kArithmeticTypes};

  static Tensor Expand(TensorList in, const Attrs&) {
    return TensorScatter(in[0], in[1], 0 - in[2], ScatterMode::kAdd);
  }
};

struct ClipByName {
  static constexpr OpDef kDef = {
      .name = "ClipByValue", .min_inputs = 3, .dtypes = kArithmeticTypes};

  static Tensor Expand(TensorList in, const Attrs&) { return ClipByValue(in[0], in[1], in[2]); }
};

struct TopKByName {
  static constexpr AttrDef kAttrs[] = {{"k", AttrKind::kInt, true}, {"sorted", AttrKind::kBool}};
  static constexpr AttrInput kInputs[] = {{"k", 1}};
  static constexpr OpDef kDef = {
      .name = "TopKV2", .outputs = 2, .attrs = kAttrs, .dtypes = kArithmeticTypes};

  static Outputs Expand(TensorList in, const Attrs& attrs) {
    const auto [values, indices] = TopK(in[0], attrs.Get<int64_t>("k"));
    return {values, Cast(indices, DType::kInt32)};
  }
};

struct EinsumByName {
  static constexpr AttrDef kAttrs[] = {{"equation", AttrKind::kString, true}};
  static constexpr OpDef kDef = {.name = "Einsum",
                                 .max_inputs = OpDef::kAnyCount,
                                 .attrs = kAttrs,
                                 .dtypes = kArithmeticTypes};

  static Tensor Expand(TensorList in, const Attrs& attrs) {
    return Einsum(attrs.Get<std::string>("equation"), in);
  }
};

}  // namespace

OpDefs CompositeArrayOps() {
  return {&kComposite<StridedSliceByName>,
          &kComposite<ReverseByName>,
          &kComposite<TileByName>,
          &kComposite<PadByName>,
          &kComposite<PadV2ByName>,
          &kComposite<MirrorPadByName>,
          &kComposite<UpdateSliceByName>,
          &kComposite<GatherNdByName>,
          &kComposite<ScatterNdByName>,
          &kComposite<TensorScatterByName<ScatterMode::kUpdate>>,
          &kComposite<TensorScatterByName<ScatterMode::kAdd>>,
          &kComposite<TensorScatterByName<ScatterMode::kMin>>,
          &kComposite<TensorScatterByName<ScatterMode::kMax>>,
          &kComposite<TensorScatterSubByName>,
          &kComposite<ClipByName>,
          &kComposite<TopKByName>,
          &kComposite<EinsumByName>};
}

}  // namespace tessera::internal
