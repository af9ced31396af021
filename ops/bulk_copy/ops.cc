#include "tessera/ops/bulk_copy/ops.h"

#include "tessera/ops/define.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/launch.h"

namespace tessera::internal {
namespace {

struct BulkCopyOp : BuiltInOp {
  using Params = BulkCopyParams;
  static constexpr OpDef kDef = {.name = "BulkCopy", .min_inputs = 0, .outputs = 0};

  static absl::Status Infer(ShapeContext&, const Params&) { return absl::OkStatus(); }
  static absl::Status Run(auto target, const KernelContext& c, const Params& copy) {
    return BulkCopy(target, copy, c);
  }
};

struct SnapshotOp : BuiltInOp {
  static constexpr OpDef kDef = {.name = "Snapshot", .dtypes = kEveryType};

  static absl::Status Infer(ShapeContext& c, Params) { return SameAsInput(c); }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    return BulkCopy(target, {.ranges = {{c.input(0).data, c.output().data, c.output().bytes()}}},
                    c);
  }
  static hlo::Value Lower(const Lowering& c, Params) { return c.input(0); }
  static Gradients Gradient(const GradientContext& c, Params) { return {c.dy()}; }
};

}  // namespace

absl::Status LaunchBulkCopy(Device& device, BulkCopyParams copy) {
  if (copy.ranges.empty()) return absl::OkStatus();
  const TypedParams params(std::move(copy));
  KernelCall call = {kOp<BulkCopyOp>, NewKernelContext({}, {}, params)};
  return device.backend().Launch(call);
}

const OpDef& SnapshotDef() { return kOp<SnapshotOp>; }

const OpDef& BulkCopyDef() { return kOp<BulkCopyOp>; }

std::shared_ptr<const Params> NewBulkCopyParams(BulkCopyParams copy) {
  return std::make_shared<TypedParams<BulkCopyParams>>(std::move(copy));
}

}  // namespace tessera::internal
