// Ops that compute each element from its position: ranges and random numbers.
#include <cmath>

#include "tessera/ops/define.h"
#include "tessera/ops/generators/kernels.h"
#include "tessera/ops/generators/lowering.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera {
namespace internal {
namespace {

template <typename T>
absl::StatusOr<int64_t> RangeSize(const RangeParams& range) {
  using Step = typename RangeValues<T>::Step;
  const Step start = std::get<Step>(range.start);
  const Step limit = std::get<Step>(range.limit);
  const Step delta = std::get<Step>(range.delta);
  if (!(delta > 0 ? start <= limit : delta < 0 && start >= limit)) {
    return Invalid("steps of ", delta, " do not lead from ", start, " to ", limit,
                   ". Give a delta with the sign of their difference.");
  }
  long double size = 0;
  if constexpr (std::is_integral_v<T>) {
    size = std::ceil((static_cast<long double>(limit) - start) / delta);
  } else {
    // TensorFlow rounds each step to T.
    const auto round = [](double x) {
      return static_cast<double>(T(static_cast<ComputeType<T>>(x)));
    };
    size = std::ceil(round(round(limit - start) / delta));
  }
  if (size <= Shape::kMaxElements) return static_cast<int64_t>(size);
  return Invalid("it would have too many elements. Give a finite range, or a larger delta.");
}

struct RangeOp : BuiltInOp {
  using Params = RangeParams;
  static constexpr AttrDef kAttrs[] = {{"start", AttrKind::kFloat, true},
                                       {"limit", AttrKind::kFloat, true},
                                       {"delta", AttrKind::kFloat, true}};
  static constexpr AttrInput kInputs[] = {{"start", 0}, {"limit", 1}, {"delta", 2}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {
      .name = "Range", .min_inputs = 0, .attrs = kAttrs, .dtypes = kSignedTypes};

  // Execute stores the dtype of the three inputs as the attr "dtype", and stores integer inputs as
  // integers although their attrs are kFloat.
  static Params Parse(const Attrs& attrs) {
    const auto dtype = attrs.Get<DType>("dtype");
    const auto number = [&](const AttrDef& attr) {
      return kFloatingTypes.contains(dtype) ? RangeNumber(attrs.Get<double>(attr.name))
                                            : RangeNumber(attrs.Get<int64_t>(attr.name));
    };
    return {number(kAttrs[0]), number(kAttrs[1]), number(kAttrs[2]), dtype};
  }
  static absl::Status Infer(ShapeContext& c, const Params& range) {
    absl::StatusOr<int64_t> size = Invalid("it does not take ", DTypeName(range.dtype),
                                           ". Use one of ", kSignedTypes.ToString(), ".");
    VisitDType<kSignedTypes>(range.dtype, [&]<typename T>(T) { size = RangeSize<T>(range); });
    TESSERA_RETURN_IF_ERROR(size.status());
    return c.AddOutput(range.dtype, {*size});
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& range) {
    return Range(target, range, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& range) {
    return hlo::LowerRange(c, range);
  }
};

absl::StatusOr<RangeNumber> ToRangeNumber(const Scalar& given, DType dtype) {
  const Tensor tensor = ScalarTensor(given, dtype, nullptr);
  TESSERA_RETURN_IF_ERROR(tensor.status());
  RangeNumber number;
  VisitDType<kEveryType>(dtype, [&]<typename T>(T) {
    number = static_cast<typename RangeValues<T>::Step>(*ViewOf(tensor).as<T>());
  });
  return number;
}

absl::StatusOr<RangeParams> ToRangeParams(const Scalar& start, const Scalar& limit,
                                          const Scalar& delta, DType dtype) {
  RangeParams range = {{}, {}, {}, dtype};
  TESSERA_ASSIGN_OR_RETURN(range.start, ToRangeNumber(start, dtype));
  TESSERA_ASSIGN_OR_RETURN(range.limit, ToRangeNumber(limit, dtype));
  TESSERA_ASSIGN_OR_RETURN(range.delta, ToRangeNumber(delta, dtype));
  return range;
}

template <Distribution kDistribution>
struct RandomOp : BuiltInOp {
  static constexpr bool kGivesIndices = kDistribution == Distribution::kPermutation;
  static constexpr DTypeSet kResults = kGivesIndices ? kIndexTypes : kFloatingTypes;

  struct Params {
    Ints dims;
    DType dtype = kGivesIndices ? DType::kInt64 : DType::kFloat32;
  };
  static constexpr AttrDef kAttrs[] = {{"shape", AttrKind::kInts, true},
                                       {"dtype", AttrKind::kDType}};
  static constexpr std::string_view kNames[] = {"RandomUniform", "RandomNormal",
                                                "RandomPermutation"};
  static constexpr OpDef kDef = {.name = kNames[static_cast<int>(kDistribution)],
                                 .attrs = kAttrs,
                                 .typed_input = OpDef::kAnyCount,
                                 .dtypes = kResults};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    if (c.input(0).dtype != DType::kInt64 || c.input(0).shape != Shape{2}) {
      return Invalid("the key is no int64[2]. Give a seed and a counter, or use a Generator.");
    }
    const Shape shape(p.dims);
    if (!IsKnown(p.dtype) || !kResults.contains(p.dtype) ||
        (p.dtype == DType::kInt32 && shape.num_elements() > INT32_MAX)) {
      return Invalid("its results do not fit ", DTypeName(p.dtype), ". Ask for ",
                     kGivesIndices ? "int64." : "a floating type.");
    }
    return c.AddOutput(p.dtype, shape);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params&) {
    return Random(target, kDistribution, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params&) {
    return hlo::LowerRandom(c, kDistribution);
  }
};

template <Distribution kDistribution>
Tensor CallRandom(const Tensor& key, const Shape& shape, DType dtype) {
  using Op = RandomOp<kDistribution>;
  // Check the shape here, because DimsOf drops the error that an invalid Shape carries.
  if (!shape.status().ok()) return Reject(Op::kDef.name, {&key}, shape.status());
  return Call<Op>({&key}, {DimsOf(shape), dtype});
}

}  // namespace

OpDefs GeneratorOps() {
  return {&kOp<RangeOp>, &kOp<RandomOp<Distribution::kUniform>>,
          &kOp<RandomOp<Distribution::kNormal>>, &kOp<RandomOp<Distribution::kPermutation>>};
}

}  // namespace internal

Tensor Range(Scalar start, Scalar limit, Scalar delta, DType dtype) {
  const absl::StatusOr<internal::RangeParams> range =
      internal::ToRangeParams(start, limit, delta, dtype);
  if (!range.ok()) return internal::Reject("Range", {}, range.status());
  return internal::Call<internal::RangeOp>({}, *range);
}

Tensor RandomUniform(const Tensor& key, const Shape& shape, DType dtype) {
  return internal::CallRandom<internal::Distribution::kUniform>(key, shape, dtype);
}

Tensor RandomNormal(const Tensor& key, const Shape& shape, DType dtype) {
  return internal::CallRandom<internal::Distribution::kNormal>(key, shape, dtype);
}

Tensor RandomPermutation(const Tensor& key, int64_t count, DType dtype) {
  return internal::CallRandom<internal::Distribution::kPermutation>(key, {count}, dtype);
}

}  // namespace tessera
