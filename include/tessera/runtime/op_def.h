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
  absl::Span<const Tensor> upstream;  // Each output's gradient, or null if it has none.
  absl::Span<const bool> needed;      // For each input, whether its gradient is wanted.
  const Attrs& attrs;
  const internal::Params* params = nullptr;  // For tessera's own gradients.
};

// One gradient for each input. A null or missing entry means that the input gets no gradient.
using Gradients = std::vector<Tensor>;

struct AttrDef {
  std::string_view name;
  Attrs::Kind kind;
  bool required = false;
};

// An OpDef and all that it points to must outlive every tensor that the op has produced.
struct OpDef {
  static constexpr int kAnyCount = std::numeric_limits<int>::max();
  std::string_view name{};
  int min_inputs = 1;
  int max_inputs = min_inputs;
  int outputs = 1;
  // If set, this attr gives the number of outputs.
  std::string_view outputs_attr{};
  absl::Span<const AttrDef> attrs{};
  // The position of the input whose dtype must be in `dtypes`. A type outside kAllTypes is refused
  // in every input and attr, unless `dtypes` contains it.
  int typed_input = 0;
  DTypeSet dtypes = kAllTypes;

  absl::Status (*infer)(ShapeContext&) = nullptr;
  // The CPU kernel also serves emulated GPUs, which decline what `cuda.supports` declines. Neither
  // kernel runs if all outputs are empty, unless the op has a fault_message.
  Kernel cpu{};
  Kernel cuda{};
  // Null if the op has no gradient.
  Gradients (*gradient)(const GradientContext&) = nullptr;

  // The error message for a FaultSink report. $0 and $1 are replaced with the report's numbers.
  std::string_view fault_message{};
  // True if the kernels still work when the output shares its memory with an input of the same
  // dtype and shape.
  bool works_in_place = false;
  // For tessera's own ops. `lower` writes a call in StableHLO, for the devices of plug-ins.
  const internal::OpTraits* traits = nullptr;
  void (*lower)(internal::hlo::LoweringContext&) = nullptr;
};

}  // namespace tessera
#pragma GCC visibility pop
