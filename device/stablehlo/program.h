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
  // If there are any, one more result says which of these has reported a fault. It is an int64[3]:
  // the op's position here or else -1, and the two numbers of the report.
  std::vector<const OpDef*> fallible_ops;
};

class ProgramBuilder {
 public:
  // It does not read the view's data.
  Value AddArgument(const TensorView& view);
  // The view's data is in host memory.
  Value AddConstant(const TensorView& view);
  // For an op that has a lowering. `outputs` gives the dtypes and shapes.
  Values AddCall(const OpDef& op, const Params& params, Values inputs,
                 absl::Span<const TensorView* const> outputs);
  Program Finish(const Values& results);

 private:
  friend class LoweringContext;

  Builder builder_;
  std::vector<const OpDef*> fallible_ops_;
  std::optional<Value> first_fault_;
};

// What an op's lowering sees. The lowering's results are then converted to the dtypes of the
// outputs and reshaped to their shapes, so it need not do that itself.
class LoweringContext {
 public:
  const Value& input(size_t i) const { return inputs[i]; }
  TensorType output(size_t i = 0) const;
  Builder& builder() const { return program.builder_; }

  // Fails the run if `is_bad` holds anywhere. The first such element of `value` and of `bound`
  // fill in the op's fault_message.
  void ReportFault(const Value& is_bad, const Value& value, const Term& bound = 0) const;

  ProgramBuilder& program;
  const OpDef& op;
  const Params& params;
  Values inputs;
  absl::Span<const TensorView* const> outputs;
  Values results{};  // The lowering sets these.
};

TensorType TypeOf(const TensorView& view);

}  // namespace tessera::internal::hlo
