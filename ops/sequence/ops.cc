#include "tessera/ops/sequence/ops.h"

#include "tessera/ops/define.h"
#include "tessera/ops/math.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/sequence/kernels.h"
#include "tessera/ops/sequence/lowering.h"
#include "tessera/ops/shape_rules.h"

namespace tessera {
namespace internal {
namespace {

template <bool kMultiplies>
struct ScanOp : BuiltInOp {
  struct Params {
    int64_t axis = 0;
    bool exclusive = false;
    bool reverse = false;
  };
  static constexpr AttrDef kAttrs[] = {
      {"axis", AttrKind::kInt, true}, {"exclusive", AttrKind::kBool}, {"reverse", AttrKind::kBool}};
  static constexpr AttrInput kInputs[] = {{"axis", 1}};
  static constexpr OpTraits kTraits = {.attr_inputs = kInputs};
  static constexpr OpDef kDef = {
      .name = kMultiplies ? "Cumprod" : "Cumsum", .attrs = kAttrs, .dtypes = kArithmeticTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckAxis(p.axis, c.input(0).shape.rank()).status());
    return SameAsInput(c);
  }
  static size_t Scratch(auto, const KernelContext& c, const Params& p) {
    const Shape& shape = c.output().shape;
    return ScanSizes(shape, AxisFromStart(p.axis, shape.rank())).scratch_bytes();
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    const int axis = AxisFromStart(p.axis, c.output().shape.rank());
    return Scan(target, {axis, p.exclusive, p.reverse, kMultiplies}, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    const int axis = AxisFromStart(p.axis, c.output().rank());
    return hlo::LowerScan(c.input(0), {axis, p.exclusive, p.reverse, kMultiplies});
  }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const ScanOptions backward = {p.exclusive, !p.reverse};
    if (!kMultiplies) return {Cumsum(c.dy(), p.axis, backward)};
    // The usual formula divides by x, which fails at a zero. The gradient of the first zero is
    // therefore computed with that zero replaced by 1. The elements after it get a gradient of 0.
    const Tensor x = Widen(c.inputs[0]);
    const Tensor dy = Widen(c.dy());
    const ScanOptions forward = {p.exclusive, p.reverse};
    const Tensor is_zero = Equal(x, 0);
    const Tensor zeros = Cumsum(Cast(is_zero, DType::kInt32), p.axis, {.reverse = p.reverse});
    const Tensor is_first_zero = LogicalAnd(is_zero, Equal(zeros, 1));
    const Tensor without_it = Cumprod(Select(is_first_zero, 1, x), p.axis, forward);
    const Tensor usual = Cumsum(dy * Cumprod(x, p.axis, forward), p.axis, backward);
    return {CastIfNeeded(Select(is_first_zero, Cumsum(dy * without_it, p.axis, backward),
                                usual / Select(is_zero, 1, x)),
                         c.dy().dtype())};
  }
};

struct TopIndicesOp : BuiltInOp {
  struct Params {
    int64_t k;
    bool largest;
  };
  static constexpr OpDef kDef = {.name = "TopK", .dtypes = kArithmeticTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    Ints dims = DimsOf(c.input(0).shape);
    dims.back() = p.k;
    return c.AddOutput(DType::kInt64, Shape(dims));
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params&) {
    return TopIndicesScratch(target, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return TopIndices(target, p.largest, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerTopIndices(c.input(0), p.k, p.largest);
  }
};

}  // namespace

OpDefs ScanOps() { return {&kOp<ScanOp<false>>, &kOp<ScanOp<true>>}; }

Tensor IndicesOfTop(const Tensor& x, int64_t k, bool largest) {
  return Call<TopIndicesOp>({&x}, {k, largest});
}

}  // namespace internal

Tensor Cumsum(const Tensor& x, int64_t axis, const ScanOptions& options) {
  return internal::Call<internal::ScanOp<false>>({&x}, {axis, options.exclusive, options.reverse});
}

Tensor Cumprod(const Tensor& x, int64_t axis, const ScanOptions& options) {
  return internal::Call<internal::ScanOp<true>>({&x}, {axis, options.exclusive, options.reverse});
}

}  // namespace tessera
