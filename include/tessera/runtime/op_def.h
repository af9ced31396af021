// The one definition of an op, which every device shares.
#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tessera/internal/forward.h"
#include "tessera/runtime/kernel.h"
#include "tessera/runtime/tensor.h"

namespace tessera::internal::hlo {
class LoweringContext;
}  // namespace tessera::internal::hlo

#pragma GCC visibility push(default)
namespace tessera {

// A shape rule reads dtypes, shapes and attrs, but no values, and declares each output.
class ShapeContext {
 public:
  const TensorView& input(size_t i) const { return *inputs[i]; }
  absl::Status AddOutput(DType dtype, const Shape& shape);

  const absl::Span<const TensorView* const> inputs;
  const Attrs& attrs;

 private:
  friend struct internal::Access;

  ShapeContext(absl::Span<const TensorView* const> inputs, const Attrs& attrs,
               internal::ShapeInference& state)
      : inputs(inputs), attrs(attrs), state_(state) {}

  internal::ShapeInference& state_;
};

// A gradient runs ordinary ops, on the device of the op that it differentiates.
struct GradientContext {
  // The gradient of the only or the first output.
  const Tensor& dy() const { return upstream[0]; }

  absl::Span<const Tensor> inputs;
  absl::Span<const Tensor> outputs;
  absl::Span<const Tensor> upstream;  // For each output; null where nothing flows.
  absl::Span<const bool> needed;      // For each input.
  const Attrs& attrs;
  const internal::Params* params = nullptr;  // For tessera's own gradients.
};

// One for each input. A null or missing one means that nothing flows there.
using Gradients = std::vector<Tensor>;

struct AttrDef {
  std::string_view name;
  Attrs::Kind kind;
  bool required = false;
};

// An OpDef and all that it points to must outlive every tensor that it made.
struct OpDef {
  static constexpr int kAnyCount = std::numeric_limits<int>::max();
  std::string_view name{};
  int min_inputs = 1;
  int max_inputs = min_inputs;
  int outputs = 1;
  // If set, this attr gives the number of outputs.
  std::string_view outputs_attr{};
  absl::Span<const AttrDef> attrs{};
  // The input that must have one of `dtypes`. A type outside kAllTypes is refused in every input
  // and attr, unless `dtypes` names it.
  int typed_input = 0;
  DTypeSet dtypes = kAllTypes;

  absl::Status (*infer)(ShapeContext&) = nullptr;
  // The CPU kernel also serves emulated GPUs, which decline what `cuda.supports` declines. Neither
  // kernel runs if all outputs are empty, unless the op has a fault_message.
  Kernel cpu{};
  Kernel cuda{};
  // Null if nothing flows through the op.
  Gradients (*gradient)(const GradientContext&) = nullptr;

  // What a FaultSink's report means, with $0 and $1 for its numbers.
  std::string_view fault_message{};
  // The kernels work if the output is also an input of the same dtype and shape.
  bool works_in_place = false;
  // For tessera's own ops. `lower` writes a call in StableHLO, for the devices of plug-ins.
  const internal::OpTraits* traits = nullptr;
  void (*lower)(internal::hlo::LoweringContext&) = nullptr;
};

}  // namespace tessera
#pragma GCC visibility pop
