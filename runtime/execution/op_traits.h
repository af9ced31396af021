// Properties of tessera's built-in ops that the public OpDef does not expose.
#pragma once

#include <memory>

#include "tessera/device/op_params.h"
#include "tessera/runtime/op_def.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// An attr that Execute reads from a tensor, as TensorFlow does with shapes and axes.
struct AttrInput {
  // The shape that the tensor must have.
  enum class Form { kScalar, kOneElement, kVector, kAny };

  std::string_view attr;
  int position;  // Among the inputs. If negative, from the end.
  Form form = Form::kScalar;
};

enum class Execution {
  kKernel,
  kView,          // The output shares the storage of the first input.
  kTransfer,      // The input is on another device than the op.
  kAsynchronous,  // OpTraits::start gives the outputs their values, at any later time.
};

struct OpTraits {
  Execution execution = Execution::kKernel;
  // The kernels accept inputs with is_host_scalar.
  bool takes_host_scalars = false;
  // The kernels still work when output i shares its memory with input i.
  bool updates_inputs = false;
  // With `updates_inputs`: the kernels do not modify their inputs if they have a FaultSink that
  // already holds a report.
  bool skips_after_fault = false;
  // With a fault_message: the dtypes of the typed input at which the kernels can report.
  DTypeSet faulting_dtypes = kEveryType;
  // Something else, such as a collective's peers, depends on every call of this op. So a call is
  // never removed as unused, its gradient function runs even if no gradient reaches it, and `start`
  // is also called for a call that has failed.
  bool has_side_effects = false;
  // For kAsynchronous. Called in program order, whatever state the inputs are in, and must resolve
  // each output that is pending. If the call failed before its inputs were placed, `Inputs` is
  // empty.
  void (*start)(Device&, Inputs, const Params&, Outputs&) = nullptr;

  // For an elementwise op: its CPU loop, by the dtypes of its last input and of its output.
  using MapLoop = void (*)(const void* const*, void*, int64_t, const FaultSink&);
  MapLoop (*cpu_loop)(DType input, DType output) = nullptr;
  // The elementwise op is slow for each element, which affects how its loop is split among threads.
  bool is_expensive = false;

  // For Execute. The attrs that `parse` gets have been checked against the OpDef's.
  absl::Span<const AttrInput> attr_inputs{};
  std::shared_ptr<const Params> (*parse)(const Attrs&) = nullptr;
  // For an op that is composed of other ops, and so has no shape rule, kernel or gradient of its
  // own. Execute calls this in their place, with inputs that have not failed.
  absl::StatusOr<Outputs> (*expand)(absl::Span<const Tensor>, const Attrs&) = nullptr;
};

inline constexpr OpTraits kDefaultTraits = {};

inline const OpTraits& TraitsOf(const OpDef& op) {
  return op.traits != nullptr ? *op.traits : kDefaultTraits;
}

// Whether the kernel may use its FaultSink.
inline bool MayReportFault(const OpDef& op, Views inputs) {
  return !op.fault_message.empty() && (op.traits == nullptr || op.traits->faulting_dtypes.contains(
                                                                   inputs[op.typed_input]->dtype));
}

// Whether a call that passed its checks may still fail. An app's kernel may return any error.
inline bool MayFail(const OpDef& op, Views inputs) {
  return op.traits == nullptr || MayReportFault(op, inputs);
}

// What a ShapeContext hides from the shape rule.
struct ShapeInference {
  Device& device;
  const Params& params;
  Outputs& outputs;
};

}  // namespace tessera::internal
