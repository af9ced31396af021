// Lowers calls of ops into one StableHLO function.
//
// The function's arguments and results are flat, so that a tensor and its reshaped views can share
// one of the plug-in's buffers. Tensors without elements are left out of both lists.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tessera/device/op_params.h"
#include "tessera/device/stablehlo/arrays.h"

namespace tessera::internal::hlo {

struct Program {
  std::string text;
  size_t result_count = 0;
  // The ops that can report a fault. If there are any, the run gives a report, which is an
  // int64[3]: the index in this list of the first op that reported a fault, or -1 if none did,
  // followed by the fault's value and bound.
  std::vector<const OpDef*> fallible_ops;
  // If present, this function gives the report, and the caller can read that while `text` still
  // runs. Otherwise the report is the last result of `text`, and `result_count` includes it.
  std::optional<Excerpt> check;
  // If present, a run that meets all of these has no fault to report. See Note [Indices from the
  // host].
  std::optional<std::vector<IndexLimit>> safe_limits;
};

class ProgramBuilder {
 public:
  // Uses only the view's dtype and shape, not its data.
  Value AddArgument(const TensorView& view);
  // The view's data is in host memory.
  Value AddConstant(const TensorView& view);
  // `op` must have a lowering. `outputs` gives the dtypes and shapes of the results.
  Values AddCall(const OpDef& op, const Params& params, Values inputs,
                 absl::Span<const TensorView* const> outputs);
  Program Finish(const Values& results);

 private:
  friend class LoweringContext;

  void AddFault(const OpDef& op, const Value& is_bad, const Value& value, const Term& bound);

  Builder builder_;
  std::vector<const OpDef*> fallible_ops_;
  std::optional<Value> first_fault_;
  std::optional<std::vector<IndexLimit>> safe_limits_{std::in_place};
};

// What an op's lowering sees. The lowering's results are then converted to the dtypes of the
// outputs and reshaped to their shapes, so it need not do that itself.
class LoweringContext {
 public:
  const Value& input(size_t i) const { return inputs[i]; }
  TensorType output(size_t i = 0) const;
  Builder& builder() const { return program.builder_; }

  // Fails the run if any element of `is_bad` is true. The elements of `value` and `bound` at the
  // first such position replace $0 and $1 in the op's fault_message.
  void ReportFault(const Value& is_bad, const Value& value, const Term& bound = 0) const;
  // As ReportFault, where `is_bad` is false for every one of `indices` that is in [0, bound).
  void ReportBadIndex(const Value& is_bad, const Value& indices, int64_t bound) const;

  ProgramBuilder& program;
  const OpDef& op;
  const Params& params;
  Values inputs;
  absl::Span<const TensorView* const> outputs;
  Values results{};  // The lowering sets these.
};

TensorType TypeOf(const TensorView& view);

}  // namespace tessera::internal::hlo
