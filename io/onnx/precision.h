// Which type each step of a model works in, once float32 has been converted to a 16-bit type.
#pragma once

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {

// Returns the conversion to apply to a step's inputs. A value that is not computed from a 16-bit
// value, such as the angle of a position, stays float32 until a step combines it with one. Since
// float16 has a small range, steps that need a larger range also run in float32.
Node::Conversion ConversionFor(const Operator& op, absl::Span<const Value* const> inputs,
                               std::optional<DType> narrow);

}  // namespace tessera::internal::onnx
